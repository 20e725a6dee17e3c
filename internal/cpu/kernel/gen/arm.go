package main

import (
	"fmt"
	"strconv"
	"strings"
)

// arm is NEON. The Go assembler lacks most of its arithmetic, so every vector instruction is a WORD, with its
// text in GNU syntax as a comment. A test assembles the comments and compares.
type arm struct{ u *unit }

// Two registers are kept for addresses that an instruction cannot express, and for the table of constants.
const (
	armScratch   reg = 24
	armConstants reg = 25
)

func newNEON() machine {
	// A register's number is its index. R18 belongs to the platform, so kernels stop short of it.
	registers := make([]string, 18)
	for i := range registers {
		registers[i] = fmt.Sprint("R", i)
	}
	return &arm{&unit{shape: shape{
		name: "neon", arch: "arm64", lanes: 4, size: 16, dotRows: 6, planeRows: 8, outerRows: 8, working: 6,
		vectors: 32, registers: registers,
	}}}
}

func (a *arm) output() *unit { return a.u }

func (a *arm) word(code uint32, format string, args ...any) {
	a.u.emit("WORD $0x%08x // %s", code, fmt.Sprintf(format, args...))
}

// three emits an instruction on three vectors. In text, each % stands for one of them.
func (a *arm) three(code uint32, text string, d, n, m vec) {
	a.word(code|uint32(m<<16|n<<5|d), strings.ReplaceAll(text, "%", "v%d"), d, n, m)
}

func (a *arm) two(code uint32, text string, d, n vec) {
	a.word(code|uint32(n<<5|d), strings.ReplaceAll(text, "%", "v%d"), d, n)
}

// plain returns m as a register plus an offset, adding it up in the scratch register if need be.
func (a *arm) plain(m mem) mem {
	switch {
	case m.name != "":
		a.u.emit("MOVD $%s, R%d", a.u.operandText(m), armScratch)
	case m.index != 0:
		a.u.emit("ADD R%d, R%d, R%d", m.index, m.base, armScratch)
	default:
		return m
	}
	return at(armScratch, m.offset)
}

// transfer emits a load or store of size bytes, whose encoding with a scaled offset is code.
func (a *arm) transfer(code uint32, text string, size, target int, m mem) {
	if m.index != 0 && m.offset == 0 {
		const scaledOffset, registerOffset = 1 << 24, 0x00206800
		a.word(code&^scaledOffset|registerOffset|uint32(int(m.index<<16|m.base<<5)|target), "%s, [x%d, x%d]", text, m.base, m.index)
		return
	}
	m = a.plain(m)
	if m.offset%size != 0 || m.offset < 0 || m.offset/size >= 1<<12 {
		panic("offset out of range")
	}
	a.word(code|uint32(m.offset/size<<10|int(m.base<<5)|target), "%s, [x%d, #%d]", text, m.base, m.offset)
}

func (a *arm) load(dst vec, src mem) {
	a.transfer(0x3dc00000, fmt.Sprintf("ldr q%d", dst), 16, int(dst), src)
}

func (a *arm) store(dst mem, src vec) {
	a.transfer(0x3d800000, fmt.Sprintf("str q%d", src), 16, int(src), dst)
}

func (a *arm) loadFactor(dst vec, src mem) {
	a.transfer(0xbd400000, fmt.Sprintf("ldr s%d", dst), 4, int(dst), src)
}

func (a *arm) broadcast(dst vec, src mem) {
	a.loadFactor(dst, src)
	a.two(0x4e040400, "dup %.4s, %.s[0]", dst, dst)
}

func (a *arm) loadBF16(dst vec, src mem) {
	a.transfer(0xfd400000, fmt.Sprintf("ldr d%d", dst), 8, int(dst), src)
	a.two(0x2e613800, "shll %.4s, %.4h, #16", dst, dst)
}

func (a *arm) constant(words ...uint32) mem {
	if load := fmt.Sprintf("\tMOVD $constants<>(SB), R%d\n", armConstants); !strings.HasPrefix(a.u.body.String(), load) {
		rest := a.u.body.String()
		a.u.body.Reset()
		a.u.body.WriteString(load + rest)
	}
	return at(armConstants, a.u.constantOffset(words))
}

