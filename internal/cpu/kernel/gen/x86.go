package main

import "fmt"

// x86 is AVX2 or AVX-512.
type x86 struct {
	u    *unit
	wide bool
}

func x86Registers() []string {
	return []string{"", "AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15"}
}

func newAVX2() machine {
	return &x86{u: &unit{shape: shape{
		name: "avx2", arch: "amd64", lanes: 8, size: 32, dotRows: 3, planeRows: 4, outerRows: 4, working: 4,
		memoryOperands: true, vectors: 16, registers: x86Registers(),
	}}}
}

func newAVX512() machine {
	return &x86{wide: true, u: &unit{shape: shape{
		name: "avx512", arch: "amd64", lanes: 16, size: 64, dotRows: 6, planeRows: 8, outerRows: 8, working: 6,
		floatTable: true, memoryOperands: true, vectors: 32, registers: x86Registers(),
	}}}
}

func (x *x86) output() *unit { return x.u }

// xmm and ymm name the low 128 or 256 bits of a vector.
type (
	xmm vec
	ymm vec
)

// ins emits an instruction, with its operands in the Go assembler's order: the destination last.
func (x *x86) ins(name string, operands ...any) {
	separator := " "
	for _, o := range operands {
		name += separator + x.text(o)
		separator = ", "
	}
	x.u.emit("%s", name)
}

func (x *x86) text(o any) string {
	switch o := o.(type) {
	case vec:
		return fmt.Sprint(x.pick("Y", "Z"), int(o))
	case xmm:
		return fmt.Sprint("X", int(o))
	case ymm:
		return fmt.Sprint("Y", int(o))
	case reg:
		return x.u.registers[o]
	case mem:
		return x.u.operandText(o)
	case int:
		return fmt.Sprint("$", o)
	default:
		return o.(string)
	}
}

func (x *x86) pick(avx2, avx512 string) string {
	if x.wide {
		return avx512
	}
	return avx2
}

func (x *x86) load(dst vec, src mem)          { x.ins("VMOVUPS", src, dst) }
func (x *x86) store(dst mem, src vec)         { x.ins("VMOVUPS", src, dst) }
func (x *x86) broadcast(dst vec, src mem)     { x.ins("VBROADCASTSS", src, dst) }
func (x *x86) zero(dst vec)                   { x.ins("VXORPS", xmm(dst), xmm(dst), xmm(dst)) }
func (x *x86) fma(sum, a vec, b operand)      { x.ins("VFMADD231PS", b, a, sum) }
func (x *x86) loadFactor(dst vec, src mem)    { x.broadcast(dst, src) }
func (x *x86) fmaFactor(sum, a, factor vec)   { x.fma(sum, a, factor) }
func (x *x86) shiftLeft(dst, a vec, bits int) { x.ins("VPSLLD", bits, a, dst) }

func (x *x86) constant(words ...uint32) mem {
	return mem{name: fmt.Sprintf("constants<>+%d(SB)", x.u.constantOffset(words))}
}

func (x *x86) do(o op, dst, a vec, b operand) {
	names := [...]string{
		add: "VADDPS", sub: "VSUBPS", mul: "VMULPS", div: "VDIVPS", greater: "VMAXPS", lesser: "VMINPS",
		and: x.pick("VPAND", "VPANDD"), addBytes: "VPADDB", zipLow: "VPUNPCKLBW", zipHigh: "VPUNPCKHBW",
	}
	x.ins(names[o], b, a, dst)
}

func (x *x86) rotateLeft(dst, a vec, bits int) {
	if x.wide {
		x.ins("VPROLD", bits, a, dst)
		return
	}
	t := x.u.vecs.take()
	x.ins("VPSRLD", 32-bits, a, t)
	x.ins("VPSLLD", bits, a, dst)
	x.ins("VPOR", t, dst, dst)
	x.u.vecs.release(t)
}

func (x *x86) loadBF16(dst vec, src mem) {
	x.ins("VPMOVZXWD", src, dst)
	x.shiftLeft(dst, dst, 16)
}

// fold sets a to the sum of the two ways to interleave a and b, by floats ("PS") or by pairs of them ("PD").
func (x *x86) fold(unit string, a, b vec) {
	t := x.u.vecs.take()
	x.ins("VUNPCKL"+unit, b, a, t)
	x.ins("VUNPCKH"+unit, b, a, a)
	x.ins("VADDPS", t, a, a)
	x.u.vecs.release(t)
}

func (x *x86) mergeSums(a, b vec) { x.fold("PS", a, b) }

func (x *x86) addSums(dst mem, first, second vec) {
	x.fold("PD", first, second)
	x.foldTo128(first, second)
	x.ins("VADDPS", dst, xmm(first), xmm(first))
	x.ins("VMOVUPS", xmm(first), dst)
}

