// Package disk holds what the store needs of the operating system: reads past the page cache, aligned memory,
// durable writes, holes and free space.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"
)

// Align is the multiple that a direct read's offset, length and address must be.
const Align = 4096

// RoundUp returns the least multiple of unit that is not below n.
func RoundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// Alloc returns aligned memory outside the Go heap, which takes no room until it is used.
func Alloc(bytes int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes for reads: %w", bytes, err)
	}
	preferLargePages(memory)
	return memory, nil
}

// Free gives back memory from Alloc.
func Free(memory []byte) {
	_ = unix.Munmap(memory) // fails only for memory that is not mapped
}

// File is opened when it is first read and again after any error, so it outlives an unplugged drive.
// Any goroutine may read it.
type File struct {
	// Locate returns the path to open.
	Locate func() (string, error)
	// Cached reads through the page cache, at any alignment.
	Cached bool

	mu      sync.RWMutex
	path    string
	fd      int
	isOpen  bool
	refused bool // the file system has no direct reads
}

// At is the Locate of a file that does not move.
func At(path string) func() (string, error) {
	return func() (string, error) { return path, nil }
}

// Vector is the memory that one read fills, in order. It is reused to save allocations.
type Vector struct {
	Buffers [][]byte
	system  []unix.Iovec
}

// Set makes buffer the only one.
func (v *Vector) Set(buffer []byte) { v.Buffers = append(v.Buffers[:0], buffer) }

func (v *Vector) consume(n int) {
	whole := 0
	for ; whole < len(v.Buffers) && n >= len(v.Buffers[whole]); whole++ {
		n -= len(v.Buffers[whole])
	}
	if v.Buffers = v.Buffers[:copy(v.Buffers, v.Buffers[whole:])]; n > 0 {
		v.Buffers[0] = v.Buffers[0][n:]
	}
}

// Read fills v from offset, using v up. The file may end after the first need bytes.
func (f *File) Read(v *Vector, offset, need int64) error {
	for reopened := false; need > 0; {
		n, direct, err := f.readOnce(v, offset, need)
		switch {
		case err == nil:
			v.consume(n)
			offset, need = offset+int64(n), need-int64(n)
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EINVAL) && direct:
			f.reset(true)
		default:
			// The descriptor may date from before the drive was unplugged and plugged in again.
			if f.Close(); reopened {
				return err
			}
			reopened = true
		}
	}
	return nil
}

func (f *File) readOnce(v *Vector, offset, need int64) (n int, direct bool, err error) {
	for f.mu.RLock(); !f.isOpen; f.mu.RLock() {
		f.mu.RUnlock()
		if err := f.open(); err != nil {
			return 0, false, err
		}
	}
	defer f.mu.RUnlock()
	direct = !f.Cached && !f.refused
	if n, err = readVector(f.fd, v, offset); err == nil && int64(n) < need && (n == 0 || direct && n%Align != 0) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return 0, direct, &fs.PathError{Op: "read", Path: f.path, Err: err}
	}
	if f.refused {
		dropCache(f.fd, offset, int64(n))
	}
	return n, direct, nil
}

func (f *File) open() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isOpen {
		return nil
	}
	if f.path, err = f.Locate(); err != nil {
		return err
	}
	if !f.Cached && !f.refused {
		f.fd, err = openDirect(f.path)
		f.refused = errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP)
	}
	if f.Cached || f.refused {
		f.fd, err = unix.Open(f.path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: f.path, Err: err}
	}
	f.isOpen = true
	return nil
}

// Close lets go of the file until it is next read.
func (f *File) Close() { f.reset(false) }

func (f *File) reset(refused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isOpen {
		_ = unix.Close(f.fd) // nothing was written
	}
	f.isOpen, f.refused = false, f.refused || refused
}
