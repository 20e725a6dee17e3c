package cpu

import (
	"math"

	"nightmail/internal/compute"
	"nightmail/internal/compute/fmath"
	"nightmail/internal/cpu/kernel"
)

// rowTasks shares out the rows of an operation that treats each by itself.
type rowTasks struct{ rows, tasks int }

// newRowTasks makes tasks that are worth waking a thread for, given the floats that a row reads.
func newRowTasks(rows, floats int) rowTasks {
	const taskFloats = 32 << 10
	return rowTasks{rows, min(rows, ceilDiv(rows*floats, taskFloats))}
}

func (t rowTasks) span(task int) (first, end int) {
	first, n := share(t.rows, t.tasks, task)
	return first, first + n
}

// function is a compute.Func with its kernel.
type function struct {
	kernel kernel.Map
	p, q   float32
}

func (f function) apply(w *worker, out, a, b []float32) { w.apply(f.kernel, out, a, b, f.p, f.q) }

func (d *Device) function(fn compute.Func) function {
	k := d.kernels
	kernels := [...]kernel.Map{
		compute.Copy: copyFloats, compute.Add: k.Add, compute.Gate: k.Gate, compute.Situ: k.Situ,
		compute.GeluTanh: k.GeluTanh, compute.GeluErf: kernel.GeluErf,
	}
	if !d.require(int(fn.Kind) < len(kernels), "unknown element-wise function") {
		return function{}
	}
	return function{kernels[fn.Kind], fn.GateBeta, fn.UpBeta}
}

func copyFloats(out, a, _ []float32, _, _ float32) { copy(out, a) }

// Map applies fn to each element.
func (d *Device) Map(fn compute.Func, out, a, b compute.Matrix) {
	if fn.Kind != compute.Add && fn.Kind != compute.Gate && fn.Kind != compute.Situ {
		b = a
	}
	j := &d.mapping
	*j = mapJob{newRowTasks(out.Rows, out.Cols), d.function(fn), d.view(out), d.view(a), d.view(b)}
	if d.require(j.a.is(out.Rows, out.Cols) && j.b.is(out.Rows, out.Cols), "Map: the shapes do not match") {
		d.pool.run(j, j.tasks)
	}
}

type mapJob struct {
	rowTasks
	fn        function
	out, a, b view
}

func (j *mapJob) run(w *worker, task int) {
	for r, end := j.span(task); r < end; r++ {
		j.fn.apply(w, j.out.row(r), j.a.row(r), j.b.row(r))
	}
}

// Norm applies an RMS norm to each run of weight.Cols columns.
func (d *Device) Norm(out, x, weight compute.Matrix, eps float32) {
	j := &d.norm
	*j = normJob{newRowTasks(x.Rows, x.Cols), d.view(out), d.view(x), d.view(weight), eps}
	if d.require(j.out.is(x.Rows, x.Cols) && weight.Rows > 0 && weight.Cols > 0 && x.Cols%weight.Cols == 0, "Norm: the shapes do not match") {
		d.pool.run(j, j.tasks)
	}
}

type normJob struct {
	rowTasks
	out, x, weight view
	eps            float32
}

func (j *normJob) run(w *worker, task int) {
	n := j.weight.cols
	for r, end := j.span(task); r < end; r++ {
		for col := 0; col < j.x.cols; col += n {
			x := j.x.row(r)[col:][:n]
			w.apply(w.kernels.Mul, j.out.row(r)[col:][:n], x, j.weight.data, w.inverseRMS(x, j.eps), 0)
		}
	}
}

func (w *worker) inverseRMS(x []float32, eps float32) float32 {
	return fmath.Rsqrt(w.inner(x, x)/float32(len(x)) + eps)
}

