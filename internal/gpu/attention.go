package gpu

import (
	"fmt"

	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// HeadMul implements compute.Device.
func (d *Device) HeadMul(op compute.HeadMul) {
	if op.X.Rows == 0 || !d.begin() {
		return
	}
	defer d.driver.End()
	tokens, band, xStep, outStep := op.X.Rows, op.W.Rows/op.Heads, op.X.Cols/op.Heads, op.Out.Cols/op.Heads
	inputs, outputs := op.W.Cols, op.Rows
	if op.Transposed {
		inputs, outputs = outputs, inputs
	}
	if op.W.Format != compute.BF16 || op.First < 0 || op.First+op.Rows > band || inputs > xStep || outputs > outStep {
		d.check(fmt.Errorf("%d heads of %d inputs and %d outputs do not fit their matrices", op.Heads, inputs, outputs))
		return
	}
	w, x, out := d.locate(&op.W), d.view(op.X), d.sized(op.Out, tokens, op.Out.Cols)
	if op.Transposed {
		d.blend(kernels.BlendBF16, op.Heads, &kernels.BlendArgs{
			W: w.rowRange(op.First, op.Rows).StoredMatrix, X: x, Out: out, Tokens: uint32(tokens), Cols: uint32(outputs),
			WStep: uint32(band), XStep: uint32(xStep), OutStep: uint32(outStep),
		})
	} else {
		for head := range op.Heads {
			p := product{w: w.rowRange(head*band+op.First, op.Rows), x: x.From(0, head*xStep), out: out.From(0, head*outStep), tokens: tokens}
			d.queue(p, tokens*op.Heads*outputs)
		}
	}
	d.finishProducts()
}

func (d *Device) blend(kernel kernels.ID, items int, args *kernels.BlendArgs) {
	groups := ceilDiv(int(args.Tokens), kernels.BlendTokens) * ceilDiv(int(args.Cols), kernels.BlendCols)
	launch(d, kernel, groups, items, args)
}

// attention is an Attend seen as items of rows, where the rows of an item see the same keys: the heads of
// each query if it is causal, and otherwise the queries of each head.
type attention struct {
	keys, values   matrix
	q, out         kernels.View
	qStep, outStep int
	items, rows    int
	// seen is the number of keys that the first item sees, and growth how many more each next one does.
	seen, growth int
	scale        float32
}

// Attend implements compute.Device. It takes as many rows at a time as the scratch buffer has scores for.
func (d *Device) Attend(op compute.Attend) {
	room, positions := d.props.ScratchBytes/4, op.Keys.Rows
	if op.Q.Rows == 0 || op.Heads == 0 || !d.within("positions to attend to", positions, room) || !d.begin() {
		return
	}
	defer d.driver.End()
	a := d.locateAttention(&op)
	rowStep := min(a.rows, room/positions)
	itemStep := min(room/positions/rowStep, maxItems)
	for item := 0; item < a.items; item += itemStep {
		for row := 0; row < a.rows; row += rowStep {
			part := a
			part.q, part.out = a.q.From(row, item*a.qStep), a.out.From(row, item*a.outStep)
			part.items, part.rows = min(itemStep, a.items-item), min(rowStep, a.rows-row)
			part.seen += item * a.growth
			d.attend(&part)
		}
	}
}

func (d *Device) locateAttention(op *compute.Attend) attention {
	queries, positions := op.Q.Rows, op.Keys.Rows
	a := attention{
		keys:   floatMatrix(d.view(op.Keys), op.Keys.Cols),
		values: floatMatrix(d.sized(op.Values, positions, op.Values.Cols), op.Values.Cols),
		q:      d.sized(op.Q, queries, op.Heads*op.Keys.Cols),
		out:    d.sized(op.Out, queries, op.Heads*op.Values.Cols),
		qStep:  op.Keys.Cols, outStep: op.Values.Cols,
		items: op.Heads, rows: queries, seen: positions, scale: op.Scale,
	}
	if op.Causal {
		if queries > positions {
			d.check(fmt.Errorf("%d causal queries have only %d keys", queries, positions))
		}
		a.items, a.rows = a.rows, a.items
		a.q.Stride, a.qStep = int64(a.qStep), int(a.q.Stride)
		a.out.Stride, a.outStep = int64(a.outStep), int(a.out.Stride)
		a.seen, a.growth = positions-queries+1, 1
	}
	return a
}

func (d *Device) attend(a *attention) {
	widest := a.seen + (a.items-1)*a.growth
	scores, step := kernels.View{Data: d.scratch.Use(), Stride: int64(widest)}, a.rows*widest
	for item := range a.items {
		keys := a.keys.rowRange(0, a.seen+item*a.growth)
		d.queue(product{w: keys, x: a.q.From(0, item*a.qStep), out: scores.From(0, item*step), tokens: a.rows}, a.items*step)
	}
	d.launchProducts()
	launch(d, kernels.Softmax, a.rows, a.items, &kernels.SoftmaxArgs{
		X: scores, Cols: uint32(a.seen), XStep: uint32(step), Growth: uint32(a.growth), Scale: a.scale,
	})
	d.blend(kernels.BlendF32, a.items, &kernels.BlendArgs{
		W: a.values.rowRange(0, a.seen).StoredMatrix, X: scores, Out: a.out, Tokens: uint32(a.rows), Cols: uint32(a.values.cols),
		XStep: uint32(step), OutStep: uint32(a.outStep), Growth: uint32(a.growth),
	})
}
