// Package compute is the seam between the model's logic and the hardware that runs it.
//
// Every operation keeps the invariant: an output value depends only on its own inputs, summed in a fixed
// order. Its bits never change with the number of rows or products in the call, how weights are cut into
// panels, their format or address, how a sequence is cut into calls, or the number of threads.
package compute

// CallWork is about the most multiplications that a caller should put into one operation. It takes a small CPU
// a few seconds, so that a long prompt can be cancelled between operations.
const CallWork = 1 << 37

// Device runs operations in the order given, possibly after the call returns. It belongs to one goroutine.
//
// Operations return no error: the first failure sticks, later operations do nothing, and Read and Wait
// report it. Go slices passed to an operation are free again when it returns; the bytes of Weights are not.
// No operation allocates on the Go heap once warm.
type Device interface {
	Info() Info

	// Alloc returns zeroed float32 memory for activations and state, outside the Go heap.
	Alloc(floats int) (Memory, error)
	// AllocHost returns page-aligned host memory that drives can read into and this device reads well.
	// The bytes of all Weights lie in such memory, unless they come from Keep.
	AllocHost(bytes int) (HostMemory, error)
	// Keep copies weights into the device's own memory, where they stay until Close.
	// Only a device whose Info has OwnBytes is asked.
	Keep(w Weights) (Weights, error)

	// Write copies rows that lie end to end in src.
	Write(dst Matrix, src []float32)
	// Read waits for all earlier operations and copies rows end to end into dst.
	Read(dst []float32, src Matrix) error
	// Release calls r.Release once earlier operations no longer need the host memory they were given:
	// on the calling goroutine, in this call or a later one, and at the latest in Read or Wait.
	Release(r Releaser)
	// Wait returns when all earlier operations are done.
	Wait() error

	// MatMul sets each product's Out [rows, W.Rows] to x · Wᵀ.
	MatMul(x Matrix, products []Product)
	// HeadMul multiplies each head's columns by that head's own matrix.
	HeadMul(op HeadMul)
	// Experts runs a set of gated experts, each on its own rows.
	Experts(op Experts)
	// Combine sets row r of out to the sum over k, ascending, of weights[r*n+k] times row index[r*n+k] of x,
	// where n is len(index)/out.Rows.
	Combine(out, x Matrix, index []int32, weights []float32)

	// Norm sets each run of weight.Cols columns to weight · x / sqrt(mean(x²) + eps). Out may be x.
	Norm(out, x, weight Matrix, eps float32)
	// Mix scores row r of each input as dot(Norm(input, norm, eps), proj), and sets row r of out to the
	// inputs' sum weighted by the softmax of the scores.
	Mix(out Matrix, inputs []Matrix, norm, proj Matrix, eps float32)
	// Map applies fn to each element of a, and of b if fn takes two. Out may be a or b.
	Map(fn Func, out, a, b Matrix)
	// Rotate turns each pair of columns of x in place. Row r of turns holds (cos, sin) pairs for row r of x,
	// and repeats across it: (a, b) becomes (a·cos − b·sin, a·sin + b·cos).
	Rotate(x, turns Matrix)

	// Conv replaces each column of x, whose rows are consecutive positions, with the SiLU of its causal
	// convolution. Taps is [n, cols], the last row for the current position. History is [n−1, cols], the
	// inputs before x, oldest first, and is updated.
	Conv(x, taps, history Matrix)
	// Delta runs KDA's gated delta rule over consecutive positions.
	Delta(op Delta)
	// Attend runs softmax attention with keys and values that all heads share.
	Attend(op Attend)

	Close() error
}

// Stager is a Device that can be sent weights before it needs them.
type Stager interface {
	// Stage copies as many of the weights as fit into room, which serves nothing else. Until the next Stage,
	// operations that are given these weights use the copies, so their bytes must not change.
	Stage(room Memory, weights []Weights)
}

// Info describes a device to the memory plan and to the owner.
type Info struct {
	// Name is for people, such as "cpu (avx512, 8 threads)".
	Name string
	// Numerics changes whenever the bits of a result may. Snapshots are stamped with it.
	Numerics string
	// OwnBytes is the memory left for Alloc and Keep on a card that has its own. Zero means that Alloc
	// takes host memory.
	OwnBytes int64
	// HostBytes bounds the host memory that the device takes for itself, whatever the size of an operation.
	HostBytes int64
	// MaxHostBytes, if not zero, is the most that Alloc and AllocHost can usefully hold together.
	MaxHostBytes int64
	// FlushesSubnormals says that values below 2⁻¹²⁶ may count as zero, as Metal allows.
	FlushesSubnormals bool
	// PrefersPacked says that products of few rows are faster from Packed weights than from BF16.
	PrefersPacked bool
}

// Memory is float32 memory that only its device can read.
type Memory interface {
	// Free waits for operations that use the memory.
	Free()
}

// HostMemory is memory outside the Go heap.
type HostMemory interface {
	Bytes() []byte
	// Free waits for operations that use the memory.
	Free()
}

// Releaser gives borrowed host memory back.
type Releaser interface{ Release() }
