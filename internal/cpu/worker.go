package cpu

import "nightmail/internal/cpu/kernel"

// workerFloats is the size of a worker's scratch memory.
const workerFloats = 256 << 10

// worker is one thread's scratch memory. Kernels' arguments live here because on the stack they would escape.
type worker struct {
	kernels *kernel.Set
	scratch arena

	alone   product
	product kernel.Product
	outer   kernel.Outer
	delta   kernel.Delta
	tail    [3][kernel.MaxLanes]float32
	_       cacheLine
}

// arena hands out pieces of scratch memory, aligned for any vector.
type arena []float32

func (a *arena) take(n int) []float32 {
	piece := (*a)[:n]
	*a = (*a)[roundUp(n, kernel.MaxLanes):]
	return piece
}

// apply runs an element-wise kernel on any length. The last elements go through the same kernel, so that an
// element's bits do not depend on its place.
func (w *worker) apply(f kernel.Map, out, a, b []float32, p, q float32) {
	n, lanes := len(out), w.kernels.Lanes
	a, b = a[:n], b[:n]
	whole := n &^ (lanes - 1)
	if whole > 0 {
		f(out[:whole], a, b, p, q)
	}
	if whole < n {
		copy(w.tail[0][:], out[whole:])
		copy(w.tail[1][:], a[whole:])
		copy(w.tail[2][:], b[whole:])
		f(w.tail[0][:lanes], w.tail[1][:], w.tail[2][:], p, q)
		copy(out[whole:], w.tail[0][:])
		clear(w.tail[:])
	}
}

// inner returns a dot product of any length.
func (w *worker) inner(a, b []float32) float32 {
	whole := len(a) &^ (w.kernels.Lanes - 1)
	sum := kernel.Inner(a[whole:], b[whole:len(a)])
	if whole > 0 {
		sum += w.kernels.Inner(a[:whole], b)
	}
	return sum
}

// outerWidth is the number of floats in a row of the Outer kernel's B and C.
func outerWidth(k *kernel.Set) int { return kernel.OuterVectors * k.Lanes }

// outerRows runs w.outer, whose other fields are set, on n rows of a and c.
func (w *worker) outerRows(a, c []float32, n int) {
	k, o := w.kernels, &w.outer
	for i := 0; i < n; {
		o.A, o.C = a[i*o.ARowStride/floatBytes:], c[i*outerWidth(k):]
		if n-i >= k.OuterRows {
			k.Outer(o)
			i += k.OuterRows
		} else {
			k.OuterOne(o)
			i++
		}
	}
}
