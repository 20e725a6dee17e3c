package conformance

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"

	"nightmail/internal/compute"
)

// rig makes seeded inputs on a device, and frees them.
type rig struct {
	compute.Device
	random *rand.Rand
	owned  []compute.Memory
	err    error
}

// withRig prefers the device's failure to the wrong values that follow from it.
func withRig(dev compute.Device, use func(*rig) error) error {
	r := &rig{Device: dev, random: rand.New(rand.NewPCG(1, 2))}
	err := use(r)
	r.fail(dev.Wait())
	for _, m := range r.owned {
		m.Free()
	}
	return cmp.Or(r.err, err)
}

func (r *rig) fail(err error) { r.err = cmp.Or(r.err, err) }

// matrix is a view with an odd offset and a gap after each row, and the values that it began with.
type matrix struct {
	compute.Matrix
	values []float32
}

// filler surrounds every matrix. It spoils any result that reads it, and shows any write that strays.
func filler() float32 { return float32(math.NaN()) }

const margin = 3

// place puts values on the device, with gap floats between rows.
func (r *rig) place(rows, cols, gap int, values []float32) matrix {
	m := matrix{compute.Matrix{Offset: margin, Rows: rows, Cols: cols, Stride: cols + gap}, values}
	all := make([]float32, 2*margin+rows*m.Stride)
	for i := range all {
		all[i] = filler()
	}
	for i, v := range values {
		all[margin+i/cols*m.Stride+i%cols] = v
	}
	var err error
	if m.Memory, err = r.Alloc(len(all)); err != nil {
		r.fail(err)
		return m
	}
	r.owned = append(r.owned, m.Memory)
	r.Write(compute.NewMatrix(m.Memory, 1, len(all)), all)
	return m
}

func (r *rig) normal(n int, spread float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(spread * r.random.NormFloat64())
	}
	return values
}

// input returns a matrix of Gaussian values.
func (r *rig) input(rows, cols int, spread float64) matrix {
	return r.place(rows, cols, 5, r.normal(rows*cols, spread))
}

// output returns a matrix of filler.
func (r *rig) output(rows, cols int) matrix { return r.place(rows, cols, 7, nil) }

// fresh returns a new matrix with the values that m began with.
func (r *rig) fresh(m matrix) matrix { return r.place(m.Rows, m.Cols, m.Stride-m.Cols, m.values) }

// read returns the values of some matrices end to end, and fails if the filler around them is gone.
func (r *rig) read(matrices ...matrix) (values []float32) {
	for _, m := range matrices {
		all := make([]float32, 2*margin+m.Rows*m.Stride)
		r.fail(r.Read(all, compute.NewMatrix(m.Memory, 1, len(all))))
		for i, v := range all {
			if at := i - margin; at >= 0 && at < m.Rows*m.Stride && at%m.Stride < m.Cols {
				values = append(values, v)
			} else if !math.IsNaN(float64(v)) {
				r.fail(errors.New("memory outside the matrix was written"))
			}
		}
	}
	return values
}

// eachCall returns a trial's run for an operation that writes a new matrix.
func (r *rig) eachCall(rows, cols int, call func(out compute.Matrix, s span)) func([]span) []float32 {
	return func(calls []span) []float32 {
		out := r.output(rows, cols)
		for _, s := range calls {
			call(out.part(s), s)
		}
		return r.read(out)
	}
}

// inPlace returns a trial's run for an operation that overwrites a copy of x.
func (r *rig) inPlace(x matrix, call func(x compute.Matrix, s span)) func([]span) []float32 {
	return func(calls []span) []float32 {
		own := r.fresh(x)
		for _, s := range calls {
			call(own.part(s), s)
		}
		return r.read(own)
	}
}

func (m matrix) part(s span) compute.Matrix { return m.RowRange(s.first, s.n) }

func (m matrix) row(r int) []float64 {
	row := make([]float64, m.Cols)
	for c := range row {
		row[c] = float64(m.values[r*m.Cols+c])
	}
	return row
}

func dot(a, b []float64) (sum exact) {
	for i, v := range a {
		sum.addProduct(v, b[i])
	}
	return sum
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// softmax replaces scores with their weights.
func softmax(scores []float64) {
	peak, sum := math.Inf(-1), 0.0
	for _, s := range scores {
		peak = max(peak, s)
	}
	for i, s := range scores {
		scores[i] = math.Exp(s - peak)
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
}
