package gpu

import (
	"errors"
	"fmt"

	"nightmail/internal/bytesize"
	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// allocation is the Device's compute.Memory and compute.HostMemory.
type allocation struct {
	device *Device
	// buffer is nil once freed.
	buffer Buffer
	bytes  int
	onCard bool
}

// Alloc implements compute.Device.
func (d *Device) Alloc(floats int) (compute.Memory, error) {
	a, err := d.allocate(4*floats, false)
	if err != nil {
		return nil, err
	}
	return a, nil
}

// AllocHost implements compute.Device.
func (d *Device) AllocHost(bytes int) (compute.HostMemory, error) {
	a, err := d.allocate(bytes, true)
	if err != nil {
		return nil, err
	}
	return a, nil
}

func (d *Device) allocate(bytes int, host bool) (*allocation, error) {
	if bytes < 0 {
		return nil, d.named(fmt.Errorf("cannot allocate %d bytes", bytes))
	}
	if !d.begin() {
		return nil, d.err
	}
	defer d.driver.End()
	a := &allocation{device: d, bytes: bytes, onCard: !host && d.isCard()}
	alloc := d.driver.Alloc
	if host {
		alloc = d.driver.AllocHost
	}
	var err error
	if a.onCard {
		err = d.roomFor(bytes)
	}
	if err == nil {
		a.buffer, err = alloc(max(bytes, 4))
	}
	if err != nil {
		return nil, d.named(err)
	}
	if a.onCard {
		d.ownBytes -= int64(bytes)
	}
	d.allocations[a] = struct{}{}
	return a, nil
}

func (d *Device) roomFor(bytes int) error {
	if int64(bytes) <= d.ownBytes {
		return nil
	}
	return fmt.Errorf("%v more do not fit the %v left on the card: allow it more memory, or close other programs that use it",
		bytesize.Size(bytes), bytesize.Size(d.ownBytes))
}

func (a *allocation) Bytes() []byte {
	if a.buffer == nil {
		return nil
	}
	return a.buffer.Bytes()[:a.bytes]
}

func (a *allocation) Free() {
	if a.buffer == nil {
		return
	}
	d := a.device
	d.driver.Begin()
	defer d.driver.End()
	d.drain()
	a.release()
}

func (a *allocation) release() {
	a.buffer.Free()
	a.buffer = nil
	clear(a.device.staged) // Either end of a staged copy may have been here.
	if a.onCard {
		a.device.ownBytes += int64(a.bytes)
	}
	delete(a.device.allocations, a)
}

// view resolves a matrix for the current operation. It checks the bounds, because a GPU would not.
func (d *Device) view(m compute.Matrix) kernels.View {
	if m.Rows == 0 || m.Cols == 0 {
		return kernels.View{}
	}
	a, ok := m.Memory.(*allocation)
	if !ok || a.device != d || a.buffer == nil {
		d.check(errors.New("a matrix lies in memory that is freed or is not this device's"))
		return kernels.View{}
	}
	if min(m.Offset, m.Rows, m.Cols, m.Stride) < 0 || m.Offset+(m.Rows-1)*m.Stride+m.Cols > a.bytes/4 {
		d.check(fmt.Errorf("a %d by %d matrix with stride %d at %d overruns its %d floats", m.Rows, m.Cols, m.Stride, m.Offset, a.bytes/4))
		return kernels.View{}
	}
	return kernels.View{Data: a.buffer.Use().Floats(m.Offset), Stride: int64(m.Stride)}
}

// sized is view for a matrix of which an operation uses rows by cols.
func (d *Device) sized(m compute.Matrix, rows, cols int) kernels.View {
	if rows != 0 && (m.Rows < rows || m.Cols < cols) {
		d.check(fmt.Errorf("a matrix is %d by %d where %d by %d is needed", m.Rows, m.Cols, rows, cols))
	}
	return d.view(m)
}
