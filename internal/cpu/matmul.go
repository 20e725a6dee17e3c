package cpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/cpu/kernel"
)

// maxInputRows is the most rows that meet a block of weights at once. Beyond it, reading and decoding the
// weights again costs next to nothing.
const maxInputRows = 288

// MatMul sets each product's Out to x · Wᵀ.
func (d *Device) MatMul(x compute.Matrix, products []compute.Product) {
	in := d.view(x)
	for i := range products {
		w := &products[i].W
		d.require(wellFormed(w), "MatMul: the weights do not fill their shape")
		d.require(w.Cols == in.cols && d.view(products[i].Out).is(in.rows, w.Rows), "MatMul: the shapes do not match")
	}
	if d.err != nil || len(products) == 0 {
		return
	}
	for chunk, chunks := 0, d.inputChunks(in.rows, in.cols); chunk < chunks; chunk++ {
		first, rows := share(in.rows, chunks, chunk)
		// Each format has its own arrangement of the input.
		for format := range kernel.Widened {
			var arranged input
			for i := range products {
				p := &products[i]
				if p.W.Format != format {
					continue
				}
				if arranged.data == nil {
					arranged = d.addInput(source{x: in.rowRange(first, rows)}, rows, format)
				}
				d.addProduct(arranged, &p.W, d.view(p.Out.RowRange(first, rows)))
			}
		}
	}
	d.runProducts()
}

// Experts runs each expert of the set on its rows.
func (d *Device) Experts(op compute.Experts) {
	x, out, scratch := d.view(op.X), d.view(op.Out), d.view(op.Scratch)
	activation := d.function(op.Activation)
	for i := range op.Set {
		d.checkExpert(&op.Set[i], op.Sources, x, out, scratch)
	}
	if d.err != nil {
		return
	}
	d.eachExpertChunk(op.Set, func(e *compute.Expert, first, rows int) {
		in := d.addInput(source{x: x, index: op.Sources[first:]}, rows, compute.MXFP4)
		hidden, inner := scratch.rowRange(first, rows), e.Gate.Rows
		d.addProduct(in, &e.Gate, hidden.colRange(0, inner))
		d.addProduct(in, &e.Up, hidden.colRange(inner, inner))
	})
	d.eachExpertChunk(op.Set, func(e *compute.Expert, first, rows int) {
		hidden, inner := scratch.rowRange(first, rows), e.Gate.Rows
		gated := source{x: hidden.colRange(0, inner), up: hidden.colRange(inner, inner), activation: activation}
		d.addProduct(d.addInput(gated, rows, compute.MXFP4), &e.Down, out.rowRange(first, rows))
	})
}

func (d *Device) checkExpert(e *compute.Expert, sources []int32, x, out, scratch view) {
	for _, w := range [...]*compute.Weights{&e.Gate, &e.Up, &e.Down} {
		d.require(w.Format == compute.MXFP4 && wellFormed(w), "Experts: the weights are not whole MXFP4 matrices")
	}
	inner := e.Down.Cols
	d.require(e.Gate.Rows == inner && e.Up.Rows == inner && e.Gate.Cols == x.cols && e.Up.Cols == x.cols &&
		e.Down.Rows == out.cols && scratch.cols >= 2*inner, "Experts: the shapes do not match")
	d.require(e.First >= 0 && e.Rows >= 0 && e.First+e.Rows <= min(len(sources), out.rows, scratch.rows) &&
		within(sources[e.First:][:e.Rows], x.rows), "Experts: a row is out of range")
}

// eachExpertChunk calls add for the rows of every expert, and runs the products that it adds.
func (d *Device) eachExpertChunk(set []compute.Expert, add func(e *compute.Expert, first, rows int)) {
	for i := range set {
		e := &set[i]
		for chunk, chunks := 0, d.inputChunks(e.Rows, max(e.Gate.Cols, e.Down.Cols)); chunk < chunks; chunk++ {
			first, rows := share(e.Rows, chunks, chunk)
			add(e, e.First+first, rows)
		}
	}
	d.runProducts()
}

// inputChunks returns the number of parts that an input must be cut into.
func (d *Device) inputChunks(rows, cols int) int {
	fit := min(len(d.shared)/roundUp(cols, kernel.StepCols), maxInputRows)
	if !d.require(fit > 0, "a matrix has too many columns") {
		return 0
	}
	return ceilDiv(rows, fit)
}