// Mix sets each row of out to a softmax-weighted sum of the inputs' rows.
func (d *Device) Mix(out compute.Matrix, inputs []compute.Matrix, norm, proj compute.Matrix, eps float32) {
	j := &d.mix
	*j = mixJob{rowTasks: newRowTasks(out.Rows, out.Cols*len(inputs)), out: d.view(out), inputs: j.inputs[:0], eps: eps}
	normRow, projRow := d.view(norm), d.view(proj)
	ok := len(inputs) > 0 && normRow.is(1, out.Cols) && projRow.is(1, out.Cols)
	for _, in := range inputs {
		j.inputs = append(j.inputs, d.view(in))
		ok = ok && in.Rows == out.Rows && in.Cols == out.Cols
	}
	d.require(ok, "Mix: the shapes do not match")
	if d.require(out.Cols+len(inputs)+2*kernel.MaxLanes <= workerFloats, "Mix: too many columns") {
		j.scorer = d.shared[:out.Cols]
		d.pool.workers[0].apply(d.kernels.Mul, j.scorer, normRow.data, projRow.data, 1, 0)
		d.pool.run(j, j.tasks)
	}
}

type mixJob struct {
	rowTasks
	out    view
	inputs []view
	// scorer is norm · proj.
	scorer []float32
	eps    float32
}

func (j *mixJob) run(w *worker, task int) {
	scratch := w.scratch
	// Summing aside lets out be one of the inputs.
	sum, scores := scratch.take(j.out.cols), scratch.take(len(j.inputs))
	for r, end := j.span(task); r < end; r++ {
		for i, in := range j.inputs {
			scores[i] = w.inner(in.row(r), j.scorer) * w.inverseRMS(in.row(r), j.eps)
		}
		softmax(scores)
		clear(sum)
		for i, in := range j.inputs {
			w.addScaled(sum, in.row(r), scores[i])
		}
		copy(j.out.row(r), sum)
	}
}

func softmax(scores []float32) {
	var peak, sum float32 = -math.MaxFloat32, 0
	for _, s := range scores {
		peak = max(peak, s)
	}
	for i, s := range scores {
		scores[i] = fmath.Exp(s - peak)
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
}

func (w *worker) addScaled(sum, x []float32, factor float32) {
	w.apply(w.kernels.AddScaled, sum, x, x, factor, 0)
}

// Combine sets each row of out to a weighted sum of rows of x.
func (d *Device) Combine(out, x compute.Matrix, index []int32, weights []float32) {
	n := len(index) / max(out.Rows, 1)
	j := &d.combine
	*j = combineJob{newRowTasks(out.Rows, out.Cols*max(n, 1)), d.view(out), d.view(x), index, weights, n}
	d.require(out.Cols == x.Cols && len(index) == n*out.Rows && len(weights) >= len(index), "Combine: the shapes do not match")
	if d.require(within(index, x.Rows), "Combine: a row is out of range") {
		d.pool.run(j, j.tasks)
	}
}

type combineJob struct {
	rowTasks
	out, x  view
	index   []int32
	weights []float32
	terms   int
}

func (j *combineJob) run(w *worker, task int) {
	for r, end := j.span(task); r < end; r++ {
		clear(j.out.row(r))
		for i := r * j.terms; i < (r+1)*j.terms; i++ {
			w.addScaled(j.out.row(r), j.x.row(int(j.index[i])), j.weights[i])
		}
	}
}

// Rotate turns each pair of columns of x in place.
func (d *Device) Rotate(x, turns compute.Matrix) {
	j := &d.rotate
	*j = rotateJob{newRowTasks(x.Rows, x.Cols), d.view(x), d.view(turns)}
	if d.require(turns.Rows == x.Rows && turns.Cols > 0 && turns.Cols%2 == 0 && x.Cols%turns.Cols == 0, "Rotate: the shapes do not match") {
		d.pool.run(j, j.tasks)
	}
}

type rotateJob struct {
	rowTasks
	x, turns view
}

func (j *rotateJob) run(_ *worker, task int) {
	for r, end := j.span(task); r < end; r++ {
		turns := j.turns.row(r)
		for x := j.x.row(r); len(x) >= len(turns); x = x[len(turns):] {
			for i := 1; i < len(turns); i += 2 {
				a, b, cos, sin := x[i-1], x[i], turns[i-1], turns[i]
				x[i-1], x[i] = float32(a*cos)-float32(b*sin), float32(a*sin)+float32(b*cos)
			}
		}
	}
}
