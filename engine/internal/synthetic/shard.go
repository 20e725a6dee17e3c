package synthetic

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

const chunkBytes = 1 << 20

type tensor struct {
	name, dtype string
	shape       []int
}

func (t tensor) elementBytes() int {
	switch t.dtype {
	case "F32":
		return 4
	case "BF16":
		return 2
	}
	return 1
}

func (t tensor) size() int {
	n := t.elementBytes()
	for _, d := range t.shape {
		n *= d
	}
	return n
}

func writeShard(ctx context.Context, path string, tensors []tensor, wrote func(int64)) (err error) {
	slices.SortFunc(tensors, func(a, b tensor) int {
		return cmp.Or(b.elementBytes()-a.elementBytes(), strings.Compare(a.name, b.name))
	})
	entries, offset := map[string]any{}, 0
	for _, t := range tensors {
		entries[t.name] = map[string]any{"dtype": t.dtype, "shape": t.shape, "data_offsets": [2]int{offset, offset + t.size()}}
		offset += t.size()
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	header = append(header, strings.Repeat(" ", -len(header)&7)...)

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	chunk := make([]byte, chunkBytes)
	for _, t := range tensors {
		next := t.values()
		for left := t.size(); left > 0; left -= chunkBytes {
			n := min(left, chunkBytes)
			for i := 0; i < n; i += 8 {
				binary.LittleEndian.PutUint64(chunk[i:], next())
			}
			if _, err := file.Write(chunk[:n]); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			wrote(int64(n))
		}
	}
	// Writing back later would compete with the reads that are about to be measured.
	return file.Sync()
}

// values yields the tensor eight bytes at a time, keeping activations near unit size and the routing spread.
func (t tensor) values() func() uint64 {
	seed := fnv.New64a()
	seed.Write([]byte(t.name))
	rng := rand.New(rand.NewPCG(seed.Sum64(), 3))
	mean, deviation := 0.0, 1/math.Sqrt(float64(t.shape[len(t.shape)-1]))
	if strings.Contains(t.name, "norm") {
		mean, deviation = 1, 0.1
	}
	normal := func() uint64 { return uint64(math.Float32bits(float32(mean + deviation*rng.NormFloat64()))) }
	switch {
	case t.dtype == "F32":
		return func() uint64 {
			rng.Uint64() // part of the standard slice's definition
			return normal() | normal()<<32
		}
	case t.dtype == "BF16":
		// Drawing billions of normals takes minutes, so they come from a table.
		table := new([1 << 16]uint16)
		for i := range table {
			table[i] = uint16(normal() >> 16)
		}
		return func() uint64 {
			r := rng.Uint64()
			return uint64(table[uint16(r)]) | uint64(table[uint16(r>>16)])<<16 | uint64(table[uint16(r>>32)])<<32 | uint64(table[r>>48])<<48
		}
	case strings.HasSuffix(t.name, "scale"):
		return func() uint64 { return rng.Uint64()&0x0101010101010101 | 0x7878787878787878 } // 120 or 121, as released
	}
	return rng.Uint64
}
