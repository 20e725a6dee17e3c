package expertstore

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"nightmail/expertstore/internal/safetensors"
)

// Tensor describes stored weights.
type Tensor struct {
	Name string
	// DType is as safetensors writes it: "BF16", "F32", "U8" and so on.
	DType string
	// Shape is shared between tensors, and must not be changed.
	Shape []int
	// Size counts bytes.
	Size int64
	// Shard is the name of the file that holds it in the release.
	Shard string

	shard  *shard
	offset int64
}

// catalog finds a tensor by name in 24 bytes each, since the release has half a million. Names are kept only as
// randomly seeded 64-bit hashes, so one run in a hundred million mistakes two for a duplicate and refuses to start.
type catalog struct {
	seed    maphash.Seed
	records []record // by hash, once sealed
	forms   []form
	formIDs map[string]int32
}

type record struct {
	hash        uint64
	offset      int64
	shard, form int32
}

// form is what many tensors have in common.
type form struct {
	dtype string
	shape []int
	size  int64
}

func newCatalog() *catalog {
	return &catalog{seed: maphash.MakeSeed(), formIDs: map[string]int32{}}
}

func (c *catalog) add(shard int, e safetensors.Entry) {
	key := append(make([]byte, 0, 80), e.DType...)
	for _, d := range e.Shape {
		key = binary.LittleEndian.AppendUint64(key, uint64(d))
	}
	id, known := c.formIDs[string(key)]
	if !known {
		f := form{dtype: e.DType, size: e.Size, shape: make([]int, len(e.Shape))}
		for i, d := range e.Shape {
			f.shape[i] = int(d)
		}
		id, c.forms = int32(len(c.forms)), append(c.forms, f)
		c.formIDs[string(key)] = id
	}
	c.records = append(c.records, record{maphash.Bytes(c.seed, e.Name), e.Offset, int32(shard), id})
}

// seal readies the catalog for find. If two tensors share a name, it returns their shards.
func (c *catalog) seal() (first, second int, unique bool) {
	slices.SortFunc(c.records, func(a, b record) int { return cmp.Compare(a.hash, b.hash) })
	for i := 1; i < len(c.records); i++ {
		if a, b := c.records[i-1], c.records[i]; a.hash == b.hash {
			return int(min(a.shard, b.shard)), int(max(a.shard, b.shard)), false
		}
	}
	return 0, 0, true
}

// Tensor looks a tensor up by its full name.
func (s *Store) Tensor(name string) (Tensor, bool) {
	c := s.catalog
	at, found := slices.BinarySearchFunc(c.records, maphash.String(c.seed, name), func(r record, hash uint64) int {
		return cmp.Compare(r.hash, hash)
	})
	if !found {
		return Tensor{}, false
	}
	r := c.records[at]
	f, shard := c.forms[r.form], s.shards[r.shard]
	return Tensor{Name: name, DType: f.dtype, Shape: f.shape, Size: f.size, Shard: shard.name, shard: shard, offset: r.offset}, true
}
