package main

import (
	"fmt"
	"slices"
	"strings"
)

// shape is what the kernels need to know of a machine.
type shape struct {
	name, arch string
	// lanes counts floats and size the bytes of a vector.
	lanes, size int
	// dotRows is the most rows of input in a Dot kernel, and outerRows the rows of an Outer kernel.
	dotRows, outerRows int
	// planeRows is the most rows of input in a Dot kernel that takes packed weights a plane at a time.
	// AVX-512 has none: it would load its input faster than the cache can give it.
	planeRows int
	// working is the number of vectors that decoding needs for itself.
	working int
	// floatTable is set if the scale table holds float32 and not BF16.
	floatTable bool
	// memoryOperands is set if arithmetic can read memory without a register.
	memoryOperands bool
	vectors        int
	registers      []string
}

// unit collects the text of an assembly file, and keeps track of the current function's resources.
type unit struct {
	shape
	text      strings.Builder
	constants []uint32

	body                    strings.Builder
	vecs                    allocator[vec]
	regs                    allocator[reg]
	params                  map[string]int
	argBytes, frame, labels int
}

func (u *unit) emit(format string, args ...any) { fmt.Fprintf(&u.body, "\t"+format+"\n", args...) }

func (u *unit) newLabel(stem string) string {
	u.labels++
	return fmt.Sprintf("%s%d", stem, u.labels)
}

func (u *unit) label(name string) { fmt.Fprintf(&u.body, "\n%s:\n", name) }

// begin starts a function with the given Go parameters, each of which has its own type.
func (u *unit) begin(params, result string) {
	u.body.Reset()
	u.vecs, u.regs = newAllocator[vec](0, u.vectors), newAllocator[reg](1, len(u.registers))
	u.params, u.argBytes, u.frame, u.labels = map[string]int{}, 0, 0, 0
	for _, param := range strings.Split(params, ", ") {
		name, kind, _ := strings.Cut(param, " ")
		switch {
		case strings.HasPrefix(kind, "[]"):
			u.place(name+"_base", 8)
			u.place(name+"_len", 8)
			u.place(name+"_cap", 8)
		case kind == "float32":
			u.place(name, 4)
		default:
			u.place(name, 8)
		}
	}
	if result != "" {
		u.place("ret", 4)
	}
}

func (u *unit) place(name string, size int) {
	u.params[name] = u.argBytes
	u.argBytes += size
}

func (u *unit) end(name string) {
	fmt.Fprintf(&u.text, "\nTEXT ·%s(SB), 0, $%d-%d\n%s", name, u.frame, u.argBytes, &u.body)
}

// param returns the address of a parameter, such as "n" or "out_len".
func (u *unit) param(name string) mem {
	offset, ok := u.params[name]
	if !ok {
		panic("no parameter " + name)
	}
	return mem{name: fmt.Sprintf("%s+%d(FP)", name, offset)}
}

// local reserves bytes in the frame.
func (u *unit) local(name string, bytes int) mem {
	u.frame += bytes
	return mem{name: fmt.Sprintf("%s-%d(SP)", name, u.frame)}
}

// constantOffset returns where in the file's table a vector that repeats the words lies.
func (u *unit) constantOffset(words []uint32) int {
	vector := slices.Repeat(words, u.lanes/len(words))
	for i := 0; i < len(u.constants); i += u.lanes {
		if slices.Equal(u.constants[i:i+u.lanes], vector) {
			return 4 * i
		}
	}
	u.constants = append(u.constants, vector...)
	return 4 * (len(u.constants) - u.lanes)
}

// operandText writes an address in the Go assembler's syntax.
func (u *unit) operandText(m mem) string {
	switch {
	case m.base == 0:
		return m.name
	case m.name != "":
		return fmt.Sprintf("%s(%s)", m.name, u.registers[m.base])
	case m.index != 0:
		return fmt.Sprintf("%d(%s)(%s*1)", m.offset, u.registers[m.base], u.registers[m.index])
	default:
		return fmt.Sprintf("%d(%s)", m.offset, u.registers[m.base])
	}
}

func (u *unit) assembly() string {
	var b strings.Builder
	b.WriteString(notice + "#include \"go_asm.h\"\n#include \"textflag.h\"\n\n")
	for i := 0; i < len(u.constants); i += 2 {
		fmt.Fprintf(&b, "DATA constants<>+%d(SB)/8, $0x%08x%08x\n", 4*i, u.constants[i+1], u.constants[i])
	}
	fmt.Fprintf(&b, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n%s", 4*len(u.constants), &u.text)
	return b.String()
}

// allocator hands out registers, the lowest first.
type allocator[T ~int] struct{ free []T }

func newAllocator[T ~int](first, end int) (a allocator[T]) {
	for r := first; r < end; r++ {
		a.free = append(a.free, T(r))
	}
	return a
}

func (a *allocator[T]) take() T { return a.takeN(1)[0] }

func (a *allocator[T]) takeN(n int) []T {
	if n > len(a.free) {
		panic("out of registers")
	}
	taken := slices.Clone(a.free[:n])
	a.free = a.free[n:]
	return taken
}

func (a *allocator[T]) release(rs ...T) {
	a.free = append(a.free, rs...)
	slices.Sort(a.free)
}
