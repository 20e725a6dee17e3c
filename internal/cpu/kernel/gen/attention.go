package main

func (g *generator) attention() {
	g.set("Outer", g.kernel("Outer", "o *Outer", "", func() { g.outer(g.outerRows) }))
	g.set("OuterOne", g.kernel("OuterOne", "o *Outer", "", func() { g.outer(1) }))
	g.set("OuterRows", g.outerRows)
	g.set("Soften", g.kernel("Soften", "scores []float32, stats []float32, n int", "", g.soften))
	g.set("Blend", g.kernel("Blend", "total []float32, part []float32, factors []float32, n int", "", g.blend))
}

// outerRow loads a row of outerVectors vectors.
func (g *generator) outerRow(base reg, row int) []vec {
	vs := make([]vec, outerVectors)
	for j := range vs {
		vs[j] = g.loaded(at(base, (row*outerVectors+j)*g.size))
	}
	return vs
}

func (g *generator) outer(rows int) {
	args := g.arg(g.param("o"))
	field := func(name string) mem { return mem{base: args, name: "Outer_" + name} }
	sums, start := g.zeros(rows*outerVectors), g.newLabel("start")
	c, keep := g.arg(field("C")), g.arg(field("Keep"))
	g.jumpIf(keep, "EQ", 0, start)
	factors := g.outerRow(keep, 0)
	for i, sum := range sums {
		g.do(mul, sum, factors[i%outerVectors], at(c, i*g.size))
	}
	g.vecs.release(factors...)
	g.regs.release(c, keep)

	g.label(start)
	a := []reg{g.arg(field("A"))}
	for i := 1; i < rows; i++ {
		a = append(a, g.arg(field("ARowStride")))
		g.addInt(a[i], a[i-1])
	}
	b, depth, ahead, column := g.arg(field("B")), g.arg(field("Depth")), g.arg(field("Ahead")), g.regs.take()
	g.addInt(ahead, a[0])
	g.setInt(column, 0)
	g.loop(depth, 1, func() {
		g.prefetch(at(ahead, 0), 1)
		row, factor := g.outerRow(b, 0), g.vecs.take()
		for i := range rows {
			g.loadFactor(factor, mem{base: a[i], index: column})
			for j, v := range row {
				g.fmaFactor(sums[i*outerVectors+j], v, factor)
			}
		}
		g.addInt(ahead, field("AheadStep"))
		g.addInt(column, field("AColStride"))
		g.addInt(b, field("BStride"))
	})
	g.loadInt(b, field("C"))
	for i, sum := range sums {
		g.store(at(b, i*g.size), sum)
	}
}

func (g *generator) soften() {
	stats, scores, n := g.arg(g.param("stats_base")), g.regs.take(), g.regs.take()
	stat := func(row, j int) mem { return at(stats, (row*outerVectors+j)*g.size) }
	eachScore := func(body func(j int, score mem)) {
		g.loadInt(scores, g.param("scores_base"))
		g.loadInt(n, g.param("n"))
		g.loop(n, 1, func() {
			for j := range outerVectors {
				body(j, at(scores, j*g.size))
			}
			g.addInt(scores, outerVectors*g.size)
		})
	}
	peaks, sums := g.outerRow(stats, 0), g.zeros(outerVectors)
	// shrunk returns exp(value − peak).
	shrunk := func(j int, value mem) vec {
		v := g.loaded(value)
		g.do(sub, v, v, peaks[j])
		return g.exp(v)
	}
	eachScore(func(j int, score mem) { g.do(greater, peaks[j], peaks[j], score) })
	eachScore(func(j int, score mem) {
		v := shrunk(j, score)
		g.store(score, v)
		g.do(add, sums[j], sums[j], v)
		g.vecs.release(v)
	})
	for j := range outerVectors {
		factor := shrunk(j, stat(0, j))
		g.fma(sums[j], factor, stat(1, j))
		g.store(stat(0, j), peaks[j])
		g.store(stat(1, j), sums[j])
		g.store(stat(2, j), factor)
		g.vecs.release(factor)
	}
}

func (g *generator) blend() {
	total, part, n := g.arg(g.param("total_base")), g.arg(g.param("part_base")), g.arg(g.param("n"))
	factors := g.arg(g.param("factors_base"))
	first, second, v := g.outerRow(factors, 0), g.outerRow(factors, 1), g.vecs.take()
	g.loop(n, 1, func() {
		for j := range outerVectors {
			g.do(mul, v, first[j], at(total, j*g.size))
			g.fma(v, second[j], at(part, j*g.size))
			g.store(at(total, j*g.size), v)
		}
		g.addInt(total, outerVectors*g.size)
		g.addInt(part, outerVectors*g.size)
	})
}
