package cpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/compute/fmath"
	"nightmail/internal/cpu/kernel"
)

// convCols is the number of columns in a task of Conv.
const convCols = 1024

// Conv replaces each column of x with the SiLU of its causal convolution.
func (d *Device) Conv(x, taps, history compute.Matrix) {
	j := &d.conv
	*j = convJob{d.view(x), d.view(taps), d.view(history)}
	d.require(taps.Cols == x.Cols && history.Rows == taps.Rows-1 && (history.Rows == 0 || history.Cols == x.Cols), "Conv: the shapes do not match")
	if d.require(taps.Rows*convCols <= workerFloats, "Conv: too many taps") && x.Rows > 0 {
		d.pool.run(j, ceilDiv(x.Cols, convCols))
	}
}

type convJob struct{ x, taps, history view }

func (j *convJob) run(w *worker, task int) {
	first, past := task*convCols, j.history.rows
	cols := min(convCols, j.x.cols-first)
	input := func(position int) []float32 {
		if position < 0 {
			return j.history.row(past + position)[first:][:cols]
		}
		return j.x.row(position)[first:][:cols]
	}
	scratch := w.scratch
	sum, latest := scratch.take(cols), dense(scratch, past, cols)
	for r := range past {
		copy(latest.row(r), input(j.x.rows-past+r))
	}
	// Going backwards, no input is overwritten before its last use.
	for position := j.x.rows - 1; position >= 0; position-- {
		clear(sum)
		for tap := range j.taps.rows {
			w.apply(w.kernels.AddProduct, sum, j.taps.row(tap)[first:], input(position-past+tap), 0, 0)
		}
		w.apply(w.kernels.Gate, input(position), sum, sum, 0, 0)
	}
	for r := range past {
		copy(input(r-past), latest.row(r))
	}
}

// Delta runs the gated delta rule over consecutive positions.
func (d *Device) Delta(op compute.Delta) {
	j := &d.delta
	*j = deltaJob{
		out: d.view(op.Out), q: d.view(op.Q), k: d.view(op.K), v: d.view(op.V), forget: d.view(op.Forget),
		beta: d.view(op.Beta), rate: d.view(op.Rate), bias: d.view(op.Bias), state: d.view(op.State), lowerBound: op.LowerBound,
	}
	positions, heads, size := op.Out.Rows, op.Beta.Cols, op.State.Cols
	ok := size > 0 && j.beta.rows == positions && j.rate.is(1, heads) && j.bias.is(1, heads*size) && j.state.rows == heads*size
	for _, v := range [...]view{j.out, j.q, j.k, j.v, j.forget} {
		ok = ok && v.is(positions, heads*size)
	}
	d.require(ok, "Delta: the shapes do not match")
	if d.require(4*roundUp(size, kernel.MaxLanes) <= workerFloats, "Delta: a head is too large") {
		d.pool.run(j, heads)
	}
}

type deltaJob struct {
	out, q, k, v, forget, beta, rate, bias, state view
	lowerBound                                    float32
}

func (j *deltaJob) run(w *worker, head int) {
	const eps = 1e-6
	kernels, scratch, size := w.kernels, w.scratch, j.state.cols
	of := func(v view, position int) []float32 { return v.row(position)[head*size:][:size] }
	a := &w.delta
	a.Rows, a.Stride = size, j.state.stride*floatBytes
	a.Q, a.K, a.Decay, a.DecayedK = scratch.take(size), scratch.take(size), scratch.take(size), scratch.take(size)
	for position := range j.out.rows {
		q, k := of(j.q, position), of(j.k, position)
		w.apply(kernels.Scale, a.Q, q, q, fmath.Rsqrt((w.inner(q, q)+eps)*float32(size)), 0)
		w.apply(kernels.Scale, a.K, k, k, fmath.Rsqrt(w.inner(k, k)+eps), 0)
		w.apply(kernels.Decay, a.Decay, of(j.forget, position), of(j.bias, 0), j.rate.data[head], j.lowerBound)
		w.apply(kernels.Mul, a.DecayedK, a.K, a.Decay, 1, 0)
		a.Beta = fmath.Sigmoid(j.beta.row(position)[head])
		w.advanceState(j.state.data[head*size*j.state.stride:], of(j.v, position), of(j.out, position))
	}
}

// advanceState runs w.delta on all of a head's columns, in the widest strips that fit.
func (w *worker) advanceState(state, v, out []float32) {
	a, lanes := &w.delta, w.kernels.Lanes
	for col := 0; col < len(v); {
		a.State, a.V, a.Out = state[col:], v[col:], out[col:]
		switch left := len(v) - col; {
		case left >= kernel.DeltaVectors*lanes:
			w.kernels.DeltaWide(a)
			col += kernel.DeltaVectors * lanes
		case left >= lanes:
			w.kernels.DeltaNarrow(a)
			col += lanes
		default:
			kernel.DeltaColumns(a, left)
			col += left
		}
	}
}
