package kernels

// Each struct here has the layout of its namesake in the kernels, where the fields are explained.

// Sizes that the kernels fix.
const (
	// MaxArgBytes is the most that CUDA and Metal pass to a kernel by value.
	MaxArgBytes  = 4096
	GroupLanes   = 256
	productLanes = 128
	Chunk        = 16
	MaxProducts  = 64
	BlendCols    = 128
	BlendTokens  = 8
	MaxMixInputs = 128
	MaxTaps      = 8
	DeltaCols    = 32
	MaxHeadSize  = 256
	// ScanBytes is what a group of Scan reads, and BurnFlops what a group of Burn does in a round.
	ScanBytes = 8 * 16 * GroupLanes
	BurnFlops = 2 * 16 * 16 * GroupLanes
)

// Address is a pointer as the GPU sees it.
type Address uint64

// Floats returns the address n floats further on.
func (a Address) Floats(n int) Address { return a + Address(4*n) }

// View is a row-major view of floats.
type View struct {
	Data   Address
	Stride int64
}

// From returns the view that starts at a row and column of v.
func (v View) From(row, col int) View {
	v.Data = v.Data.Floats(row*int(v.Stride) + col)
	return v
}

// StoredMatrix is a matrix in any Format.
type StoredMatrix struct {
	Data, Extra    Address
	Rows, RowBytes uint32
}

// Product is an entry of ProductArgs.
type Product struct {
	W                 StoredMatrix
	X, Out, Sources   Address
	Tokens, OutStride uint32
}

// ProductArgs is the argument of every ProductKernel.
type ProductArgs struct {
	Cols, XStride uint32
	Products      [MaxProducts]Product
}

// BlendArgs is the argument of BlendBF16 and BlendF32.
type BlendArgs struct {
	W                             StoredMatrix
	X, Out                        View
	Tokens, Cols                  uint32
	WStep, XStep, OutStep, Growth uint32
}

// NormArgs is the argument of Norm.
type NormArgs struct {
	Out, X     View
	Weight     Address
	Cols, Runs uint32
	Eps        float32
}

// MixArgs is the argument of Mix.
type MixArgs struct {
	Out         View
	Norm, Proj  Address
	Cols, Count uint32
	Eps         float32
	Inputs      [MaxMixInputs]View
}

// SoftmaxArgs is the argument of Softmax.
type SoftmaxArgs struct {
	X                   View
	Cols, XStep, Growth uint32
	Scale               float32
}

// MapArgs is the argument of Map.
type MapArgs struct {
	Out, A, B        View
	Cols, Kind       uint32
	GateBeta, UpBeta float32
}

// RotateArgs is the argument of Rotate.
type RotateArgs struct {
	X, Turns         View
	Pairs, TurnPairs uint32
}

// CombineArgs is the argument of Combine.
type CombineArgs struct {
	Out, X         View
	Index, Weights Address
	Cols, Terms    uint32
}

// ConvArgs is the argument of Conv.
type ConvArgs struct {
	X, Taps, History          View
	Positions, Cols, TapCount uint32
}

// DeltaArgs is the argument of Delta.
type DeltaArgs struct {
	Out, Q, K, V, Forget, Beta View
	Rate, Bias, State          Address
	Positions, HeadSize        uint32
	LowerBound                 float32
}

// MeasureArgs is the argument of Scan and Burn.
type MeasureArgs struct {
	Data   Address
	Rounds uint32
}
