package cpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/cpu/kernel"
)

// products collects matrix products and runs them in two phases: the inputs are arranged for the kernels, and
// then the workers claim spans of weights.
type products struct {
	arrange  arrangeJob
	multiply multiplyJob
	// used counts the floats of shared memory that the inputs take.
	used int
}

// input is rows of activations as the Dot kernels read them: in groups of nearly equal size, each
// [step][row][kernel.StepCols], padded with zeros to a whole step.
type input struct {
	data                []float32
	rows, steps, groups int
	// format is that of the kernels that read it.
	format compute.Format
	order  *[kernel.StepCols]uint8
}

func newInput(k *kernel.Set, format compute.Format, rows, cols int) input {
	in := input{rows: rows, steps: ceilDiv(cols, kernel.StepCols), format: format, order: &k.Order[format]}
	if rows > k.FusedRows[format] || cols%kernel.StepCols != 0 {
		in.format = kernel.Widened
	}
	in.groups = ceilDiv(rows, len(k.Dot[in.format]))
	return in
}

func (in *input) floats() int { return in.rows * in.steps * kernel.StepCols }

// group returns the rows of a group, and its values from a step on.
func (in *input) group(g, step int) (first, rows int, values []float32) {
	first, rows = share(in.rows, in.groups, g)
	return first, rows, in.data[(first*in.steps+step*rows)*kernel.StepCols:]
}

// setRow arranges row r of group g.
func (in *input) setRow(g, r int, src []float32) {
	const cols = kernel.StepCols
	_, rows, values := in.group(g, 0)
	var padded [cols]float32
	for step := range in.steps {
		from := &padded
		if rest := src[step*cols:]; len(rest) >= cols {
			from = (*[cols]float32)(rest)
		} else {
			copy(padded[:], rest)
		}
		to, order := (*[cols]float32)(values[(step*rows+r)*cols:]), in.order
		for i := 0; i <= cols-4; i += 4 {
			to[i], to[i+1] = from[order[i]%cols], from[order[i+1]%cols]
			to[i+2], to[i+3] = from[order[i+2]%cols], from[order[i+3]%cols]
		}
	}
}

// source is where an input's rows come from.
type source struct {
	x view
	// index, if set, picks rows of x.
	index []int32
	// activation, if set, first replaces x with activation(x, up).
	activation function
	up         view
}

type arrangeTask struct {
	source
	in    input
	group int
}

type arrangeJob []arrangeTask

func (j *arrangeJob) run(w *worker, task int) {
	t := &(*j)[task]
	first, rows, _ := t.in.group(t.group, 0)
	for r := range rows {
		from := first + r
		if t.index != nil {
			from = int(t.index[from])
		}
		row := t.x.row(from)
		if t.activation.kernel != nil {
			t.activation.apply(w, row, row, t.up.row(from))
		}
		t.in.setRow(t.group, r, row)
	}
}

// addInput reserves room for an input, which lasts until the next addInput or runProducts.
func (d *Device) addInput(src source, rows int, format compute.Format) input {
	p := &d.products
	in := newInput(d.kernels, format, rows, src.x.cols)
	if p.used+in.floats() > len(d.shared) {
		d.runProducts()
	}
	in.data = d.shared[p.used:][:in.floats()]
	p.used += in.floats()
	for g := range in.groups {
		p.arrange = append(p.arrange, arrangeTask{src, in, g})
	}
	return in
}

func (d *Device) addProduct(in input, w *compute.Weights, out view) {
	m := &d.products.multiply
	m.products = append(m.products, newProduct(d.kernels, in, w, out))
}

func (d *Device) runProducts() {
	p := &d.products
	d.pool.run(&p.arrange, len(p.arrange))
	p.multiply.cut(d.Threads())
	d.pool.run(&p.multiply, len(p.multiply.spans))
	p.arrange, p.multiply.products, p.used = p.arrange[:0], p.multiply.products[:0], 0
}

type multiplyJob struct {
	products []product
	spans    []span
}

// span is rows [first, end) of a product's weights.
type span struct{ product, first, end int }

// cut makes long spans first, which stream well, and ever shorter ones, so that the workers end together.
func (j *multiplyJob) cut(threads int) {
	// Below leastCost, starting a stream takes too much of a span's time.
	const leastCost, mostCost = 1 << 20, 1 << 29
	left := 0
	for i := range j.products {
		left += j.products[i].w.Rows * j.products[i].rowCost()
	}
	j.spans = j.spans[:0]
	for i := range j.products {
		p := &j.products[i]
		for first := 0; first < p.w.Rows; {
			rows := p.spanRows(min(max(left/(2*threads), leastCost), mostCost) / p.rowCost())
			end := min(first+rows, p.w.Rows)
			j.spans = append(j.spans, span{i, first, end})
			left -= (end - first) * p.rowCost()
			first = end
		}
	}
}

func (j *multiplyJob) run(w *worker, task int) {
	s := j.spans[task]
	j.products[s.product].multiply(w, w.scratch, s.first, s.end)
}
