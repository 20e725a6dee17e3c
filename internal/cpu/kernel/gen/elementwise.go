package main

import "math"

// The functions in this file take over the vectors that they are given, and return a new one.

func (g *generator) float(f float32) mem { return g.constant(math.Float32bits(f)) }

// with returns v after applying an operation to it.
func (g *generator) with(v vec, o op, b operand) vec {
	g.do(o, v, v, b)
	return v
}

// join returns a after applying an operation to it and b.
func (g *generator) join(a vec, o op, b vec) vec {
	g.vecs.release(b)
	return g.with(a, o, b)
}

// splitExp returns a power of two and a rest such that exp(x) = scale · (1 + rest), to about one part in 10⁷.
// Scale is zero below −87.7, and x is limited to highest.
func (g *generator) splitExp(x vec, highest float32) (scale, rest vec) {
	// Adding rounder leaves x/ln 2, rounded and with the exponent's bias, in the low bits.
	const rounder, ln2High = 3<<22 + 127, 0.693359375
	t := g.loaded(g.float(-88))
	g.do(greater, x, t, x)
	g.load(t, g.float(highest))
	g.do(lesser, x, t, x)
	scale = g.loaded(g.float(rounder))
	g.fma(scale, x, g.float(math.Log2E))
	g.do(sub, t, scale, g.float(rounder))
	g.shiftLeft(scale, scale, 23)
	g.fma(x, t, g.float(-ln2High))
	g.fma(x, t, g.float(ln2High-math.Ln2))
	g.load(t, g.float(1./5040))
	for _, c := range []float32{1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1} {
		next := g.loaded(g.float(c))
		g.fma(next, t, x)
		g.vecs.release(t)
		t = next
	}
	return scale, g.join(t, mul, x)
}

func (g *generator) exp(x vec) vec {
	scale, rest := g.splitExp(x, 88)
	g.fma(scale, scale, rest)
	g.vecs.release(rest)
	return scale
}

// timesSigmoid returns a · sigmoid(factor · x), and leaves x alone.
func (g *generator) timesSigmoid(a, x vec, factor float32) vec {
	e := g.vecs.take()
	g.do(mul, e, x, g.float(-factor))
	return g.join(a, div, g.with(g.exp(e), add, g.float(1)))
}

// softCap returns beta · tanh(x / beta), and leaves x alone. Going by exp(2x) − 1 keeps small values precise.
func (g *generator) softCap(x, beta vec) vec {
	t := g.vecs.take()
	g.do(add, t, x, x)
	scale, rest := g.splitExp(g.with(t, div, beta), 40)
	expm1 := g.vecs.take()
	g.do(sub, expm1, scale, g.float(1))
	g.fma(expm1, scale, rest)
	g.vecs.release(rest)
	g.do(add, scale, expm1, g.float(2))
	return g.with(g.join(expm1, div, scale), mul, beta)
}

// mapArgs is the arguments of a kernel.Map at one vector.
type mapArgs struct {
	out, a, b mem
	p, q      vec
}

func (g *generator) mapKernel(name string, body func(mapArgs) vec) {
	g.set(name, g.kernel(name, "out []float32, a []float32, b []float32, p float32, q float32", "", func() {
		offset, n := g.regs.take(), g.arg(g.param("out_len"))
		slice := func(name string) mem { return mem{base: g.arg(g.param(name + "_base")), index: offset} }
		m := mapArgs{slice("out"), slice("a"), slice("b"), g.filled(g.param("p")), g.filled(g.param("q"))}
		g.setInt(offset, 0)
		g.loop(n, g.lanes, func() {
			g.store(m.out, body(m))
			g.addInt(offset, g.size)
		})
	}))
}

func (g *generator) elementWise() {
	accumulate := func(m mapArgs, factor operand) vec {
		sum := g.loaded(m.out)
		g.fma(sum, g.loaded(m.a), factor)
		return sum
	}
	g.mapKernel("Add", func(m mapArgs) vec { return g.with(g.loaded(m.a), add, m.b) })
	g.mapKernel("Mul", func(m mapArgs) vec { return g.with(g.with(g.loaded(m.a), mul, m.p), mul, m.b) })
	g.mapKernel("Scale", func(m mapArgs) vec { return g.with(g.loaded(m.a), mul, m.p) })
	g.mapKernel("AddProduct", func(m mapArgs) vec { return accumulate(m, m.b) })
	g.mapKernel("AddScaled", func(m mapArgs) vec { return accumulate(m, m.p) })
	g.mapKernel("Gate", func(m mapArgs) vec { return g.timesSigmoid(g.loaded(m.a), g.loaded(m.b), 1) })
	g.mapKernel("Decay", func(m mapArgs) vec {
		x := g.with(g.with(g.loaded(m.a), add, m.b), mul, m.p)
		return g.exp(g.with(g.timesSigmoid(g.loaded(g.float(1)), x, 1), mul, m.q))
	})
	g.mapKernel("Situ", func(m mapArgs) vec {
		a, b := g.loaded(m.a), g.loaded(m.b)
		return g.join(g.timesSigmoid(g.softCap(a, m.p), a, 1), mul, g.softCap(b, m.q))
	})
	g.mapKernel("GeluTanh", func(m mapArgs) vec {
		// (1 + tanh(u)) / 2 is sigmoid(2u).
		a, u := g.loaded(m.a), g.loaded(g.float(1))
		g.fma(u, g.with(g.loaded(m.a), mul, a), g.float(0.044715))
		return g.timesSigmoid(a, g.with(u, mul, a), 2*math.Sqrt2/math.SqrtPi)
	})
	g.set("FromBF16", g.kernel("FromBF16", "out []float32, src []byte", "", g.fromBF16))
	g.set("Inner", g.kernel("Inner", "a []float32, b []float32", "float32", g.inner))
}

func (g *generator) fromBF16() {
	out, src, n, v := g.arg(g.param("out_base")), g.arg(g.param("src_base")), g.arg(g.param("out_len")), g.vecs.take()
	g.loop(n, g.lanes, func() {
		g.prefetch(at(src, 4096), 2)
		g.loadBF16(v, at(src, 0))
		g.store(at(out, 0), v)
		g.addInt(src, g.size/2)
		g.addInt(out, g.size)
	})
}

// inner deals the vectors out to four sums in turn.
func (g *generator) inner() {
	a, b, n := g.arg(g.param("a_base")), g.arg(g.param("b_base")), g.arg(g.param("a_len"))
	sums, v, top, done := g.zeros(4), g.vecs.take(), g.newLabel("loop"), g.newLabel("done")
	g.label(top)
	for i, sum := range sums {
		g.jumpIf(n, "EQ", i*g.lanes, done)
		g.load(v, at(a, i*g.size))
		g.fma(sum, v, at(b, i*g.size))
	}
	g.addInt(a, len(sums)*g.size)
	g.addInt(b, len(sums)*g.size)
	g.countDown(n, len(sums)*g.lanes, top)
	g.label(done)
	g.storeSum(g.param("ret"), g.join(g.join(sums[0], add, sums[1]), add, g.join(sums[2], add, sums[3])))
}
