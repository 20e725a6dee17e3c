package main

import (
	"fmt"
	"strings"
)

func (g *generator) limits() {
	var reads []string
	for _, r := range []struct{ halvings, level int }{{0, 1}, {0, 2}, {2, 2}} {
		name := fmt.Sprintf("Read%dIntoL%d", 1<<r.halvings, r.level)
		reads = append(reads, g.kernel(name, "data []byte", "", func() { g.read(r.halvings, r.level) }))
	}
	g.set("Reads", "[]func([]byte){"+strings.Join(reads, ", ")+"}")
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

// read halves the data some times, and goes through the parts side by side, prefetching into a level of cache.
func (g *generator) read(halvings, level int) {
	const ahead = 4096
	streams := 1 << halvings
	n, vs := g.arg(g.param("data_len")), g.vecs.takeN(streams)
	g.shiftInt(n, -halvings)
	from := []reg{g.arg(g.param("data_base"))}
	for i := 1; i < streams; i++ {
		from = append(from, g.regs.take())
		g.address(from[i], mem{base: from[i-1], index: n})
	}
	g.loop(n, cacheLine, func() {
		for i, r := range from {
			g.prefetch(at(r, ahead), level)
			for offset := 0; offset < cacheLine; offset += g.size {
				g.load(vs[i], at(r, offset))
			}
			g.addInt(r, cacheLine)
		}
	})
}