func (x *x86) foldTo128(v, t vec) {
	if x.wide {
		x.ins("VEXTRACTF64X4", 1, v, ymm(t))
		x.ins("VADDPS", ymm(t), ymm(v), ymm(v))
	}
	x.ins(x.pick("VEXTRACTF128", "VEXTRACTF32X4"), 1, ymm(v), xmm(t))
	x.ins("VADDPS", xmm(t), xmm(v), xmm(v))
}

func (x *x86) storeSum(dst mem, v vec) {
	t := x.u.vecs.take()
	x.foldTo128(v, t)
	x.ins("VHADDPS", xmm(v), xmm(v), xmm(v))
	x.ins("VHADDPS", xmm(v), xmm(v), xmm(v))
	x.ins("VMOVSS", xmm(v), dst)
	x.u.vecs.release(t)
}

func (x *x86) spreadBases(dst, src mem) {
	v := x.u.vecs.takeN(2)
	x.broadcast(v[0], src)
	for plane := range 2 {
		x.ins("VPSHUFB", x.constant(basePattern(plane)...), v[0], v[1])
		for i := 0; i < planeBytes; i += x.u.size {
			x.store(at(dst.base, dst.offset+plane*planeBytes+i), v[1])
		}
	}
	x.u.vecs.release(v...)
}

func (x *x86) mxfp4Constants() [][]uint32 {
	if x.wide {
		return nil
	}
	return [][]uint32{{0, 0, 0, 0, 4, 4, 4, 4}, {0x0f0f0f0f}}
}

func (x *x86) decodeMXFP4(src mem, table, entry reg, constants []operand, use func(vec)) {
	if x.wide {
		// A permutation looks at the low four bits of each lane only.
		v := x.u.vecs.takeN(3)
		even, odd, values := v[0], v[1], v[2]
		x.ins("VPMOVZXBD", src, even)
		x.load(values, mem{base: table, index: entry})
		x.ins("VPSRLD", 4, even, odd)
		x.ins("VPERMPS", values, even, even)
		x.ins("VPERMPS", values, odd, odd)
		x.u.vecs.release(values)
		use(even)
		use(odd)
		return
	}
	v := x.u.vecs.takeN(3)
	nibbles, low, high := v[0], v[1], v[2]
	x.ins("VBROADCASTI128", src, nibbles)
	x.ins("VBROADCASTI128", mem{base: table, index: entry}, low)
	x.ins("VBROADCASTI128", mem{base: table, index: entry, offset: 16}, high)
	x.ins("VPSRLVD", constants[0], nibbles, nibbles)
	x.do(and, nibbles, nibbles, constants[1])
	x.ins("VPSHUFB", nibbles, low, low)
	x.ins("VPSHUFB", nibbles, high, high)
	x.do(zipLow, nibbles, low, high)
	x.do(zipHigh, low, low, high)
	x.u.vecs.release(high)
	use(nibbles)
	use(low)
}

func (x *x86) loadInt(dst reg, src mem)   { x.ins("MOVQ", src, dst) }
func (x *x86) storeInt(dst mem, src reg)  { x.ins("MOVQ", src, dst) }
func (x *x86) storeByte(dst mem, src reg) { x.ins("MOVB", src, dst) }
func (x *x86) address(dst reg, src mem)   { x.ins("LEAQ", src, dst) }
func (x *x86) addInt(dst reg, src any)    { x.ins("ADDQ", src, dst) }
func (x *x86) subInt(dst, src reg)        { x.ins("SUBQ", src, dst) }
func (x *x86) setInt(dst reg, value int)  { x.ins("MOVQ", value, dst) }
func (x *x86) jump(label string)          { x.ins("JMP", label) }

func (x *x86) shiftInt(dst reg, bits int) {
	if bits < 0 {
		x.ins("SHRQ", -bits, dst)
	} else {
		x.ins("SHLQ", bits, dst)
	}
}

func (x *x86) loadUnsigned(dst reg, src mem, size int) {
	x.ins(map[int]string{1: "MOVBLZX", 2: "MOVWLZX", 4: "MOVL"}[size], src, dst)
}

func (x *x86) prefetch(src mem, level int) { x.ins(fmt.Sprint("PREFETCHT", level-1), src) }

func (x *x86) jumpIf(a reg, condition string, b any, label string) {
	x.ins("CMPQ", a, b)
	x.ins("J"+condition, label)
}

func (x *x86) countDown(counter reg, step int, label string) {
	x.ins("SUBQ", step, counter)
	x.ins("JGT", label)
}

func (x *x86) ret() {
	x.ins("VZEROUPPER")
	x.ins("RET")
}
