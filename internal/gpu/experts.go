package gpu

import (
	"fmt"

	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// Experts implements compute.Device. It works in rounds, so that one round computes while the next one's
// weights cross the link.
func (d *Device) Experts(op compute.Experts) {
	if len(op.Set) == 0 || !d.begin() {
		return
	}
	defer d.driver.End()
	sources := d.sendSources(&op)
	for set := op.Set; len(set) > 0 && d.err == nil; {
		set = set[d.expertRound(&op, set, sources):]
	}
}

// sendSources checks the rows that the experts own. It returns where op.Sources would start on the GPU,
// having sent only the part that experts with several rows need.
func (d *Device) sendSources(op *compute.Experts) kernels.Address {
	first, end := len(op.Sources), 0
	for i := range op.Set {
		e := &op.Set[i]
		if e.First < 0 || e.Rows < 0 || e.First+e.Rows > len(op.Sources) {
			d.check(fmt.Errorf("an expert owns %d rows from %d, of %d", e.Rows, e.First, len(op.Sources)))
			return 0
		}
		d.checkRows(op.Sources[e.First:e.First+e.Rows], op.X.Rows)
		if e.Rows > 1 {
			first, end = min(first, e.First), max(end, e.First+e.Rows)
		}
	}
	if end == 0 {
		return 0
	}
	return d.sendList(first, op.Sources[first:end], nil).Floats(-first)
}

// expertRound runs the first experts of a set, and says how many.
func (d *Device) expertRound(op *compute.Experts, set []compute.Expert, sources kernels.Address) int {
	var downs [kernels.MaxProducts / 2]matrix
	inner, outputs := set[0].Gate.Rows, 0
	for i := range set {
		outputs += set[i].Rows * 2 * inner
	}
	scratch := d.sized(op.Scratch, len(op.Sources), 2*inner)
	n := 0
	for ; n < min(len(set), len(downs)); n++ {
		e := &set[n]
		if n > 0 && (e.Gate.Rows != inner || d.mustReturn(hostBytes(&e.Gate)+hostBytes(&e.Down)+hostBytes(&e.Up), e.Rows)) {
			break
		}
		if e.Up.Rows != inner || e.Up.Cols != e.Gate.Cols || e.Down.Cols != inner {
			d.check(fmt.Errorf("an expert's matrices disagree about its %d inner channels", inner))
		}
		if e.Rows == 0 {
			continue
		}
		// In the order of the released files, where they make one copy.
		gate, down, up := d.locate(&e.Gate), d.locate(&e.Down), d.locate(&e.Up)
		downs[n] = down
		p := product{w: gate, x: d.sized(op.X, 1, e.Gate.Cols), out: scratch.From(e.First, 0), tokens: e.Rows}
		if e.Rows == 1 {
			p.x = p.x.From(int(op.Sources[e.First]), 0)
		} else {
			p.sources = sources.Floats(e.First)
		}
		d.queue(p, outputs)
		p.w, p.out = up, scratch.From(e.First, inner)
		d.queue(p, outputs)
	}
	d.launchProducts()
	d.activate(op.Activation, scratch, inner, set[:n])
	for i := range set[:n] {
		e := &set[i]
		out := d.sized(op.Out, len(op.Sources), e.Down.Rows)
		d.queue(product{w: downs[i], x: scratch.From(e.First, 0), out: out.From(e.First, 0), tokens: e.Rows}, outputs)
	}
	d.finishProducts()
	return n
}

// activate replaces the gate's half of the experts' scratch rows, in one launch for each unbroken run.
func (d *Device) activate(fn compute.Func, scratch kernels.View, inner int, set []compute.Expert) {
	for len(set) > 0 {
		first, rows := set[0].First, 0
		for ; len(set) > 0 && set[0].First == first+rows; set = set[1:] {
			rows += set[0].Rows
		}
		gate := scratch.From(first, 0)
		d.mapViews(fn, gate, gate, scratch.From(first, inner), rows, inner)
	}
}
