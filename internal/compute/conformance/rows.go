package conformance

import (
	"fmt"
	"math"

	"nightmail/internal/compute"
)

func rowScenarios() []scenario {
	all := []scenario{
		norm(5, 3, 37, quick), norm(12, 1, 7168, thorough), norm(2, 5, 1, thorough),
		mix(4, 3, 167, quick), mix(3, 1, 64, thorough), mix(5, 9, 7168, thorough),
		combine(5, 4, 99, quick), combine(3, 16, 3584, thorough),
		rotate(6, 3, 22, quick), rotate(70, 4, 128, thorough),
	}
	for _, f := range []struct {
		name string
		fn   compute.Func
	}{
		{"Copy", compute.Func{Kind: compute.Copy}}, {"Add", compute.Func{Kind: compute.Add}},
		{"Gate", compute.Func{Kind: compute.Gate}}, {"Situ", situ()},
		{"GeluTanh", compute.Func{Kind: compute.GeluTanh}}, {"GeluErf", compute.Func{Kind: compute.GeluErf}},
	} {
		all = append(all, mapping(f.name, f.fn, 7, 53, 3, quick),
			mapping(f.name, f.fn, 40, 1027, 1e-4, thorough), mapping(f.name, f.fn, 3, 256, 300, thorough))
	}
	return all
}

func situ() compute.Func { return compute.Func{Kind: compute.Situ, GateBeta: 4, UpBeta: 25} }

func apply(fn compute.Func, a, b float64) float64 {
	switch fn.Kind {
	case compute.Add:
		return a + b
	case compute.Gate:
		return a * sigmoid(b)
	case compute.Situ:
		gate, up := float64(fn.GateBeta), float64(fn.UpBeta)
		return gate * math.Tanh(a/gate) * sigmoid(a) * up * math.Tanh(b/up)
	case compute.GeluTanh:
		return a / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(a+0.044715*a*a*a)))
	case compute.GeluErf:
		return a / 2 * (1 + math.Erf(a/math.Sqrt2))
	default:
		return a
	}
}

func mapping(name string, fn compute.Func, rows, cols int, spread float64, quick bool) scenario {
	return scenario{fmt.Sprintf("Map %s on [%d, %d] of about %g", name, rows, cols, spread), quick, func(r *rig) trial {
		values := r.normal(rows*cols, spread)
		values[0], values[1] = 0, filler()
		a, b := r.place(rows, cols, 1, values), r.input(rows, cols, spread)
		t := trial{rows: rows, run: r.eachCall(rows, cols, func(out compute.Matrix, s span) { r.Map(fn, out, a.part(s), b.part(s)) })}
		t.expect = func() []exact {
			want := make([]exact, len(values))
			for i, v := range values {
				// A sigmoid's error counts against one, and not against its own tail.
				x, y := float64(v), float64(b.values[i])
				want[i] = exact{apply(fn, x, y), max(math.Abs(apply(fn, x, y)), math.Abs(apply(fn, math.Abs(x), math.Abs(y))))}
			}
			return want
		}
		t.alike = []variant{
			{"over a", r.inPlace(a, func(out compute.Matrix, s span) { r.Map(fn, out, out, b.part(s)) })},
			{"over b", r.inPlace(b, func(out compute.Matrix, s span) { r.Map(fn, out, a.part(s), out) })},
			{"in two bands of columns", r.eachCall(rows, cols, func(out compute.Matrix, s span) {
				for _, c := range []span{{0, 5}, {5, cols - 5}} {
					r.Map(fn, out.ColRange(c.first, c.n), a.part(s).ColRange(c.first, c.n), b.part(s).ColRange(c.first, c.n))
				}
			})},
		}
		return t
	}}
}

// The inputs of norms are small enough for eps to matter.
const (
	eps        = 1e-5
	normSpread = 0.01
)

func normed(x, weight []float64) []float64 {
	out, rms := make([]float64, len(x)), math.Sqrt(dot(x, x).value/float64(len(x))+eps)
	for i, v := range x {
		out[i] = weight[i] * v / rms
	}
	return out
}

