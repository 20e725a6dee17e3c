package k3

import "fmt"

// Kind says how the engine holds a tensor.
type Kind uint8

// The kinds of tensor. Matrices are BF16; the rest are widened to float32.
const (
	// Matrix is pinned as far as memory allows, and streamed otherwise.
	Matrix Kind = iota
	// FixedMatrix is always in memory, whole, because it is used out of turn.
	FixedMatrix
	// Table is read a row at a time.
	Table
	// Vector lives on the device.
	Vector
	// ConvTaps is stored [channels, 1, taps] and lives on the device as [taps, channels].
	ConvTaps
	// DecayLog holds a logarithm for each head, then padding. Its exponential lives on the device.
	DecayLog
	// HostVector stays on the host.
	HostVector
)

// Tensor is a weight that the checkpoint must hold.
type Tensor struct {
	// ID is the tensor's index in its Part.
	ID    int
	Name  string
	Kind  Kind
	Shape []int
}

// Rows is the first dimension.
func (t *Tensor) Rows() int { return t.Shape[0] }

// Cols is the product of the other dimensions.
func (t *Tensor) Cols() int {
	cols := 1
	for _, n := range t.Shape[1:] {
		cols *= n
	}
	return cols
}

// Len is the number of values.
func (t *Tensor) Len() int { return t.Rows() * t.Cols() }

// Part lists tensors in the order of their use, which is the order in which they are streamed.
type Part struct {
	Tensors []*Tensor
}

// Values counts the values in tensors of the given kinds.
func (p *Part) Values(kinds ...Kind) (n int64) {
	for _, t := range p.Tensors {
		for _, kind := range kinds {
			if t.Kind == kind {
				n += int64(t.Len())
			}
		}
	}
	return n
}

// scope declares tensors under a common prefix.
type scope struct {
	part   *Part
	prefix string
}

func (s scope) in(format string, args ...any) scope {
	return scope{s.part, s.prefix + fmt.Sprintf(format, args...) + "."}
}

func (s scope) tensor(kind Kind, name string, shape ...int) *Tensor {
	t := &Tensor{ID: len(s.part.Tensors), Name: s.prefix + name, Kind: kind, Shape: shape}
	s.part.Tensors = append(s.part.Tensors, t)
	return t
}

func (s scope) matrix(name string, out, in int) *Tensor {
	return s.tensor(Matrix, name+".weight", out, in)
}

func (s scope) vector(name string, shape ...int) *Tensor {
	return s.tensor(Vector, name+".weight", shape...)
}
