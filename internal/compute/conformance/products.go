package conformance

import (
	"fmt"
	"math"

	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
)

func productScenarios() []scenario {
	return []scenario{
		product(compute.BF16, 1, 1, 1, thorough),
		product(compute.BF16, 11, 37, 77, quick),
		product(compute.BF16, 4, 70, 1100, thorough),
		product(compute.BF16, 70, 40, 160, quick),
		product(compute.BF16, 37, 76, 2144, thorough),
		product(compute.BF16, 55, 8, 1056, thorough),
		product(compute.BF16, 301, 132, 64, thorough),
		product(compute.BF16, 6, 104, 7168, thorough),
		product(compute.MXFP4, 1, 3, 32, thorough),
		product(compute.MXFP4, 40, 39, 96, quick),
		product(compute.MXFP4, 50, 38, 2144, thorough),
		{"MatMul with infinite, NaN and huge BF16", thorough, specialBF16},
		{"MatMul with subnormal BF16", thorough, subnormalBF16},
		{"MatMul with every MXFP4 scale", thorough, everyScale},
		{"MatMul with mixed formats", thorough, mixedFormats},
		heads(3, 5, 23, 77, false, quick),
		heads(3, 5, 23, 77, true, quick),
		heads(2, 67, 128, 512, false, thorough),
		heads(2, 67, 70, 600, true, thorough),
		experts([]int{1, 2, 0, 9, 3}, 96, 64, quick),
		experts([]int{35, 1, 7}, 1056, 96, thorough),
		experts([]int{300, 4}, 32, 32, thorough),
	}
}

func product(format compute.Format, rows, outs, cols int, quick bool) scenario {
	name, weights := "BF16", (*rig).bf16
	if format == compute.MXFP4 {
		name, weights = "MXFP4", (*rig).mxfp4
	}
	return scenario{fmt.Sprintf("MatMul [%d, %d] by %s [%d, %d]", rows, cols, name, outs, cols), quick, func(r *rig) trial {
		return productTrial(r, r.input(rows, cols, 1), weights(r, outs, cols))
	}}
}

// multiplier returns a trial's run for panels that lie side by side in the output.
func multiplier(r *rig, x matrix, panels ...compute.Weights) func([]span) []float32 {
	outs := 0
	for _, w := range panels {
		outs += w.Rows
	}
	return r.eachCall(x.Rows, outs, func(out compute.Matrix, s span) {
		products, first := make([]compute.Product, len(panels)), 0
		for i, w := range panels {
			products[i] = compute.Product{W: w, Out: out.ColRange(first, w.Rows)}
			first += w.Rows
		}
		r.MatMul(x.part(s), products)
	})
}

func expectProducts(x matrix, panels ...compute.Weights) func() []exact {
	return func() (want []exact) {
		var weights [][]float64
		for _, w := range panels {
			weights = append(weights, decode(w)...)
		}
		for row := range x.Rows {
			want = append(want, times(weights, x.row(row))...)
		}
		return want
	}
}

func productTrial(r *rig, x matrix, w compute.Weights) trial {
	t := trial{rows: x.Rows, run: multiplier(r, x, r.at(w, 0)), expect: expectProducts(x, w)}
	also := func(name string, panels ...compute.Weights) {
		t.alike = append(t.alike, variant{name, multiplier(r, x, panels...)})
	}
	if cut := w.Rows / 3; cut > 0 {
		also("in unaligned panels", r.at(panel(w, span{0, cut}), 2), r.kept(r.at(panel(w, span{cut, 1}), 0)),
			r.at(panel(w, span{cut + 1, w.Rows - cut - 1}), 8))
	}
	if w.Format == compute.BF16 && packed.Suits(w.Rows, w.Cols) {
		also("packed", r.packed(w))
		if cut := w.Rows / 8 * 4; cut > 0 {
			also("partly packed", r.at(panel(w, span{0, cut}), 8), r.kept(r.packed(panel(w, span{cut, w.Rows - cut}))))
		}
	}
	return t
}

// specialBF16 has exceptions at the ends of rows and of runs, and many in one block.
func specialBF16(r *rig) trial {
	const cols = 2080
	w := r.bf16(16, cols)
	setBF16(w, 0, 0, 0x7f80)
	setBF16(w, 1, cols-1, 0xff80)
	setBF16(w, 2, 1023, 0x7fc1)
	setBF16(w, 7, 1024, 0x7000)
	setBF16(w, 15, cols-1, 0xf000)
	for i := range packed.BandRows * packed.BlockCols {
		setBF16(w, 8+i%4, 1056+i/4, uint16(i%2<<15|i))
	}
	return productTrial(r, r.input(37, cols, 1), w)
}

func subnormalBF16(r *rig) trial {
	w, exponent := r.bf16(8, 64), uint16(0)
	if r.Info().FlushesSubnormals {
		exponent = 1 << 7 // the least that is normal
	}
	for i := range w.Rows * w.Cols {
		setBF16(w, i/w.Cols, i%w.Cols, uint16(r.random.Uint32())&0x807f|exponent)
	}
	return productTrial(r, r.input(3, w.Cols, 0x1p100), w)
}