func norm(rows, runs, cols int, quick bool) scenario {
	return scenario{fmt.Sprintf("Norm on [%d, %d × %d]", rows, runs, cols), quick, func(r *rig) trial {
		x, weight := r.input(rows, runs*cols, normSpread), r.input(1, cols, 1)
		run := r.eachCall(rows, x.Cols, func(out compute.Matrix, s span) { r.Norm(out, x.part(s), weight.Matrix, eps) })
		over := r.inPlace(x, func(x compute.Matrix, _ span) { r.Norm(x, x, weight.Matrix, eps) })
		return trial{rows: rows, run: run, alike: []variant{{"in place", over}}, expect: func() (want []exact) {
			for i := range rows * runs {
				for _, v := range normed(x.row(i / runs)[i%runs*cols:][:cols], weight.row(0)) {
					want = append(want, exact{v, math.Abs(v)})
				}
			}
			return want
		}}
	}}
}

// weighted returns the sum of rows, each times its weight.
func weighted(rows [][]float64, weights []float64) []exact {
	sum := make([]exact, len(rows[0]))
	for i, weight := range weights {
		for c, v := range rows[i] {
			sum[c].addProduct(weight, v)
		}
	}
	return sum
}

func mix(rows, count, cols int, quick bool) scenario {
	return scenario{fmt.Sprintf("Mix of %d inputs [%d, %d]", count, rows, cols), quick, func(r *rig) trial {
		inputs := make([]matrix, count)
		for i := range inputs {
			inputs[i] = r.input(rows, cols, normSpread*float64(1+i))
		}
		weight, proj := r.input(1, cols, 1), r.input(1, cols, 1/math.Sqrt(float64(cols)))
		run := r.eachCall(rows, cols, func(out compute.Matrix, s span) {
			parts := make([]compute.Matrix, count)
			for i, in := range inputs {
				parts[i] = in.part(s)
			}
			r.Mix(out, parts, weight.Matrix, proj.Matrix, eps)
		})
		return trial{rows: rows, run: run, expect: func() (want []exact) {
			for row := range rows {
				vectors, scores := make([][]float64, count), make([]float64, count)
				for i, in := range inputs {
					vectors[i] = in.row(row)
					scores[i] = dot(normed(vectors[i], weight.row(0)), proj.row(0)).value
				}
				softmax(scores)
				want = append(want, weighted(vectors, scores)...)
			}
			return want
		}}
	}}
}

func combine(rows, terms, cols int, quick bool) scenario {
	return scenario{fmt.Sprintf("Combine of %d terms into [%d, %d]", terms, rows, cols), quick, func(r *rig) trial {
		x, weights, index := r.input(rows*terms, cols, 1), r.input(rows, terms, 1), make([]int32, rows*terms)
		for i := range index {
			index[i] = r.random.Int32N(int32(x.Rows))
		}
		run := r.eachCall(rows, cols, func(out compute.Matrix, s span) {
			r.Combine(out, x.Matrix, index[s.first*terms:][:s.n*terms], weights.values[s.first*terms:][:s.n*terms])
		})
		return trial{rows: rows, run: run, expect: func() (want []exact) {
			for row := range rows {
				var vectors [][]float64
				for _, i := range index[row*terms:][:terms] {
					vectors = append(vectors, x.row(int(i)))
				}
				want = append(want, weighted(vectors, weights.row(row))...)
			}
			return want
		}}
	}}
}

func rotate(rows, repeats, cols int, quick bool) scenario {
	return scenario{fmt.Sprintf("Rotate on [%d, %d × %d]", rows, repeats, cols), quick, func(r *rig) trial {
		x, turns := r.input(rows, repeats*cols, 1), r.input(rows, cols, 1)
		run := r.inPlace(x, func(x compute.Matrix, s span) { r.Rotate(x, turns.part(s)) })
		return trial{rows: rows, run: run, expect: func() (want []exact) {
			for row := range rows {
				values, turn := x.row(row), turns.row(row)
				for c := 0; c < len(values); c += 2 {
					cos, sin := turn[c%cols], turn[c%cols+1]
					want = append(want, times([][]float64{{cos, -sin}, {sin, cos}}, values[c:])...)
				}
			}
			return want
		}}
	}}
}
