package main

func (g *generator) recurrence() {
	g.set("DeltaWide", g.kernel("DeltaWide", "d *Delta", "", func() { g.delta(deltaVectors) }))
	g.set("DeltaNarrow", g.kernel("DeltaNarrow", "d *Delta", "", func() { g.delta(1) }))
}

// delta reads the state twice and writes it once: the first pass has the decay folded into k.
func (g *generator) delta(vectors int) {
	args := g.arg(g.param("d"))
	field := func(name string) mem { return mem{base: args, name: "Delta_" + name} }
	state, rows, channel, stride := g.regs.take(), g.regs.take(), g.regs.take(), g.arg(field("Stride"))
	// eachRow gives body each vector of the state, with its row's value in each of the named fields.
	eachRow := func(names []string, body func(j int, s mem, factors []vec)) {
		var sources []reg
		for _, name := range names {
			sources = append(sources, g.arg(field(name)))
		}
		factors := g.vecs.takeN(len(names))
		g.loadInt(state, field("State"))
		g.loadInt(rows, field("Rows"))
		g.setInt(channel, 0)
		g.loop(rows, 1, func() {
			for i, source := range sources {
				g.broadcast(factors[i], mem{base: source, index: channel})
			}
			for j := range vectors {
				body(j, at(state, j*g.size), factors)
			}
			g.addInt(state, stride)
			g.addInt(channel, 4)
		})
		g.vecs.release(factors...)
		g.regs.release(sources...)
	}

	changes, t := g.zeros(vectors), g.vecs.take()
	eachRow([]string{"DecayedK"}, func(j int, s mem, f []vec) { g.fma(changes[j], f[0], s) })
	values, beta := g.arg(field("V")), g.filled(field("Beta"))
	for j, change := range changes {
		g.load(t, at(values, j*g.size))
		g.do(sub, change, t, change)
		g.do(mul, change, change, beta)
	}

	outs := g.zeros(vectors)
	eachRow([]string{"Decay", "K", "Q"}, func(j int, s mem, f []vec) {
		g.do(mul, t, f[0], s)
		g.fma(t, f[1], changes[j])
		g.store(s, t)
		g.fma(outs[j], f[2], t)
	})
	g.loadInt(values, field("Out"))
	for j, out := range outs {
		g.store(at(values, j*g.size), out)
	}
}
