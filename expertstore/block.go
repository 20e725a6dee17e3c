package expertstore

import (
	"cmp"
	"fmt"
	"slices"

	"nightmail/expertstore/internal/disk"
)

// Extent is a range of a tensor's bytes.
type Extent struct {
	Tensor         Tensor
	Offset, Length int64
}

func (e Extent) check() error {
	if e.Tensor.shard == nil || e.Offset < 0 || e.Length < 0 || e.Length > e.Tensor.Size-e.Offset {
		return fmt.Errorf("%d bytes from %d lie outside tensor %q", e.Length, e.Offset, e.Tensor.Name)
	}
	return nil
}

// Block is bytes that are read as a unit, such as an expert or a panel of a matrix. It serves one Source at a time.
type Block struct {
	spans   []span
	extents []slotRange
	err     error

	// The rest belongs to the Source.
	entry       *entry
	uses        uint32
	counted     bool
	nextCounted *Block
}

// span is an aligned range of a shard. A block's spans lie end to end in its slot.
type span struct {
	shard          *shard
	offset, length int64
}

func cover(shard *shard, offset, length int64) span {
	unit := shard.Unit()
	start := offset / unit * unit
	return span{shard, start, disk.RoundUp(offset+length, unit) - start}
}

func (s span) end() int64 { return s.offset + s.length }

// slotRange is a range of a slot.
type slotRange struct{ start, end int }

// Block describes extents, which need not be adjacent or in one shard. If one lies outside its tensor, leases of
// the block fail.
func (*Store) Block(extents ...Extent) *Block {
	b := &Block{extents: make([]slotRange, len(extents))}
	spans := make([]span, 0, 8)
	for _, e := range extents {
		if b.err = e.check(); b.err != nil {
			return b
		}
		if e.Length > 0 {
			spans = append(spans, cover(e.Tensor.shard, e.Tensor.offset+e.Offset, e.Length))
		}
	}
	b.spans = slices.Clone(merge(spans))
	for i, e := range extents {
		if e.Length > 0 {
			start := b.position(e.Tensor.shard, e.Tensor.offset+e.Offset)
			b.extents[i] = slotRange{start, start + int(e.Length)}
		}
	}
	return b
}

// merge joins spans that touch, in place.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.shard.name, b.shard.name), cmp.Compare(a.offset, b.offset))
	})
	merged := spans[:0]
	for _, s := range spans {
		if n := len(merged) - 1; n >= 0 && merged[n].shard == s.shard && merged[n].end() >= s.offset {
			merged[n].length = max(merged[n].end(), s.end()) - merged[n].offset
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// position returns where a byte of a shard lies in the block's slot.
func (b *Block) position(shard *shard, offset int64) int {
	var before int64
	for _, s := range b.spans {
		if s.shard == shard && offset < s.end() {
			return int(before + offset - s.offset)
		}
		before += s.length
	}
	return int(before)
}

// origin returns where the block's first extent begins, which identifies an expert in any layout.
func (b *Block) origin() (*shard, int64) {
	var before int64
	for _, s := range b.spans {
		if at := int64(b.extents[0].start) - before; at < s.length {
			return s.shard, s.offset + at
		}
		before += s.length
	}
	return nil, 0
}

// Footprint is the size of slot that the block needs: its bytes, padded for direct reads and checksums.
// It is a multiple of 4096.
func (b *Block) Footprint() int {
	var bytes int64
	for _, s := range b.spans {
		bytes += s.length
	}
	return int(bytes)
}
