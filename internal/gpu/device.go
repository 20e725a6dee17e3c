// Package gpu implements compute.Device on any GPU, given a Driver for its maker's interface.
package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// numerics changes whenever a kernel's order of operations does.
const numerics = "gpu-1"

const (
	usualScratchBytes = 64 << 20
	usualMailboxBytes = 8 << 20
	usualTileOutputs  = 64 * 32 * 128
	// maxItems is CUDA's limit on a launch's second dimension.
	maxItems = 65535
)

var errClosed = errors.New("the device is closed")

// Device runs compute's operations as kernel launches.
type Device struct {
	driver Driver
	props  Properties
	err    error

	allocations map[*allocation]struct{}
	ownBytes    int64
	// scratch holds what lives within one operation: attention's scores and lists of indices.
	scratch Buffer
	mailbox mailbox
	list    []float32

	leases        []lease
	borrowedBytes int
	linkBytes     int64
	staged        map[span]kernels.Address

	tables [kernels.Formats][kernels.Shapes]productTable
	args   [kernels.MaxArgBytes]byte
	// launched lets SelfTest know that it has missed no kernel.
	launched [kernels.Count]bool
}

// lease is host memory to give back once the queue has reached a mark.
type lease struct {
	mark     Mark
	releaser compute.Releaser
}

var _ compute.Device = (*Device)(nil)

// New takes over a driver, and closes it if it fails.
func New(driver Driver, props Properties) (*Device, error) {
	props.ScratchBytes = cmp.Or(props.ScratchBytes, usualScratchBytes)
	props.MailboxBytes = cmp.Or(props.MailboxBytes, usualMailboxBytes)
	props.TileOutputs = cmp.Or(props.TileOutputs, usualTileOutputs)
	d := &Device{
		driver: driver, props: props, ownBytes: props.OwnBytes,
		allocations: map[*allocation]struct{}{}, staged: map[span]kernels.Address{},
	}
	if err := d.allocateOwnBuffers(); err != nil {
		_ = d.Close() // The first failure says more.
		return nil, err
	}
	return d, nil
}

func (d *Device) allocateOwnBuffers() error {
	scratch, err := d.allocate(d.props.ScratchBytes, false)
	if err != nil {
		return err
	}
	mailbox, err := d.allocate(d.props.MailboxBytes, true)
	if err != nil {
		return err
	}
	d.scratch, d.mailbox.buffer = scratch.buffer, mailbox.buffer
	return nil
}

// Info implements compute.Device.
func (d *Device) Info() compute.Info {
	info := compute.Info{
		Name:              fmt.Sprintf("%s (%s)", d.props.Backend, d.props.Model),
		Numerics:          numerics + " " + d.props.Numerics,
		HostBytes:         d.props.HostBytes + int64(d.props.MailboxBytes),
		FlushesSubnormals: d.props.FlushesSubnormals,
	}
	if d.isCard() {
		info.OwnBytes = max(d.ownBytes, 1) // Zero would mean that there is no card.
	} else {
		info.HostBytes += int64(d.props.ScratchBytes)
	}
	if d.props.MaxHostBytes != 0 {
		info.MaxHostBytes = d.props.MaxHostBytes - info.HostBytes
	}
	return info
}

func (d *Device) isCard() bool { return d.props.OwnBytes != 0 }

// begin starts an operation, unless the device has failed. The caller then defers d.driver.End.
func (d *Device) begin() bool {
	if d.err != nil {
		return false
	}
	d.driver.Begin()
	return true
}

// check keeps the first failure.
func (d *Device) check(err error) {
	if err != nil && d.err == nil {
		d.err = d.named(err)
	}
}

func (d *Device) named(err error) error { return fmt.Errorf("%s: %w", d.props.Backend, err) }

// launch queues a kernel, unless the device has failed or there is nothing to do.
func launch[Args any](d *Device, kernel kernels.ID, groups, items int, args *Args) {
	if d.err != nil || groups == 0 || items == 0 {
		return
	}
	if groups > math.MaxInt32 || items > maxItems {
		d.check(fmt.Errorf("an operation of %d by %d thread groups is too large", groups, items))
		return
	}
	d.launched[kernel] = true
	// The copy keeps the caller's arguments off the heap.
	n := copy(d.args[:], unsafe.Slice((*byte)(unsafe.Pointer(args)), unsafe.Sizeof(*args)))
	d.check(d.driver.Launch(kernel, groups, items, d.args[:n]))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (d *Device) mark() Mark {
	mark, err := d.driver.Mark()
	d.check(err)
	return mark
}

// drain waits for the queue. After a failure it still waits for what was queued before, so that no copy or
// kernel outlives the memory that it uses.
func (d *Device) drain() { d.check(d.driver.Await(d.mark())) }

// Release implements compute.Device.
func (d *Device) Release(r compute.Releaser) {
	if !d.begin() {
		d.leases = append(d.leases, lease{releaser: r})
		_ = d.Wait() // The caller hears of the failure from its own Read or Wait.
		return
	}
	d.leases = append(d.leases, lease{d.mark(), r})
	done := 0
	for ; done < len(d.leases) && d.err == nil; done++ {
		reached, err := d.driver.Reached(d.leases[done].mark)
		if d.check(err); !reached {
			break
		}
	}
	d.driver.End()
	d.releaseFirst(done)
}

func (d *Device) releaseFirst(n int) {
	for _, l := range d.leases[:n] {
		l.releaser.Release()
	}
	d.leases = d.leases[:copy(d.leases, d.leases[n:])]
}

// Wait implements compute.Device.
func (d *Device) Wait() error {
	if d.driver != nil {
		d.driver.Begin()
		d.drain()
		d.driver.End()
	}
	d.releaseFirst(len(d.leases))
	return d.err
}

// Close implements compute.Device. It also frees all memory that came from the device.
func (d *Device) Close() error {
	if d.driver == nil {
		return nil
	}
	_ = d.Wait() // Read and Wait report the failures of operations.
	d.driver.Begin()
	defer d.driver.End()
	for a := range d.allocations {
		a.release()
	}
	err := d.driver.Close()
	d.driver, d.err = nil, d.named(errClosed)
	return err
}