// everyScale leaves out 253 and 254, at which some values overflow float32.
func everyScale(r *rig) trial {
	w := r.mxfp4(254, 32)
	for i := range w.Scales {
		w.Scales[i] = byte(i)
	}
	w.Scales[253] = 255
	if r.Info().FlushesSubnormals {
		w.Scales[0], w.Scales[1] = 2, 2
	}
	// Each row of x picks one column, so that every product is exact.
	picks := make([]float32, w.Cols*w.Cols)
	for i := range w.Cols {
		picks[i*w.Cols+i] = 1
	}
	return productTrial(r, r.place(w.Cols, w.Cols, 1, picks), w)
}

func mixedFormats(r *rig) trial {
	x, a, b, c := r.input(9, 128, 1), r.bf16(5, 128), r.mxfp4(6, 128), r.bf16(8, 128)
	return trial{rows: x.Rows, run: multiplier(r, x, r.at(a, 0), r.at(b, 1), r.packed(c)), expect: expectProducts(x, a, b, c)}
}

func heads(count, rows, headRows, cols int, transposed, quick bool) scenario {
	const first, spareRows, spareCols = 3, 5, 2
	name := fmt.Sprintf("HeadMul of %d rows by %d heads [%d, %d], transposed %t", rows, count, headRows, cols, transposed)
	return scenario{name, quick, func(r *rig) trial {
		ins, outs := cols, headRows
		if transposed {
			ins, outs = outs, ins
		}
		x, w := r.input(rows, count*(ins+spareCols), 1), r.bf16(count*(headRows+spareRows), cols)
		using := func(w compute.Weights) func([]span) []float32 {
			return r.eachCall(rows, count*(outs+spareCols), func(out compute.Matrix, s span) {
				r.HeadMul(compute.HeadMul{Out: out, X: x.part(s), W: w, Heads: count, First: first, Rows: headRows, Transposed: transposed})
			})
		}
		expect := func() (want []exact) {
			all, matrices := decode(w), make([][][]float64, count)
			for head := range matrices {
				if matrices[head] = all[head*(headRows+spareRows)+first:][:headRows]; transposed {
					matrices[head] = transpose(matrices[head])
				}
			}
			for i := range rows * count {
				want = append(want, times(matrices[i%count], x.row(i / count)[i%count*(ins+spareCols):])...)
				want = append(want, untouched(spareCols)...)
			}
			return want
		}
		return trial{rows, using(r.at(w, 2)), expect, []variant{{"aligned or kept", using(r.kept(r.at(w, 0)))}}}
	}}
}

func untouched(n int) []exact {
	want := make([]exact, n)
	for i := range want {
		want[i].value = math.NaN()
	}
	return want
}

func transpose(m [][]float64) [][]float64 {
	out := make([][]float64, len(m[0]))
	for _, row := range m {
		for col, v := range row {
			out[col] = append(out[col], v)
		}
	}
	return out
}

// experts gives each expert the number of rows in counts. The output's last row belongs to none.
func experts(counts []int, latent, inner int, quick bool) scenario {
	const tokens = 11
	return scenario{fmt.Sprintf("Experts [%d, %d] with %v rows", inner, latent, counts), quick, func(r *rig) trial {
		x := r.input(tokens, latent, 1)
		var stored, placed []compute.Expert
		var sources []int32
		for i, n := range counts {
			e := compute.Expert{Gate: r.mxfp4(inner, latent), Up: r.mxfp4(inner, latent), Down: r.mxfp4(latent, inner), First: len(sources), Rows: n}
			stored = append(stored, e)
			e.Gate, e.Up, e.Down = r.at(e.Gate, 8*i), r.at(e.Up, 8*i), r.at(e.Down, 8*i)
			placed = append(placed, e)
			for range n {
				sources = append(sources, r.random.Int32N(tokens))
			}
		}
		sources = append(sources, 0)
		run := func(calls []span) []float32 {
			out, scratch := r.output(len(sources), latent), r.place(len(sources), 2*inner, 0, nil)
			for _, s := range calls {
				r.Experts(compute.Experts{
					X: x.Matrix, Sources: sources, Out: out.Matrix, Scratch: scratch.Matrix, Set: within(placed, s), Activation: situ(),
				})
			}
			r.read(scratch)
			return r.read(out)
		}
		return trial{rows: len(sources) - 1, run: run, expect: func() (want []exact) {
			for _, e := range stored {
				want = append(want, expectExpert(e, x, sources)...)
			}
			return append(want, untouched(latent)...)
		}}
	}}
}

// within returns the experts that own rows of a span, cut down to those, the last first.
func within(set []compute.Expert, s span) (part []compute.Expert) {
	for _, e := range set {
		first, end := max(e.First, s.first), min(e.First+e.Rows, s.first+s.n)
		if first < end {
			e.First, e.Rows = first, end-first
			part = append([]compute.Expert{e}, part...)
		}
	}
	return part
}

func expectExpert(e compute.Expert, x matrix, sources []int32) (want []exact) {
	gate, up, down := decode(e.Gate), decode(e.Up), decode(e.Down)
	for _, source := range sources[e.First:][:e.Rows] {
		row, hidden := x.row(int(source)), make([]float64, len(gate))
		for i := range hidden {
			hidden[i] = apply(situ(), dot(gate[i], row).value, dot(up[i], row).value)
		}
		want = append(want, times(down, hidden)...)
	}
	return want
}
