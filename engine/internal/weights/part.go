package weights

import (
	"encoding/binary"
	"math"

	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
	"nightmail/internal/compute/fmath"
)

// alignBytes is where resident weights start: on a cache line, and on what a GPU reads at once.
const alignBytes = 256

// Part is the loaded weights of the language model or of the tower.
type Part struct {
	set    *Set
	loaded []loaded // by tensor id
	ahead  readAhead
}

type loaded struct {
	vector compute.Matrix
	host   []float32
	panels []panel
}

// panel is a band of a matrix. It streams unless it is resident.
type panel struct {
	cut
	resident bool
	weights  compute.Weights
	// turn is a streamed panel's place in the order of reading.
	turn int
}

// Vector returns a small tensor on the device.
func (p *Part) Vector(t *k3.Tensor) compute.Matrix { return p.loaded[t.ID].vector }

// Host returns a k3.HostVector.
func (p *Part) Host(t *k3.Tensor) []float32 { return p.loaded[t.ID].host }

// Fixed returns a k3.FixedMatrix.
func (p *Part) Fixed(t *k3.Tensor) compute.Weights { return p.loaded[t.ID].panels[0].weights }

// loadPart loads what is never streamed, and leaves every k3.Matrix streaming through the given slots.
func (s *Set) loadPart(c *partCatalog, slots int) (*Part, error) {
	p := &Part{set: s, loaded: make([]loaded, len(c.Tensors)), ahead: readAhead{source: s.source, window: slots}}
	const alignFloats = alignBytes / 4
	vectors, err := s.device.Alloc(int(c.Values(k3.Vector, k3.ConvTaps, k3.DecayLog)) + len(c.Tensors)*alignFloats)
	if err != nil {
		return nil, err
	}
	s.owned = append(s.owned, vectors)
	offset := 0
	for _, t := range c.Tensors {
		l := &p.loaded[t.ID]
		switch t.Kind {
		case k3.Table:
		case k3.Matrix:
			for _, cut := range c.cuts[t.ID] {
				l.panels = append(l.panels, panel{cut: cut})
			}
		case k3.FixedMatrix:
			l.panels, err = s.loadFixed(c, t)
		case k3.HostVector:
			l.host, err = s.readFloats(c, t)
		default:
			l.vector, err = s.loadVector(c, t, compute.Matrix{Memory: vectors, Offset: offset})
			offset += roundUp(t.Len(), alignFloats)
		}
		if err != nil {
			return nil, err
		}
	}
	p.orderStream()
	return p, nil
}

func (s *Set) loadFixed(c *partCatalog, t *k3.Tensor) ([]panel, error) {
	p := panel{cut: cut{rows: t.Rows(), cols: t.Cols()}, resident: true}
	memory, err := s.device.AllocHost(p.bytes())
	if err != nil {
		return nil, err
	}
	p.weights = p.view(memory.Bytes()[:p.bytes()])
	err = s.catalog.store.ReadAt(s.ctx, c.stored[t.ID], p.weights.Data, 0)
	if err == nil && s.device.Info().OwnBytes > 0 {
		p.weights, err = s.device.Keep(p.weights)
		memory.Free()
	} else {
		s.owned = append(s.owned, memory)
	}
	return []panel{p}, err
}

// loadVector writes a small tensor at the given place in the form that its kind asks for.
func (s *Set) loadVector(c *partCatalog, t *k3.Tensor, at compute.Matrix) (compute.Matrix, error) {
	values, err := s.readFloats(c, t)
	if err != nil {
		return at, err
	}
	at.Rows, at.Cols = 1, len(values)
	switch t.Kind {
	case k3.DecayLog:
		for i, log := range values {
			values[i] = fmath.Exp(log)
		}
	case k3.ConvTaps:
		at.Rows, at.Cols = t.Cols(), t.Rows()
		transposed := make([]float32, len(values))
		for i, v := range values {
			transposed[i%at.Rows*at.Cols+i/at.Rows] = v
		}
		values = transposed
	}
	at.Stride = at.Cols
	s.device.Write(at, values)
	return at, nil
}

func (s *Set) readFloats(c *partCatalog, t *k3.Tensor) ([]float32, error) {
	stored := c.stored[t.ID]
	raw := make([]byte, stored.Size)
	if err := s.catalog.store.ReadAt(s.ctx, stored, raw, 0); err != nil {
		return nil, err
	}
	values := make([]float32, t.Len())
	if stored.DType == "BF16" {
		widenBF16(values, raw)
		return values, nil
	}
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	return values, nil
}

func widenBF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[bf16Bytes*i:])) << 16)
	}
}

// view describes the cut's stored bytes.
func (c cut) view(data []byte) compute.Weights {
	return compute.Weights{Format: compute.BF16, Rows: c.rows, Cols: c.cols, Data: data}
}
