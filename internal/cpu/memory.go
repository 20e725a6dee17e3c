package cpu

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"nightmail/internal/compute"
	"nightmail/internal/cpu/kernel"
)

const floatBytes = 4

// memory is an anonymous mapping, outside the Go heap.
type memory struct {
	bytes   []byte
	mapping []byte
}

func newMemory(bytes int) (*memory, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("cannot allocate %d bytes", bytes)
	}
	mapping, err := unix.Mmap(-1, 0, max(bytes, 1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", bytes, err)
	}
	adviseHugePages(mapping)
	return &memory{bytes: mapping[:bytes:bytes], mapping: mapping}, nil
}

func (m *memory) Bytes() []byte { return m.bytes }

func (m *memory) floats() []float32 { return kernel.Floats(m.bytes) }

func (m *memory) Free() {
	if m.mapping != nil {
		_ = unix.Munmap(m.mapping) // fails only for what Mmap did not return
		*m = memory{}
	}
}

// Alloc returns zeroed memory for activations and state.
func (d *Device) Alloc(floats int) (compute.Memory, error) {
	if floats > math.MaxInt/floatBytes {
		return nil, fmt.Errorf("cannot allocate %d floats", floats)
	}
	return d.AllocHost(floats * floatBytes)
}

// AllocHost returns zeroed, page-aligned memory.
func (d *Device) AllocHost(bytes int) (compute.HostMemory, error) {
	m, err := newMemory(bytes)
	if err != nil {
		return nil, err
	}
	return m, nil
}
