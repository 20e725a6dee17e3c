package conformance

import (
	"errors"

	"nightmail/internal/compute"
)

func memoryScenarios() []scenario {
	return []scenario{
		{"Write and Read", quick, writeAndRead},
		{"Alloc gives zeros", thorough, zeroed},
		{"Release", thorough, release},
	}
}

func exactly(values []float32) func() []exact {
	return func() []exact {
		all := make([]exact, len(values))
		for i, v := range values {
			all[i].value = float64(v)
		}
		return all
	}
}

func writeAndRead(r *rig) trial {
	const rows, cols = 7, 19
	values := r.normal(rows*cols, 1)
	write := func(out compute.Matrix, s span) {
		// The slice is the caller's again as soon as Write returns.
		own := append([]float32(nil), values[s.first*cols:][:s.n*cols]...)
		r.Write(out, own)
		clear(own)
	}
	strided := func(calls []span) []float32 {
		m, got := r.place(rows, cols, 2, values), make([]float32, rows*cols)
		for _, s := range calls {
			r.fail(r.Read(got[s.first*cols:][:s.n*cols], m.part(s)))
		}
		return got
	}
	return trial{rows, r.eachCall(rows, cols, write), exactly(values), []variant{{"read with a stride", strided}}}
}

func zeroed(r *rig) trial {
	const floats = 1001
	return trial{rows: 1, expect: exactly(make([]float32, floats)), run: func([]span) []float32 {
		got := make([]float32, floats)
		// The second round is likely to get the memory that the first has used.
		for range 2 {
			memory, err := r.Alloc(floats)
			if err != nil {
				r.fail(err)
				break
			}
			r.fail(r.Read(got, compute.NewMatrix(memory, 1, floats)))
			r.Write(compute.NewMatrix(memory, 1, floats), r.normal(floats, 1))
			memory.Free()
		}
		return got
	}}
}

// eraser overwrites weights when it is released, as the next read from a drive would.
type eraser struct {
	bytes    []byte
	releases int
}

func (e *eraser) Release() {
	clear(e.bytes)
	e.releases++
}

func release(r *rig) trial {
	x, w := r.input(3, 96, 1), r.bf16(40, 96)
	t := productTrial(r, x, w)
	t.alike = nil
	t.run = func(calls []span) []float32 {
		out := r.output(x.Rows, w.Rows)
		erasers := make([]eraser, len(calls))
		for i, s := range calls {
			borrowed := r.at(w, 8)
			r.MatMul(x.part(s), []compute.Product{{W: borrowed, Out: out.part(s)}})
			erasers[i].bytes = borrowed.Data
			r.Release(&erasers[i])
		}
		got := r.read(out)
		for _, e := range erasers {
			if e.releases != 1 {
				r.fail(errors.New("the weights were not released exactly once by the end of Read"))
			}
		}
		return got
	}
	return t
}
