//go:build darwin || linux

package metal

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"nightmail/internal/bytesize"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
	"nightmail/internal/gpu/native"
)

// mostOverlapBytes is larger than any matrix that is handed over in one piece.
const mostOverlapBytes = 256 << 20

// memory is the driver's account of its regions.
type memory struct {
	mostBufferBytes int
	// freeBytes is what is left of the recommended working set. Past it, macOS pages or fails commands.
	freeBytes int
	// regions are sorted by their host address.
	regions []*region
	// inUse are the windows that the current operation has asked for.
	inUse []*window
}

// region is pages of our own that the GPU reads in place. One that is longer than a Metal buffer may be is
// seen through several windows, which overlap so that every matrix lies whole in one.
type region struct {
	driver  *driver
	pages   []byte
	windows []window
}

type window struct {
	buffer     object
	address    kernels.Address
	start, end int
	usage      uintptr
	inUse      bool
	// declaredIn numbers the last command buffer that was told of the window.
	declaredIn gpu.Mark
}

func (m *memory) use(w *window, usage uintptr) kernels.Address {
	if w.usage&usage != usage {
		w.usage, w.declaredIn = w.usage|usage, 0
	}
	if !w.inUse {
		w.inUse = true
		m.inUse = append(m.inUse, w)
	}
	return w.address
}

func (m *memory) forgetUses() {
	for _, w := range m.inUse {
		w.inUse = false
	}
	m.inUse = m.inUse[:0]
}

// search returns the index of the first region that ends after a host address.
func (m *memory) search(address uintptr) int {
	i, _ := slices.BinarySearchFunc(m.regions, address, func(r *region, address uintptr) int {
		return cmp.Compare(r.start()+uintptr(len(r.pages))-1, address)
	})
	return i
}

func (r *region) start() uintptr { return native.Address(&r.pages[0]) }

func (r *region) Use() kernels.Address {
	return r.driver.memory.use(&r.windows[0], usageRead|usageWrite)
}

func (r *region) Bytes() []byte { return r.pages }

func (r *region) Free() {
	m := &r.driver.memory
	for _, w := range r.windows {
		r.driver.release(w.buffer)
	}
	i := m.search(r.start())
	m.regions = slices.Delete(m.regions, i, i+1)
	m.freeBytes += len(r.pages)
	_ = unix.Munmap(r.pages) // It fails only for pages that are not mapped.
}

func (d *driver) Alloc(bytes int) (gpu.Buffer, error) {
	if bytes > d.memory.windowBytes() {
		return nil, fmt.Errorf("%v is more than this GPU's largest buffer, %v", bytesize.Size(bytes), bytesize.Size(d.memory.mostBufferBytes))
	}
	return d.AllocHost(bytes)
}

func (m *memory) windowBytes() int { return m.mostBufferBytes / os.Getpagesize() * os.Getpagesize() }

func (d *driver) AllocHost(bytes int) (gpu.Buffer, error) {
	m := &d.memory
	if native.RoundUp(bytes, os.Getpagesize()) > m.freeBytes {
		return nil, fmt.Errorf("%v more do not fit the %v left of the GPU's working set: lower the memory limit, or raise the sysctl iogpu.wired_limit_mb",
			bytesize.Size(bytes), bytesize.Size(m.freeBytes))
	}
	pages, err := native.MapPages(bytes)
	if err != nil {
		return nil, err
	}
	r := &region{driver: d, pages: pages}
	m.regions = slices.Insert(m.regions, m.search(r.start()), r)
	m.freeBytes -= len(pages)

	step := m.windowBytes() - native.RoundUp(min(m.windowBytes()/4, mostOverlapBytes), os.Getpagesize())
	for start, end := 0, 0; end < len(pages); start += step {
		end = min(start+m.windowBytes(), len(pages))
		buffer := d.get(d.device, "newBufferWithBytesNoCopy:length:options:deallocator:", r.start()+uintptr(start), uintptr(end-start), storageShared, 0)
		if buffer == 0 {
			r.Free()
			return nil, fmt.Errorf("the GPU refused a buffer of %v", bytesize.Size(end-start))
		}
		r.windows = append(r.windows, window{buffer: buffer, address: kernels.Address(d.send(buffer, "gpuAddress")), start: start, end: end})
	}
	return r, nil
}

// Borrow copies nothing.
func (d *driver) Borrow(data []byte) (kernels.Address, error) {
	m, address := &d.memory, native.Address(&data[0])
	i := m.search(address)
	if i == len(m.regions) || address < m.regions[i].start() {
		return 0, errors.New("weights lie outside the memory that the GPU shares")
	}
	r := m.regions[i]
	start := int(address - r.start())
	for i := range r.windows {
		if w := &r.windows[i]; w.start <= start && start+len(data) <= w.end {
			return m.use(w, usageRead) + kernels.Address(start-w.start), nil
		}
	}
	return 0, fmt.Errorf("a matrix of %v lies in none of the GPU's buffers", bytesize.Size(len(data)))
}

func (d *driver) Return() error { return nil }

var errNoCard = errors.New("the GPU has no memory of its own")

func (d *driver) Keep([]byte) (kernels.Address, error) { return 0, errNoCard }

func (d *driver) Send(kernels.Address, []byte) error { return errNoCard }
