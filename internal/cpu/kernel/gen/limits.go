package main

func (g *generator) limits() {
	g.set("Read", g.kernel("Read", "data []byte", "", g.read))
	sums := g.dotRows * tileRows
	g.set("Spin", g.kernel("Spin", "n int", "", func() {
		n, all, factors := g.arg(g.param("n")), g.zeros(sums), g.zeros(2)
		g.loop(n, 1, func() {
			for _, sum := range all {
				g.fma(sum, factors[0], factors[1])
			}
		})
	}))
	g.set("SpinFLOPs", 2*sums*g.lanes)
}

// read goes through four quarters side by side, with prefetches: one plain stream keeps too few loads in flight
// to reach the memory's rate.
func (g *generator) read() {
	const streams, ahead = 4, 2048
	n, vs := g.arg(g.param("data_len")), g.vecs.takeN(streams)
	g.shiftInt(n, -2)
	from := []reg{g.arg(g.param("data_base"))}
	for i := 1; i < streams; i++ {
		from = append(from, g.regs.take())
		g.address(from[i], mem{base: from[i-1], index: n})
	}
	g.loop(n, cacheLine, func() {
		for i, r := range from {
			g.prefetch(at(r, ahead), 2)
			for offset := 0; offset < cacheLine; offset += g.size {
				g.load(vs[i], at(r, offset))
			}
			g.addInt(r, cacheLine)
		}
	})
}
