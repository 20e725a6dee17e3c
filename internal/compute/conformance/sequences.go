package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"nightmail/internal/compute"
)

func sequenceScenarios() []scenario {
	return []scenario{
		conv(9, 4, 45, quick), conv(2, 4, 2051, thorough), conv(11, 2, 64, thorough), conv(7, 6, 5, thorough),
		delta(5, 3, 23, quick), delta(7, 2, 128, quick), delta(21, 3, 64, thorough), delta(4, 1, 87, thorough),
		attention{queries: 6, keys: 40, heads: 5, keyCols: 45, valueCols: 35, latent: true, spread: 1}.scenario(quick),
		attention{queries: 19, keys: 19, heads: 1, keyCols: 32, valueCols: 21, spread: 1}.scenario(quick),
		attention{queries: 2, keys: 1100, heads: 3, keyCols: 24, valueCols: 16, latent: true, spread: 1}.scenario(quick),
		attention{queries: 1, keys: 1, heads: 1, keyCols: 1, valueCols: 1, latent: true, spread: 1}.scenario(thorough),
		attention{queries: 3, keys: 67, heads: 96, keyCols: 576, valueCols: 512, latent: true, spread: 1}.scenario(thorough),
		attention{queries: 530, keys: 530, heads: 2, keyCols: 9, valueCols: 6, latent: true, spread: 1}.scenario(thorough),
		attention{queries: 30, keys: 1040, heads: 7, keyCols: 20, valueCols: 12, latent: true, spread: 6}.scenario(thorough),
		attention{queries: 60, keys: 600, heads: 1, keyCols: 128, valueCols: 128, spread: 1}.scenario(thorough),
	}
}

func conv(positions, taps, cols int, quick bool) scenario {
	return scenario{fmt.Sprintf("Conv of [%d, %d] with %d taps", positions, cols, taps), quick, func(r *rig) trial {
		x, weights, history := r.input(positions, cols, 1), r.input(taps, cols, 1), r.input(taps-1, cols, 1)
		run := func(calls []span) []float32 {
			x, history := r.fresh(x), r.fresh(history)
			for _, s := range calls {
				r.Conv(x.part(s), weights.Matrix, history.Matrix)
			}
			return r.read(x, history)
		}
		return trial{rows: positions, run: run, expect: func() []exact {
			inputs, want := slices.Concat(history.values, x.values), make([]exact, positions*cols)
			for i := range want {
				for tap := range taps {
					want[i].addProduct(float64(weights.values[tap*cols+i%cols]), float64(inputs[i+tap*cols]))
				}
				want[i].value *= sigmoid(want[i].value)
			}
			return append(want, exactly(inputs[positions*cols:])()...)
		}}
	}}
}

// recurrence is the inputs of a Delta.
type recurrence struct{ q, k, v, forget, beta, rate, bias, state matrix }

const lowerBound = -5

func delta(positions, heads, size int, quick bool) scenario {
	return scenario{fmt.Sprintf("Delta over %d positions, %d heads of %d", positions, heads, size), quick, func(r *rig) trial {
		// Q and K are small enough for the 1e-6 in their norms to matter.
		wide := func(spread float64) matrix { return r.input(positions, heads*size, spread) }
		rates := r.normal(heads, 0.5)
		for i, v := range rates {
			rates[i] = 0.5 + v*v
		}
		in := recurrence{
			q: wide(1e-3), k: wide(1e-3), v: wide(1), forget: wide(3), beta: r.input(positions, heads, 1),
			rate: r.place(1, heads, 0, rates), bias: r.input(1, heads*size, 1),
			state: r.place(heads*size, size, 0, r.normal(heads*size*size, 0.1)),
		}
		return trial{rows: positions, expect: in.expect, run: func(calls []span) []float32 {
			out, state := r.output(positions, heads*size), r.fresh(in.state)
			for _, s := range calls {
				r.Delta(compute.Delta{
					Out: out.part(s), Q: in.q.part(s), K: in.k.part(s), V: in.v.part(s), Forget: in.forget.part(s),
					Beta: in.beta.part(s), Rate: in.rate.Matrix, Bias: in.bias.Matrix, LowerBound: lowerBound, State: state.Matrix,
				})
			}
			if same(r.read(in.q, in.k, in.v, in.forget), slices.Concat(in.q.values, in.k.values, in.v.values, in.forget.values)) != nil {
				r.fail(errors.New("the inputs were changed"))
			}
			return r.read(out, state)
		}}
	}}
}

