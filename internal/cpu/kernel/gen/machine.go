package main

// vec is a vector register and reg a general one. Register zero stands for none.
type (
	vec int
	reg int
)

// operand is a vec or a mem.
type operand any

// mem is an address: base + index + offset, or else a name that the assembler knows, with base as its register
// if there is one.
type mem struct {
	base, index reg
	offset      int
	name        string
}

func at(base reg, offset int) mem { return mem{base: base, offset: offset} }

// op is an operation on two vectors. The last four treat them as bytes.
type op int

const (
	add op = iota
	sub
	mul
	div
	// greater and lesser return NaN if their second operand is NaN.
	greater
	lesser
	and
	addBytes
	// zipLow and zipHigh interleave the low or the high eight bytes of each 128 bits.
	zipLow
	zipHigh
)

// machine emits instructions. Destinations come first.
type machine interface {
	output() *unit
	scalarMachine

	load(dst vec, src mem)
	store(dst mem, src vec)
	broadcast(dst vec, src mem)
	// constant returns the address of a vector that repeats a pattern of words.
	constant(words ...uint32) mem
	zero(dst vec)
	do(o op, dst, a vec, b operand)
	// fma adds a·b to sum, rounding once.
	fma(sum, a vec, b operand)
	// loadFactor and fmaFactor are broadcast and fma, if the machine has no better way to use one float.
	loadFactor(dst vec, src mem)
	fmaFactor(sum, a, factor vec)
	// shiftLeft and rotateLeft work on 32-bit lanes.
	shiftLeft(dst, a vec, bits int)
	rotateLeft(dst, a vec, bits int)
	// loadBF16 widens a vector's worth of BF16 values.
	loadBF16(dst vec, src mem)

	// mergeSums begins to sum the lanes of a and of b, and leaves both in a.
	mergeSums(a, b vec)
	// addSums finishes two merged pairs, which it destroys, and adds their sums to four floats.
	addSums(dst mem, first, second vec)
	// storeSum stores the sum of a vector's lanes. It destroys the vector.
	storeSum(dst mem, v vec)
	// spreadBases stores, from the four bases at src, 16 bytes for plane A and 16 for plane B, each repeated to
	// fill a plane.
	spreadBases(dst, src mem)
	// decodeMXFP4 decodes 16 bytes with the entry of the scale table at table + entry, and hands on each new
	// vector in order: float32 where the unit's floatTable is set, and BF16 otherwise.
	// It needs the constants whose words mxfp4Constants returns.
	decodeMXFP4(src mem, table, entry reg, constants []operand, use func(vec))
	mxfp4Constants() [][]uint32
}

// scalarMachine emits the instructions that steer a kernel.
type scalarMachine interface {
	loadInt(dst reg, src mem)
	// loadUnsigned loads 1, 2 or 4 bytes.
	loadUnsigned(dst reg, src mem, size int)
	storeInt(dst mem, src reg)
	storeByte(dst mem, src reg)
	address(dst reg, src mem)
	// addInt adds an int, a reg or a mem.
	addInt(dst reg, src any)
	subInt(dst, src reg)
	setInt(dst reg, value int)
	// shiftInt shifts left, or right if bits is negative.
	shiftInt(dst reg, bits int)
	// prefetch asks for a line in the cache of level 1 or 2.
	prefetch(src mem, level int)
	jump(label string)
	// jumpIf compares a with b, an int or a reg. The condition is "EQ", "NE", "LT" or "GE".
	jumpIf(a reg, condition string, b any, label string)
	// countDown subtracts step and jumps if the counter is still above zero.
	countDown(counter reg, step int, label string)
	ret()
}
