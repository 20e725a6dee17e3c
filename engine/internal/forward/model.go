// Package forward is Kimi K3's forward pass, written once for every device.
package forward

import (
	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/weights"
	"nightmail/internal/compute"
)

// Inputs that are not tokens.
const (
	// Blank has a zero embedding.
	Blank int32 = -1
	// Feature takes its embedding from Span.Features.
	Feature int32 = -2
)

// MaxTentative is the most positions of a tentative span.
const MaxTentative = 8

// usualRows is a short mail.
const usualRows = 256

// Span is a run of consecutive positions of one sequence.
type Span struct {
	State  *State
	Inputs []int32
	// Features holds a row for each Feature among the inputs.
	Features []float32
	// Logits is how many of the last positions need logits.
	Logits int
	// Tentative leaves the state as it is until Commit says how many positions count. A pass has at most one
	// such span.
	Tentative bool

	// first is the span's first row in the pass.
	first int
}

// rows views the span's part of a matrix with a row for each position of the pass.
func (s *Span) rows(m compute.Matrix) compute.Matrix { return m.RowRange(s.first, len(s.Inputs)) }

// Model runs passes on one device.
type Model struct {
	// Observe, if set, sees intermediate results by the reference implementation's names.
	Observe func(layer int, name string, value compute.Matrix)
	// Routed, if set, sees each position's experts, ascending, and their weights.
	Routed func(layer int, experts []int32, weights []float32)

	c       *k3.Language
	device  compute.Device
	set     *weights.Set
	w       *weights.Part
	situ    compute.Func
	scratch compute.Memory
	fixed   compute.Memory

	spans     []Span
	buf       buffers
	head      headBuffers
	tentative tentative
	router    router
	row       []float32
	logits    []float32
}

// RowBytes is the scratch memory that a position of a pass needs.
func RowBytes(c *k3.Language) int64 {
	var a arena.Arena
	new(buffers).lay(&a, c.Text, 1)
	return 4 * int64(a.Peak())
}

// FixedBytes is the device memory that a Model needs beside its rows.
func FixedBytes(c *k3.Language, logitRows int) int64 {
	var a arena.Arena
	(&Model{c: c}).layFixed(&a, logitRows)
	return 4 * int64(a.Peak())
}

func (m *Model) layFixed(a *arena.Arena, logitRows int) {
	m.head.lay(a, m.c.Text, logitRows)
	m.tentative.lay(a, m.c)
}

// New makes a model for passes of up to rows positions, logitRows of which need logits.
func New(c *k3.Language, set *weights.Set, device compute.Device, rows, logitRows int) (*Model, error) {
	m := &Model{
		c: c, device: device, set: set, w: set.Text,
		situ:   compute.Func{Kind: compute.Situ, GateBeta: c.GateBeta, UpBeta: c.UpBeta},
		router: newRouter(c.Text),
		row:    make([]float32, c.Hidden),
		logits: make([]float32, logitRows*c.Vocabulary),
	}
	var err error
	if m.scratch, err = device.Alloc(rows * int(RowBytes(c)/4)); err != nil {
		return nil, err
	}
	if m.fixed, err = device.Alloc(int(FixedBytes(c, logitRows) / 4)); err != nil {
		m.scratch.Free()
		return nil, err
	}
	m.layFixed(&arena.Arena{Memory: m.fixed}, logitRows)
	// Having the system hand these pages over now keeps that out of the first prompt.
	usual := compute.NewMatrix(m.scratch, min(rows, usualRows), int(RowBytes(c)/4))
	m.copy(usual, usual)
	return m, nil
}

// Scratch lends the memory of a pass to other work between passes.
func (m *Model) Scratch() compute.Memory { return m.scratch }

// Close frees the model's own memory.
func (m *Model) Close() {
	m.scratch.Free()
	m.fixed.Free()
}

func (m *Model) observe(layer int, name string, value compute.Matrix) {
	if m.Observe != nil {
		m.Observe(layer, name, value)
	}
}

func (m *Model) copy(dst, src compute.Matrix) {
	m.device.Map(compute.Func{Kind: compute.Copy}, dst, src, compute.Matrix{})
}

func (m *Model) add(sum, x compute.Matrix) {
	m.device.Map(compute.Func{Kind: compute.Add}, sum, sum, x)
}

// gate multiplies x by the sigmoid of g.
func (m *Model) gate(x, g compute.Matrix) { m.device.Map(compute.Func{Kind: compute.Gate}, x, x, g) }

func (m *Model) norm(x compute.Matrix, weight *k3.Tensor, eps float32) {
	m.device.Norm(x, x, m.w.Vector(weight), eps)
}

// into pairs a matrix with the place for its product.
func into(out compute.Matrix, w *k3.Tensor) weights.Target { return weights.Target{W: w, Out: out} }
