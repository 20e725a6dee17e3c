package expertstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nightmail/expertstore/internal/safetensors"
)

const (
	curePull   = "run 'nightmail model pull' to finish the download"
	cureRepair = "run 'nightmail model verify --repair'"

	sampleBytes = 4096
)

// openShards reads every header, and reports all that is wrong at once.
func (s *Store) openShards(ctx context.Context) error {
	list, err := s.site.list(s.catalog.seed)
	if err != nil {
		return err
	}
	config, err := s.site.readFile(configName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fingerprint := sha256.New()
	fingerprint.Write(config)

	var missing []string
	var problems []error
	for _, want := range list {
		digest, err := s.openPlain(ctx, want)
		switch {
		case errors.Is(err, fs.ErrNotExist) && want.optional:
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, want.name)
		case err != nil:
			problems = append(problems, err)
		}
		fingerprint.Write(digest)
	}
	if len(list) == 0 {
		problems = append(problems, fmt.Errorf("there is no model in %s: give the folder that holds its "+
			".safetensors files, or run 'nightmail model pull' to download it", s.site))
	}
	if len(missing) > 0 {
		problems = append(problems, fmt.Errorf("%d of the model's shards cannot be found in %s: give the folder of "+
			"every drive, or %s. Missing: %s", len(missing), s.site, curePull, strings.Join(missing, ", ")))
	}
	if len(problems) > 0 {
		return errors.Join(slices.Concat(s.site.unreadable, problems)...)
	}
	if a, b, unique := s.catalog.seal(); !unique {
		return fmt.Errorf("%s and %s hold a tensor of the same name: remove the file that does not belong to the model",
			s.shards[a].name, s.shards[b].name)
	}
	for _, err := range s.site.unreadable {
		s.logger.Warn("going on without a drive", "error", err)
	}
	s.fingerprint = hex.EncodeToString(fingerprint.Sum(nil)[:16])
	return nil
}

// openPlain adds a shard with all its sound copies, and returns its digest.
func (s *Store) openPlain(ctx context.Context, want listed) ([]byte, error) {
	var first *inspection
	var firstPath string
	var file *plainFile
	var problems []error
	for drive, dir := range s.site.dirs {
		path := filepath.Join(dir, want.name)
		found, err := s.inspectPlain(ctx, want, drive, path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			problems = append(problems, err)
			continue
		case first == nil:
			first, firstPath, file = found, path, newPlainFile(found.size)
		case !bytes.Equal(first.digest, found.digest):
			return nil, fmt.Errorf("%s and %s differ: give folders of one model, or %s", firstPath, path, cureRepair)
		}
		file.add(drive, path)
	}
	if first == nil && len(problems) == 0 {
		return nil, fs.ErrNotExist
	}
	if first == nil {
		return nil, errors.Join(problems...)
	}
	for _, err := range problems {
		s.logger.Warn("going on without one copy of a shard", "error", err)
	}
	return first.digest, s.addShard(&shard{want.name, first.size, file}, first)
}

func (s *Store) inspectPlain(ctx context.Context, want listed, drive int, path string) (*inspection, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file: remove it and %s", path, curePull)
	}
	file := newPlainFile(info.Size())
	file.add(drive, path)
	defer file.Close()
	return s.inspect(ctx, &shard{path, info.Size(), file}, want)
}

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
	s.shards = append(s.shards, shard)
	_, err := safetensors.ParseHeader(found.header, func(e safetensors.Entry) { s.catalog.add(len(s.shards)-1, e) })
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