func (in recurrence) expect() []exact {
	size, state := in.state.Cols, make([][]float64, in.state.Rows)
	for i := range state {
		state[i] = in.state.row(i)
	}
	var outs []float64
	for position := range in.q.Rows {
		for head := range in.beta.Cols {
			outs = append(outs, in.step(state[head*size:][:size], position, head)...)
		}
	}
	return append(onOneScale(outs), onOneScale(slices.Concat(state...))...)
}

func (in recurrence) step(state [][]float64, position, head int) []float64 {
	size := len(state)
	of := func(m matrix, row int) []float64 { return m.row(row)[head*size:][:size] }
	q, k, v, forget, bias := of(in.q, position), of(in.k, position), of(in.v, position), of(in.forget, position), of(in.bias, 0)
	qNorm, kNorm := math.Sqrt((dot(q, q).value+1e-6)*float64(size)), math.Sqrt(dot(k, k).value+1e-6)
	for i, row := range state {
		q[i], k[i] = q[i]/qNorm, k[i]/kNorm
		decay := math.Exp(lowerBound * sigmoid(float64(in.rate.values[head])*(forget[i]+bias[i])))
		for j := range row {
			row[j] *= decay
		}
	}
	beta, out := sigmoid(in.beta.row(position)[head]), make([]float64, size)
	for j, recalled := range weighted(state, k) {
		for i, row := range state {
			row[j] += k[i] * beta * (v[j] - recalled.value)
			out[j] += q[i] * row[j]
		}
	}
	return out
}

// attention is the shape of an Attend.
type attention struct {
	queries, keys, heads, keyCols, valueCols int
	// latent is causal, with the values in the keys' first columns. Otherwise it is as in the vision tower.
	latent bool
	// spread is that of the scores.
	spread float64
}

func (a attention) scenario(quick bool) scenario {
	return scenario{fmt.Sprintf("Attend %+v", a), quick, func(r *rig) trial {
		q, keys := r.input(a.queries, a.heads*a.keyCols, a.spread), r.input(a.keys, a.keyCols, 1)
		values, scale := keys, float32(1/math.Sqrt(float64(a.keyCols)))
		if !a.latent {
			values = r.input(a.keys, a.valueCols, 1)
		}
		run := r.eachCall(a.queries, a.heads*a.valueCols, func(out compute.Matrix, s span) {
			seen := a.seen(s.first + s.n - 1)
			r.Attend(compute.Attend{
				Out: out, Q: q.part(s), Keys: keys.RowRange(0, seen), Values: values.RowRange(0, seen).ColRange(0, a.valueCols),
				Heads: a.heads, Scale: scale, Causal: a.latent,
			})
		})
		return trial{rows: a.queries, run: run, expect: func() []exact { return a.expect(q, keys, values, float64(scale)) }}
	}}
}

// seen returns the number of keys that a query sees.
func (a attention) seen(query int) int {
	if a.latent {
		return a.keys - a.queries + query + 1
	}
	return a.keys
}

func (a attention) expect(q, keys, values matrix, scale float64) []exact {
	keyRows, valueRows := make([][]float64, a.keys), make([][]float64, a.keys)
	for i := range keyRows {
		keyRows[i], valueRows[i] = keys.row(i), values.row(i)[:a.valueCols]
	}
	var want []float64
	for query := range a.queries {
		row, scores := q.row(query), make([]float64, a.seen(query))
		for head := range a.heads {
			for i := range scores {
				scores[i] = scale * dot(keyRows[i], row[head*a.keyCols:]).value
			}
			softmax(scores)
			for _, sum := range weighted(valueRows, scores) {
				want = append(want, sum.value)
			}
		}
	}
	return onOneScale(want)
}