// with calls use with b in a register.
func (a *arm) with(b operand, use func(vec)) {
	if v, ok := b.(vec); ok {
		use(v)
		return
	}
	t := a.u.vecs.take()
	a.load(t, b.(mem))
	use(t)
	a.u.vecs.release(t)
}

func (a *arm) zero(dst vec) { a.word(0x6f00e400|uint32(dst), "movi v%d.2d, #0", dst) }

func (a *arm) do(o op, dst, x vec, b operand) {
	form := [...]struct {
		code        uint32
		name, lanes string
	}{
		add: {0x4e20d400, "fadd", "4s"}, sub: {0x4ea0d400, "fsub", "4s"}, mul: {0x6e20dc00, "fmul", "4s"},
		div: {0x6e20fc00, "fdiv", "4s"}, greater: {0x4e20f400, "fmax", "4s"}, lesser: {0x4ea0f400, "fmin", "4s"},
		and: {0x4e201c00, "and", "16b"}, addBytes: {0x4e208400, "add", "16b"},
		zipLow: {0x4e003800, "zip1", "16b"}, zipHigh: {0x4e007800, "zip2", "16b"},
	}[o]
	text := form.name + strings.ReplaceAll(" %.T, %.T, %.T", "T", form.lanes)
	a.with(b, func(y vec) { a.three(form.code, text, dst, x, y) })
}

func (a *arm) fma(sum, x vec, b operand) {
	a.with(b, func(y vec) { a.three(0x4e20cc00, "fmla %.4s, %.4s, %.4s", sum, x, y) })
}

func (a *arm) fmaFactor(sum, x, factor vec) {
	a.three(0x4f801000, "fmla %.4s, %.4s, %.s[0]", sum, x, factor)
}

func (a *arm) shiftLeft(dst, x vec, bits int) {
	a.two(0x4f005400|uint32(32+bits)<<16, "shl %.4s, %.4s, #"+strconv.Itoa(bits), dst, x)
}

// rotateLeft needs dst to differ from x.
func (a *arm) rotateLeft(dst, x vec, bits int) {
	a.shiftLeft(dst, x, bits)
	a.two(0x6f004400|uint32(32+bits)<<16, "sri %.4s, %.4s, #"+strconv.Itoa(32-bits), dst, x)
}

func (a *arm) addPairs(dst, x, y vec) { a.three(0x6e20d400, "faddp %.4s, %.4s, %.4s", dst, x, y) }

func (a *arm) lookUp(dst, table, index vec) {
	a.three(0x4e000000, "tbl %.16b, {%.16b}, %.16b", dst, table, index)
}

func (a *arm) mergeSums(x, y vec) { a.addPairs(x, x, y) }

func (a *arm) addSums(dst mem, first, second vec) {
	a.addPairs(first, first, second)
	a.do(add, first, first, dst)
	a.store(dst, first)
}

func (a *arm) storeSum(dst mem, v vec) {
	a.addPairs(v, v, v)
	a.addPairs(v, v, v)
	a.u.emit("FMOVS F%d, %s", v, a.u.operandText(dst))
}

func (a *arm) spreadBases(dst, src mem) {
	v := a.u.vecs.takeN(2)
	a.loadFactor(v[0], src)
	for plane := range 2 {
		a.with(a.constant(basePattern(plane)...), func(pattern vec) { a.lookUp(v[1], v[0], pattern) })
		for i := 0; i < planeBytes; i += a.u.size {
			a.store(at(dst.base, dst.offset+plane*planeBytes+i), v[1])
		}
	}
	a.u.vecs.release(v...)
}

func (a *arm) mxfp4Constants() [][]uint32 { return [][]uint32{{0x0f0f0f0f}} }

