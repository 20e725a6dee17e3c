// Package weights puts a model's weights where the plan says, and feeds them to the device as they are needed.
package weights

import (
	"fmt"
	"slices"

	"nightmail/engine/internal/k3"
	"nightmail/expertstore"
)

const (
	bf16Bytes = 2
	// pageBytes is a multiple of every supported system's page size.
	pageBytes = 16 << 10
	// maxPanels keeps a model with tiny experts from being cut into too many reads.
	maxPanels = 8192
)

// Catalog ties a model's tensors to a checkpoint's bytes. Making one validates the whole checkpoint.
type Catalog struct {
	store    *expertstore.Store
	language *k3.Language
	text     *partCatalog
	tower    *partCatalog
	// experts holds each expert layer's blocks in turn.
	experts    []*expertstore.Block
	panelBytes int64
	slotBytes  int
}

type partCatalog struct {
	*k3.Part
	stored []expertstore.Tensor // by tensor id
	cuts   [][]cut              // by tensor id
}

// cut is a band of a matrix's rows that fits a slot.
type cut struct {
	first, rows, cols int
	block             *expertstore.Block
}

func (c cut) bytes() int { return c.rows * c.cols * bf16Bytes }

// NewCatalog finds every tensor of the language model and, unless it is nil, of the tower.
func NewCatalog(store *expertstore.Store, language *k3.Language, tower *k3.Tower) (*Catalog, error) {
	c := &Catalog{store: store, language: language}
	c.panelBytes = max(language.ExpertBytes(), language.Values(k3.Matrix)*bf16Bytes/maxPanels)
	var err error
	if c.text, err = c.findPart(&language.Part); err != nil {
		return nil, err
	}
	if tower != nil {
		if c.tower, err = c.findPart(&tower.Part); err != nil {
			return nil, err
		}
	}
	for _, layer := range language.Stack {
		for id := 0; layer.MoE != nil && id < language.Experts; id++ {
			if err := c.findExpert(layer.MoE, id); err != nil {
				return nil, err
			}
		}
	}
	c.slotBytes = roundUp(c.slotBytes, pageBytes)
	return c, nil
}

// SlotBytes is the memory that holds any one expert or panel.
func (c *Catalog) SlotBytes() int64 { return int64(c.slotBytes) }

// FixedBytes is the device memory of a part's weights that are never streamed.
func FixedBytes(p *k3.Part) int64 {
	padding := int64(len(p.Tensors)) * alignBytes
	return p.Values(k3.FixedMatrix)*bf16Bytes + p.Values(k3.Vector, k3.ConvTaps, k3.DecayLog, k3.HostVector)*4 + padding
}

// TrunkBytes is the size of a part's matrices that may be streamed.
func TrunkBytes(p *k3.Part) int64 { return p.Values(k3.Matrix) * bf16Bytes }

// TableBytes is the size of a part's embedding.
func TableBytes(p *k3.Part) int64 { return p.Values(k3.Table) * bf16Bytes }

func (c *Catalog) findPart(part *k3.Part) (*partCatalog, error) {
	p := &partCatalog{Part: part, cuts: make([][]cut, len(part.Tensors))}
	for _, t := range part.Tensors {
		types, shape := []string{"BF16", "F32"}, t.Shape
		switch t.Kind {
		case k3.Matrix, k3.FixedMatrix, k3.Table:
			types = types[:1]
		case k3.DecayLog:
			if stored, ok := c.store.Tensor(t.Name); ok && len(stored.Shape) == 1 && stored.Shape[0] > t.Len() {
				shape = stored.Shape
			}
		}
		stored, err := c.find(t.Name, types, shape)
		if err != nil {
			return nil, err
		}
		p.stored = append(p.stored, stored)
		if t.Kind == k3.Matrix {
			p.cuts[t.ID] = c.cutMatrix(stored, t.Rows(), t.Cols())
		}
	}
	return p, nil
}

func (c *Catalog) findExpert(moe *k3.MoE, id int) error {
	var extents [6]expertstore.Extent
	for i, t := range c.language.Expert(moe, id) {
		stored, err := c.find(t.Name, []string{"U8"}, t.Shape[:])
		if err != nil {
			return err
		}
		extents[i] = expertstore.Extent{Tensor: stored, Length: stored.Size}
	}
	c.experts = append(c.experts, c.block(extents[:]...))
	return nil
}

func (c *Catalog) find(name string, types []string, shape []int) (expertstore.Tensor, error) {
	stored, ok := c.store.Tensor(name)
	switch {
	case !ok:
		return stored, fmt.Errorf("no shard holds the tensor %s, which config.json calls for: a shard is missing or belongs to another model", name)
	case !slices.Contains(types, stored.DType) || !slices.Equal(stored.Shape, shape):
		return stored, fmt.Errorf("%s does not match config.json: %s is %s %v, not %s %v",
			stored.Shard, name, stored.DType, stored.Shape, types[0], slices.Clone(shape))
	}
	return stored, nil
}

// cutMatrix cuts a matrix into panels about the size of an expert, at rows that suit the kernels' tiles.
func (c *Catalog) cutMatrix(stored expertstore.Tensor, rows, cols int) (cuts []cut) {
	rowBytes := int64(cols) * bf16Bytes
	step := int(c.panelBytes / rowBytes)
	if step >= 128 {
		step -= step % 128
	} else {
		step = max(16, step-step%16)
	}
	for first := 0; first < rows; first += step {
		n := min(step, rows-first)
		extent := expertstore.Extent{Tensor: stored, Offset: int64(first) * rowBytes, Length: int64(n) * rowBytes}
		cuts = append(cuts, cut{first, n, cols, c.block(extent)})
	}
	return cuts
}

func (c *Catalog) block(extents ...expertstore.Extent) *expertstore.Block {
	block := c.store.Block(extents...)
	c.slotBytes = max(c.slotBytes, block.Footprint())
	return block
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
