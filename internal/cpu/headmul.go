package cpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/cpu/kernel"
)

const (
	// A task takes at most headRows rows of one head.
	headRows = 64
	// A transposed task widens up to headDepth rows and headCols columns of weights at a time. Every set's
	// outer width divides headCols.
	headDepth = 16
	headCols  = 528
)

// HeadMul multiplies each head's columns by that head's own matrix.
func (d *Device) HeadMul(op compute.HeadMul) {
	j := &d.heads
	*j = headJob{op: op, x: d.view(op.X), out: d.view(op.Out), ins: op.W.Cols, outs: op.Rows}
	if op.Transposed {
		j.ins, j.outs = j.outs, j.ins
	}
	d.require(op.W.Format == compute.BF16 && wellFormed(&op.W), "HeadMul: the weights are not a whole BF16 matrix")
	if !d.require(op.Heads > 0 && op.First >= 0 && op.Rows > 0 && op.First+op.Rows <= op.W.Rows/op.Heads &&
		j.x.rows == j.out.rows && j.ins <= j.x.cols/op.Heads && j.outs <= j.out.cols/op.Heads, "HeadMul: the shapes do not match") {
		return
	}
	fit := min((workerFloats-productFloats)/roundUp(j.ins, kernel.StepCols), headRows)
	if d.require(fit > 0, "HeadMul: a head has too many columns") {
		j.chunks = ceilDiv(j.x.rows, fit)
		d.pool.run(j, op.Heads*j.chunks)
	}
}

type headJob struct {
	op                compute.HeadMul
	x, out            view
	ins, outs, chunks int
}

func (j *headJob) run(w *worker, task int) {
	op, head := &j.op, task/j.chunks
	first, rows := share(j.x.rows, j.chunks, task%j.chunks)
	x := j.x.rowRange(first, rows).colRange(head*(j.x.cols/op.Heads), j.ins)
	out := j.out.rowRange(first, rows).colRange(head*(j.out.cols/op.Heads), j.outs)
	weights := op.W
	weights.Rows, weights.Data = op.Rows, op.W.Data[2*(head*(op.W.Rows/op.Heads)+op.First)*op.W.Cols:]
	if !op.Transposed {
		w.multiplyAlone(out, x, &weights)
		return
	}
	for col := 0; col < out.cols; col += headCols {
		w.multiplyTransposed(out.colRange(col, min(headCols, out.cols-col)), x, weights.Data[2*col:], 2*weights.Cols)
	}
}

// multiplyAlone sets out to x · weightsᵀ on this worker only.
func (w *worker) multiplyAlone(out, x view, weights *compute.Weights) {
	scratch := w.scratch
	in := newInput(w.kernels, weights.Format, x.rows, x.cols)
	in.data = scratch.take(in.floats())
	for g := range in.groups {
		first, rows, _ := in.group(g, 0)
		for r := range rows {
			in.setRow(g, r, x.row(first+r))
		}
	}
	w.alone = newProduct(w.kernels, in, weights, out)
	w.alone.multiply(w, scratch, 0, weights.Rows)
}

// multiplyTransposed sets out to x times BF16 weights whose rows are stride bytes apart.
func (w *worker) multiplyTransposed(out, x view, weights []byte, stride int) {
	scratch, width := w.scratch, outerWidth(w.kernels)
	wide := view{scratch.take(headDepth * headCols), headDepth, roundUp(out.cols, width), headCols}
	// The sums are [strip][row][width], so a strip's begin at its first column times the number of rows.
	sums, ones := scratch.take(headRows*headCols), scratch.take(width)
	fill(ones, 1)
	w.outer = kernel.Outer{ARowStride: x.stride * floatBytes, AColStride: floatBytes, BStride: headCols * floatBytes}
	for k := 0; k < x.cols; k += headDepth {
		w.outer.Depth = min(headDepth, x.cols-k)
		for r := range w.outer.Depth {
			w.widenRow(wide.row(r), weights[(k+r)*stride:], out.cols)
		}
		for col := 0; col < out.cols; col += width {
			w.outer.B = wide.data[col:]
			w.outerRows(x.data[k:], sums[col*x.rows:], x.rows)
		}
		w.outer.Keep = ones
	}
	for col := 0; col < out.cols; col += width {
		out.colRange(col, min(width, out.cols-col)).copyFrom(dense(sums[col*x.rows:], x.rows, width))
	}
}

// widenRow sets out to n BF16 values followed by zeros.
func (w *worker) widenRow(out []float32, src []byte, n int) {
	whole := n &^ (w.kernels.Lanes - 1)
	if whole > 0 {
		w.kernels.FromBF16(out[:whole], src)
	}
	kernel.FromBF16(out[whole:n], src[2*whole:])
	clear(out[n:])
}

func fill(s []float32, value float32) {
	for i := range s {
		s[i] = value
	}
}
