package expertstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	"nightmail/expertstore/internal/safetensors"
)

const sampleBytes = 4096

// inspection is what Open learns from one copy of a shard.
type inspection struct {
	size   int64
	header []byte
	// digest covers the header and samples of the weights.
	digest []byte
}

func (s *Store) inspect(ctx context.Context, shard *shard, want listed) (*inspection, error) {
	header, err := s.readHeader(ctx, shard)
	if err != nil {
		return nil, err
	}
	var names nameSet
	var largest safetensors.Entry
	size, err := safetensors.ParseHeader(header, func(e safetensors.Entry) {
		names.add(s.catalog.seed, e.Name)
		if e.Size > largest.Size && expertOf(e.Name) == nil {
			largest = e
		}
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s has a damaged header (%w): %s", shard.name, err, cureRepair)
	case shard.size < size:
		return nil, fmt.Errorf("%s is short, %d bytes of %d: %s", shard.name, shard.size, size, curePull)
	case shard.size > size:
		return nil, fmt.Errorf("%s has %d bytes where its header describes %d: %s", shard.name, shard.size, size, cureRepair)
	case want.tensors != nil && names != *want.tensors:
		return nil, fmt.Errorf("%s does not hold the tensors that %s lists for it, so it is another shard or "+
			"belongs to another model: %s", shard.name, indexName, cureRepair)
	}

	digest := sha256.New()
	digest.Write(header)
	sample := make([]byte, min(sampleBytes, largest.Size))
	if err := s.readShard(ctx, shard, sample, largest.Offset+(largest.Size-int64(len(sample)))/2); err != nil {
		return nil, err
	}
	digest.Write(sample)
	return &inspection{size: size, header: header, digest: digest.Sum(nil)}, nil
}

func (s *Store) readHeader(ctx context.Context, shard *shard) ([]byte, error) {
	var prefix [8]byte
	short := fmt.Errorf("%s is short, only %d bytes: %s", shard.name, shard.size, curePull)
	if shard.size < int64(len(prefix)) {
		return nil, short
	}
	if err := s.readShard(ctx, shard, prefix[:], 0); err != nil {
		return nil, err
	}
	if string(prefix[:]) == "version " {
		return nil, fmt.Errorf("%s is a Git LFS pointer, not the weights: %s", shard.name, curePull)
	}
	size, err := safetensors.HeaderBytes(prefix)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): %s", shard.name, err, cureRepair)
	}
	if size > shard.size {
		return nil, short
	}
	header := make([]byte, size)
	return header, s.readShard(ctx, shard, header, 0)
}

func (s *Store) addShard(shard *shard, found *inspection) error {
	shard.index, s.shards = len(s.shards), append(s.shards, shard)
	_, err := safetensors.ParseHeader(found.header, func(e safetensors.Entry) { s.catalog.add(shard.index, e) })
	return err
}

// expertOf returns the start of a tensor's name that names a routed expert, or nil for any other tensor.
func expertOf(tensor []byte) []byte {
	_, rest, found := bytes.Cut(tensor, []byte(".experts."))
	if !found {
		return nil
	}
	number, _, _ := bytes.Cut(rest, []byte("."))
	return tensor[:len(tensor)-len(rest)+len(number)]
}
