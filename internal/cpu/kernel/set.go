// Package kernel has the CPU's inner loops, once in plain Go and once for each vector instruction set.
// The vector kernels check no bounds.
package kernel

import (
	"cmp"
	"fmt"
	"strings"

	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
)

// The shape of a product's work, which is the same in every set.
const (
	// TileRows is the number of rows of weights that a kernel works on at once.
	TileRows = packed.BandRows
	// StepCols is the number of columns that it takes in each step.
	StepCols = packed.BlockCols
	// MaxRunSteps is the RunSteps of most sets.
	MaxRunSteps = 32
	// MaxLanes is the width of the widest vector, in floats.
	MaxLanes = 16
	// OuterVectors is the width of Outer's, Soften's and Blend's rows, in vectors.
	OuterVectors = 3
	// DeltaVectors is the width of DeltaWide's strip, in vectors.
	DeltaVectors = 4
)

// Widened is the format that Widen writes: float32 [tile][step][TileRows][StepCols].
const Widened = compute.Packed + 1

// Set is the kernels of one instruction set.
type Set struct {
	Name string
	// Lanes is the number of floats in a vector.
	Lanes int
	// RunSteps is the number of steps that Dot sums in vector lanes before adding the lanes to the output.
	// Runs begin at fixed columns, so an output's order of summation depends on its set alone.
	RunSteps int

	// Dot[format][n−1] adds the products of n rows of X to Out. Every format gives the same bits for the
	// same Order. Kernels for Widened, and for more rows than it has, take one run at most.
	Dot [Widened + 1][]func(*Product)
	// nearDot[format] is Dot[format][0] for processors that stream fastest by prefetching into the L1 cache.
	nearDot [Widened]func(*Product)
	// Widen[format] decodes weights into Out, for many rows to use.
	Widen [Widened]func(*Product)
	// FusedRows[format] is the most rows for which decoding within Dot is faster than Widen.
	FusedRows [Widened]int
	// Order[format] gives, for each place in a step of X, the column that the format's kernels decode there.
	Order [Widened][StepCols]uint8
	// ScaleTable is MXFP4's 16 values at each scale, laid out for this set.
	ScaleTable []byte

	// Outer works on OuterRows rows and OuterOne on a single row, with the same bits.
	Outer, OuterOne func(*Outer)
	OuterRows       int
	// Soften takes online softmax over n more rows of scores, a lane for each query. It replaces them with
	// exp(score − peak), and updates stats, whose rows are the peak, the sum, and the factor by which the
	// earlier sum shrank.
	Soften func(scores, stats []float32, n int)
	// Blend sets n rows of total to total·factors[0] + part·factors[1].
	Blend func(total, part, factors []float32, n int)

	// DeltaWide advances a strip of DeltaVectors vectors and DeltaNarrow a strip of one.
	DeltaWide, DeltaNarrow func(*Delta)

	// FromBF16 widens a whole number of vectors, in their natural order.
	FromBF16 func(out []float32, src []byte)
	// Inner returns the dot product of a whole number of vectors.
	Inner func(a, b []float32) float32

	// Add is a + b, Mul is a·p·b, and Scale is a·p.
	Add, Mul, Scale Map
	// AddProduct is out + a·b, and AddScaled is out + a·p.
	AddProduct, AddScaled Map
	// Gate is a·sigmoid(b), and Decay is exp(q·sigmoid(p·(a + b))).
	Gate, Decay Map
	// Situ, with betas p and q, and GeluTanh are those of package compute.
	Situ, GeluTanh Map

	// Each of Reads loads every byte of a multiple of 256. Which is the fastest depends on the machine.
	Reads []func(data []byte)
	// Spin does n·SpinFLOPs operations of multiply-add on registers.
	Spin      func(n int)
	SpinFLOPs int
}

// Map sets each element of out, whose length is a whole number of vectors. Out may be a or b.
type Map func(out, a, b []float32, p, q float32)

// Product is the argument of Dot and Widen: Tiles tiles of weights, each Steps steps long, from the start of
// a run. All strides count bytes.
type Product struct {
	W                     []byte
	RowStride, TileStride int
	// Side is MXFP4's scales, or the headers of packed bands.
	Side                          []byte
	SideRowStride, SideTileStride int
	Tiles, Steps, RunSteps        int

	// Exceptions is the packed matrix's whole list, and FirstStep the index in its band of W's first block.
	Exceptions []byte
	FirstStep  int
	ScaleTable []byte

	// X is [step][row][StepCols], each step in the format's Order.
	X []float32
	// Out has a row for each row of X, and TileRows columns for each tile.
	Out       []float32
	OutStride int

	// Dot prefetches from Ahead bytes past W's start, moving on by AheadStep with each step and by AheadTile
	// with each tile, and from SideAhead bytes past the scales in use. Any address is harmless.
	Ahead, AheadStep, AheadTile, SideAhead int
}

// Outer is the argument of a sum of outer products: C[i] = C[i]·Keep + Σ A[i, k]·B[k], for k ascending below
// Depth. Rows of B and C, and Keep, are OuterVectors wide. Without Keep, C's old value is ignored.
// All strides count bytes.
type Outer struct {
	A                      []float32
	ARowStride, AColStride int
	B                      []float32
	BStride                int
	C, Keep                []float32
	Depth                  int
	// The kernel prefetches from Ahead bytes past A's start, moving on by AheadStep with each k.
	Ahead, AheadStep int
}

// Delta is the argument of one position of the gated delta rule, on a strip of a head's columns:
//
//	d = Beta·(V − Σ DecayedK[i]·State[i]);  State[i] = Decay[i]·State[i] + K[i]·d;  Out = Σ Q[i]·State[i]
type Delta struct {
	State []float32
	// Stride counts bytes.
	Rows, Stride          int
	Q, K, Decay, DecayedK []float32
	V, Out                []float32
	Beta                  float32
}

// Names lists the sets that this processor can run, the fastest first.
func Names() []string {
	var names []string
	for _, c := range choices() {
		names = append(names, c.name)
	}
	return names
}

// New returns the named set, or the fastest if name is empty.
func New(name string) (*Set, error) {
	for _, c := range choices() {
		if name == "" || strings.EqualFold(name, c.name) {
			set := c.build()
			set.Name, set.RunSteps = c.name, cmp.Or(set.RunSteps, MaxRunSteps)
			return set, nil
		}
	}
	return nil, fmt.Errorf("this processor has no %q kernels: choose from %s", name, strings.Join(Names(), ", "))
}

type choice struct {
	name  string
	build func() *Set
}

func choices() []choice { return append(vectorChoices(), choice{"go", plainSet}) }
