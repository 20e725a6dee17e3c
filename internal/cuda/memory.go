//go:build linux

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"nightmail/internal/bytesize"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
	"nightmail/internal/gpu/native"
)

// buffer is memory on the card, or pinned pages of the host.
type buffer struct {
	driver  *driver
	address uintptr
	pages   []byte
}

func (b *buffer) Use() kernels.Address { return kernels.Address(b.address) }

func (b *buffer) Bytes() []byte { return b.pages }

// Free ignores failures: they mean a dead context, whose memory goes when it is destroyed.
func (b *buffer) Free() {
	d := b.driver
	if b.pages == nil {
		d.Call(d.free, b.address)
		return
	}
	d.Call(d.unregister, native.Address(&b.pages[0]))
	_ = unix.Munmap(b.pages)
}

func (d *driver) Alloc(bytes int) (gpu.Buffer, error) {
	address, err := d.get(d.alloc, uintptr(bytes))
	if err != nil {
		return nil, fmt.Errorf("taking %v of the card's memory: %w", bytesize.Size(bytes), err)
	}
	b := &buffer{driver: d, address: address}
	d.queue.unmarkedWork = true
	if err := d.call(d.fill, address, 0, uintptr(bytes), d.queue.kernelStream); err != nil {
		b.Free()
		return nil, err
	}
	return b, nil
}

// AllocHost pins ordinary pages, which direct reads from a drive accept and which may be huge.
func (d *driver) AllocHost(bytes int) (gpu.Buffer, error) {
	pages, err := native.MapPages(bytes)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(pages, unix.MADV_HUGEPAGE) // Small pages are only slower to pin.
	start := native.Address(&pages[0])
	if err := d.call(d.register, start, uintptr(len(pages)), hostRegisterDeviceMap); err != nil {
		_ = unix.Munmap(pages)
		return nil, fmt.Errorf("pinning %v of host memory for the card (a lower memory limit may help): %w", bytesize.Size(bytes), err)
	}
	b := &buffer{driver: d, pages: pages}
	if b.address, err = d.get(d.registeredAddress, start, 0); err != nil {
		b.Free()
		return nil, err
	}
	return b, nil
}

// arenaStep is a multiple of every card's page size.
const arenaStep = 32 << 20

// arena holds kept weights end to end in one range of addresses, backed as it fills. Separate allocations
// would each be rounded up to 2 MiB, and lose a sixteenth of the card.
type arena struct {
	base                   uintptr
	reserved, mapped, used int
	properties             allocationProperties
	access                 accessDescription
}

func (d *driver) reserveArena(bytes int) error {
	bytes = native.RoundUp(bytes, arenaStep)
	base, err := d.get(d.reserve, uintptr(bytes), 0, 0, 0)
	if err != nil {
		return err
	}
	d.arena = arena{
		base: base, reserved: bytes,
		properties: allocationProperties{kind: allocationPinned, locationKind: locationDevice, device: int32(d.device)},
		access:     accessDescription{locationKind: locationDevice, device: int32(d.device), flags: accessReadWrite},
	}
	return nil
}

func (d *driver) growArena() error {
	a := &d.arena
	pages, err := d.get(d.createPages, arenaStep, native.Address(&a.properties), 0)
	if err != nil {
		return err
	}
	// The mapping keeps the pages from here on.
	defer d.Call(d.releasePages, pages)
	end := a.base + uintptr(a.mapped)
	if err := d.call(d.mapPages, end, arenaStep, 0, pages, 0); err != nil {
		return err
	}
	if err := d.call(d.permit, end, arenaStep, native.Address(&a.access), 1); err != nil {
		d.Call(d.unmap, end, arenaStep)
		return err
	}
	a.mapped += arenaStep
	return nil
}

func (d *driver) Keep(data []byte) (kernels.Address, error) {
	a := &d.arena
	start := native.RoundUp(a.used, weightAlign)
	for a.mapped < start+len(data) {
		if err := d.growArena(); err != nil {
			return 0, fmt.Errorf("keeping more than %v of weights on the card: %w", bytesize.Size(a.used), err)
		}
	}
	a.used = start + len(data)
	address, stream := a.base+uintptr(start), d.queue.copyStream
	err := cmp.Or(d.call(d.copyToCard, address, native.Address(&data[0]), uintptr(len(data)), stream), d.call(d.synchronizeStream, stream))
	runtime.KeepAlive(data)
	return kernels.Address(address), err
}

func (d *driver) freeArena() (err error) {
	a := &d.arena
	if a.reserved == 0 {
		return nil
	}
	for offset := 0; offset < a.mapped; offset += arenaStep {
		err = cmp.Or(err, d.call(d.unmap, a.base+uintptr(offset), arenaStep))
	}
	return errors.Join(err, d.call(d.unreserve, a.base, uintptr(a.reserved)))
}