func (a *arm) decodeMXFP4(src mem, table, entry reg, constants []operand, use func(vec)) {
	v := a.u.vecs.takeN(4)
	nibbles, lows, highs := v[:2], v[2], v[3]
	a.load(nibbles[1], src)
	a.do(and, nibbles[0], nibbles[1], constants[0])
	a.two(0x6f0c0400, "ushr %.16b, %.16b, #4", nibbles[1], nibbles[1])
	a.load(lows, mem{base: table, index: entry})
	a.load(highs, mem{base: table, index: entry, offset: 16})
	// Looking everything up first frees the tables' registers.
	low := a.u.vecs.take()
	a.lookUp(low, lows, nibbles[0])
	a.lookUp(nibbles[0], highs, nibbles[0])
	a.lookUp(lows, lows, nibbles[1])
	a.lookUp(nibbles[1], highs, nibbles[1])
	a.u.vecs.release(highs)
	for _, bytes := range [][2]vec{{low, nibbles[0]}, {lows, nibbles[1]}} {
		first := a.u.vecs.take()
		a.do(zipLow, first, bytes[0], bytes[1])
		a.do(zipHigh, bytes[0], bytes[0], bytes[1])
		a.u.vecs.release(bytes[1])
		use(first)
		use(bytes[0])
	}
}

// scalar returns an address for the Go assembler's own loads and stores.
func (a *arm) scalar(m mem) string {
	if m.name != "" {
		return a.u.operandText(m)
	}
	if m.index != 0 && m.offset == 0 {
		return fmt.Sprintf("(R%d)(R%d)", m.base, m.index)
	}
	m = a.plain(m)
	return fmt.Sprintf("%d(R%d)", m.offset, m.base)
}

func (a *arm) loadInt(dst reg, src mem)   { a.u.emit("MOVD %s, R%d", a.scalar(src), dst) }
func (a *arm) storeInt(dst mem, src reg)  { a.u.emit("MOVD R%d, %s", src, a.scalar(dst)) }
func (a *arm) storeByte(dst mem, src reg) { a.u.emit("MOVB R%d, %s", src, a.scalar(dst)) }
func (a *arm) setInt(dst reg, value int)  { a.u.emit("MOVD $%d, R%d", value, dst) }
func (a *arm) jump(label string)          { a.u.emit("B %s", label) }
func (a *arm) ret()                       { a.u.emit("RET") }

func (a *arm) loadUnsigned(dst reg, src mem, size int) {
	a.u.emit("%s %s, R%d", map[int]string{1: "MOVBU", 2: "MOVHU", 4: "MOVWU"}[size], a.scalar(src), dst)
}

func (a *arm) address(dst reg, src mem) {
	if src.index != 0 && src.offset == 0 {
		a.u.emit("ADD R%d, R%d, R%d", src.index, src.base, dst)
		return
	}
	a.u.emit("MOVD $%s, R%d", a.scalar(src), dst)
}

// value returns an int, a reg or a mem as an operand of arithmetic.
func (a *arm) value(src any) string {
	switch src := src.(type) {
	case int:
		return fmt.Sprint("$", src)
	case mem:
		a.loadInt(armScratch, src)
		return a.value(armScratch)
	default:
		return fmt.Sprintf("R%d", src)
	}
}

func (a *arm) addInt(dst reg, src any) { a.u.emit("ADD %s, R%d", a.value(src), dst) }

func (a *arm) subInt(dst, src reg) { a.u.emit("SUB R%d, R%d", src, dst) }

func (a *arm) shiftInt(dst reg, bits int) {
	if bits < 0 {
		a.u.emit("LSR $%d, R%d", -bits, dst)
	} else {
		a.u.emit("LSL $%d, R%d", bits, dst)
	}
}

func (a *arm) prefetch(src mem, level int) {
	a.transfer(0xf9800000, fmt.Sprintf("prfm pldl%dkeep", level), 8, 2*(level-1), src)
}

func (a *arm) jumpIf(x reg, condition string, y any, label string) {
	a.u.emit("CMP %s, R%d", a.value(y), x)
	a.u.emit("B%s %s", condition, label)
}

func (a *arm) countDown(counter reg, step int, label string) {
	a.u.emit("SUBS $%d, R%d", step, counter)
	a.u.emit("BGT %s", label)
}
