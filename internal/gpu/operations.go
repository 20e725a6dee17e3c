package gpu

import (
	"fmt"

	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// elementGroups is the number of groups in which each thread makes one element.
func elementGroups(rows, cols int) int { return rows * ceilDiv(cols, kernels.GroupLanes) }

// within fails the device if a size is outside what the kernels are built for.
func (d *Device) within(what string, n, most int) bool {
	if n < 1 || n > most {
		d.check(fmt.Errorf("the kernels take 1 to %d %s, not %d: use the cpu back end for this model", most, what, n))
	}
	return d.err == nil
}

// Map implements compute.Device.
func (d *Device) Map(fn compute.Func, out, a, b compute.Matrix) {
	if !d.begin() {
		return
	}
	defer d.driver.End()
	if fn.Kind != compute.Add && fn.Kind != compute.Gate && fn.Kind != compute.Situ {
		b = a
	}
	d.mapViews(fn, d.view(out), d.sized(a, out.Rows, out.Cols), d.sized(b, out.Rows, out.Cols), out.Rows, out.Cols)
}

func (d *Device) mapViews(fn compute.Func, out, a, b kernels.View, rows, cols int) {
	launch(d, kernels.Map, elementGroups(rows, cols), 1, &kernels.MapArgs{
		Out: out, A: a, B: b, Cols: uint32(cols), Kind: uint32(fn.Kind), GateBeta: fn.GateBeta, UpBeta: fn.UpBeta,
	})
}

// Rotate implements compute.Device.
func (d *Device) Rotate(x, turns compute.Matrix) {
	if !d.begin() {
		return
	}
	defer d.driver.End()
	launch(d, kernels.Rotate, elementGroups(x.Rows, x.Cols/2), 1, &kernels.RotateArgs{
		X: d.view(x), Turns: d.sized(turns, x.Rows, 2), Pairs: uint32(x.Cols / 2), TurnPairs: uint32(turns.Cols / 2),
	})
}

// Combine implements compute.Device.
func (d *Device) Combine(out, x compute.Matrix, index []int32, weights []float32) {
	if out.Rows == 0 || !d.begin() {
		return
	}
	defer d.driver.End()
	d.checkRows(index, x.Rows)
	list := d.sendList(0, index, weights[:len(index)])
	launch(d, kernels.Combine, elementGroups(out.Rows, out.Cols), 1, &kernels.CombineArgs{
		Out: d.view(out), X: d.sized(x, x.Rows, out.Cols),
		Index: list, Weights: list.Floats(len(index)),
		Cols: uint32(out.Cols), Terms: uint32(len(index) / out.Rows),
	})
}

// Norm implements compute.Device.
func (d *Device) Norm(out, x, weight compute.Matrix, eps float32) {
	if x.Cols == 0 || !d.begin() {
		return
	}
	defer d.driver.End()
	runs := x.Cols / weight.Cols
	launch(d, kernels.Norm, x.Rows*runs, 1, &kernels.NormArgs{
		Out: d.sized(out, x.Rows, x.Cols), X: d.view(x), Weight: d.sized(weight, 1, 1).Data,
		Cols: uint32(weight.Cols), Runs: uint32(runs), Eps: eps,
	})
}

// Mix implements compute.Device.
func (d *Device) Mix(out compute.Matrix, inputs []compute.Matrix, norm, proj compute.Matrix, eps float32) {
	if !d.within("residuals to mix", len(inputs), kernels.MaxMixInputs) || !d.begin() {
		return
	}
	defer d.driver.End()
	args := kernels.MixArgs{
		Out: d.view(out), Norm: d.sized(norm, 1, out.Cols).Data, Proj: d.sized(proj, 1, out.Cols).Data,
		Cols: uint32(out.Cols), Count: uint32(len(inputs)), Eps: eps,
	}
	for i, input := range inputs {
		args.Inputs[i] = d.sized(input, out.Rows, out.Cols)
	}
	launch(d, kernels.Mix, out.Rows, 1, &args)
}

// Conv implements compute.Device.
func (d *Device) Conv(x, taps, history compute.Matrix) {
	if x.Rows == 0 || !d.within("convolution taps", taps.Rows, kernels.MaxTaps) || !d.begin() {
		return
	}
	defer d.driver.End()
	launch(d, kernels.Conv, elementGroups(1, x.Cols), 1, &kernels.ConvArgs{
		X: d.view(x), Taps: d.sized(taps, taps.Rows, x.Cols), History: d.sized(history, taps.Rows-1, x.Cols),
		Positions: uint32(x.Rows), Cols: uint32(x.Cols), TapCount: uint32(taps.Rows),
	})
}

// Delta implements compute.Device.
func (d *Device) Delta(op compute.Delta) {
	size := op.State.Cols
	if op.Out.Rows == 0 || !d.within("channels a KDA head", size, kernels.MaxHeadSize) || !d.begin() {
		return
	}
	defer d.driver.End()
	positions, channels, heads := op.Out.Rows, op.State.Rows, op.State.Rows/size
	launch(d, kernels.Delta, ceilDiv(size, kernels.DeltaCols), heads, &kernels.DeltaArgs{
		Out:    d.sized(op.Out, positions, channels),
		Q:      d.sized(op.Q, positions, channels),
		K:      d.sized(op.K, positions, channels),
		V:      d.sized(op.V, positions, channels),
		Forget: d.sized(op.Forget, positions, channels),
		Beta:   d.sized(op.Beta, positions, heads),
		Rate:   d.sized(op.Rate, 1, heads).Data,
		Bias:   d.sized(op.Bias, 1, channels).Data,
		State:  d.view(op.State).Data,

		Positions: uint32(positions), HeadSize: uint32(size), LowerBound: op.LowerBound,
	})
}
