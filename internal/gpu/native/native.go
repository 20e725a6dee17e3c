//go:build linux || darwin

// Package native calls C libraries without cgo and without allocating.
package native

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Library is a loaded library. It stays loaded, as GPU drivers expect.
type Library uintptr

// Load loads a library by path or by name.
func Load(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return Library(handle), err
}

// Function is a C function whose arguments and result are integers or pointers.
type Function struct {
	Name    string
	address uintptr
}

// Find looks a function up.
func (l Library) Find(name string) (Function, error) {
	address, err := purego.Dlsym(uintptr(l), name)
	return Function{name, address}, err
}

// Caller makes calls for one goroutine. It must live on the heap, and so must all that an argument points to,
// because stacks move.
type Caller struct {
	args [12]uintptr
	text []byte
}

// Call returns the whole result register, of which a narrower result fills only the low bits.
func (c *Caller) Call(f Function, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, c.args[:copy(c.args[:], args)]...)
	return result
}

// Text returns a C string that lasts until the next call of Text.
func (c *Caller) Text(s string) uintptr {
	c.text = append([]byte(s), 0)
	return Address(&c.text[0])
}

// Address turns a pointer into an argument.
func Address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// String copies a C string.
func String(address uintptr) string {
	return unix.BytePtrToString(*(**byte)(unsafe.Pointer(&address)))
}

// RoundUp returns the first multiple of unit that is at least n.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// MapPages returns at least the given bytes as whole zeroed pages, to be freed by unix.Munmap.
func MapPages(bytes int) ([]byte, error) {
	pages, err := unix.Mmap(-1, 0, RoundUp(bytes, os.Getpagesize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of memory: %w", bytes, err)
	}
	return pages, nil
}
