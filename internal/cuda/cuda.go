//go:build linux

package cuda

import (
	"cmp"
	_ "embed" // The driver compiles the PTX for whichever card it finds.
	"errors"
	"fmt"
	"runtime"

	"nightmail/internal/bytesize"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
	"nightmail/internal/gpu/native"
)

//go:generate go run ./genptx

//go:embed kernels.ptx
var ptx string

const (
	// contextBytes is the most that we count against a cap for what the driver itself keeps on the card.
	contextBytes = 768 << 20
	// spareBytes is left free for the rounding of allocations and, without a cap, for the desktop.
	spareBytes, desktopBytes = 96 << 20, 256 << 20
	// leastOwnBytes is the least memory with which a card is of any use.
	leastOwnBytes = 128 << 20
	// The ring takes a sixteenth of the card's memory, within these bounds.
	leastRingBytes, mostRingBytes = 256 << 20, 512 << 20
	// driverHostBytes bounds the host memory of the driver and its compiler.
	driverHostBytes = 512 << 20
)

// Options configure Open.
type Options struct {
	// CardBytes caps all that the process takes of the card's memory. Zero allows what is free.
	CardBytes int64

	// The rest is for tests, which bring their own driver and want small buffers.
	library   string
	ringBytes int
	sizes     gpu.Sizes
}

// driver is the gpu.Driver of one context.
type driver struct {
	api
	device, context uintptr
	kernels         [kernels.Count]function
	// arguments is cuLaunchKernel's list of pointers to a kernel's arguments.
	arguments [1]uintptr

	queue queue
	ring  ring
	arena arena
}

type function struct{ handle, lanes uintptr }

// Open opens the first card, which is the fastest unless CUDA_VISIBLE_DEVICES says otherwise.
func Open(options Options) (*gpu.Device, error) {
	d := new(driver)
	if err := d.load(cmp.Or(options.library, "libcuda.so.1")); err != nil {
		return nil, fmt.Errorf("cuda: %w", err)
	}
	props, err := d.start(options)
	if err != nil {
		return nil, fmt.Errorf("cuda: %w", err)
	}
	return gpu.New(d, props)
}

func (d *driver) start(options Options) (props gpu.Properties, err error) {
	// A new context is current on the thread that made it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if props, err = d.identify(); err != nil {
		return props, err
	}
	if d.context, err = d.get(d.createContext, 0, d.device); err != nil {
		return props, err
	}
	defer func() {
		if err != nil {
			_ = d.Close() // The first failure says more.
		}
	}()
	if err := d.loadKernels(); err != nil {
		return props, err
	}
	if err := d.createQueue(); err != nil {
		return props, err
	}
	if props.OwnBytes, err = d.divideMemory(options); err != nil {
		return props, err
	}
	props.BorrowBytes = d.ring.bytes / 4
	props.Sizes = options.sizes
	return props, nil
}

// identify finds the card and checks that it will do.
func (d *driver) identify() (props gpu.Properties, err error) {
	if err := d.call(d.initialize, 0); err != nil {
		return props, err
	}
	if d.device, err = d.get(d.getDevice, 0); err != nil {
		return props, err
	}
	if _, err := d.get(d.deviceName, uintptr(8*len(d.out)-1), d.device); err != nil {
		return props, err
	}
	model := native.String(native.Address(&d.out))
	major, errMajor := d.get(d.deviceAttribute, attributeMajor, d.device)
	minor, errMinor := d.get(d.deviceAttribute, attributeMinor, d.device)
	virtual, errVirtual := d.get(d.deviceAttribute, attributeVirtualMemory, d.device)
	switch err := cmp.Or(errMajor, errMinor, errVirtual); {
	case err != nil:
		return props, err
	case major < 6:
		return props, fmt.Errorf("the %s has compute capability %d.%d, and 6.0 is needed", model, major, minor)
	case virtual == 0:
		return props, fmt.Errorf("the driver of the %s offers no virtual memory management", model)
	}
	// Every instruction in the PTX has one correct result, so all cards and drivers give the same bits.
	return gpu.Properties{Backend: "cuda", Model: model, Numerics: "cuda", HostBytes: driverHostBytes, VectorAlign: vectorAlign, WideTiles: true}, nil
}

func (d *driver) loadKernels() error {
	module, err := d.get(d.loadModule, d.Text(ptx))
	if err != nil {
		return err
	}
	for id, kernel := range kernels.List() {
		handle, err := d.get(d.getFunction, module, d.Text(kernel.Name))
		if err != nil {
			return fmt.Errorf("%s: %w", kernel.Name, err)
		}
		d.kernels[id] = function{handle, uintptr(kernel.Lanes)}
	}
	return nil
}

// divideMemory sets up the ring and the arena, and returns the memory that is left.
func (d *driver) divideMemory(options Options) (int64, error) {
	free, err := d.get(d.memoryInfo, native.Address(&d.out[2]))
	if err != nil {
		return 0, err
	}
	total := d.out[2]
	usable := int64(free) - desktopBytes
	if options.CardBytes != 0 {
		usable = min(int64(free), options.CardBytes-min(int64(total-free), contextBytes))
	}
	d.ring.bytes = cmp.Or(options.ringBytes, native.RoundUp(min(max(int(usable/16), leastRingBytes), mostRingBytes), arenaStep))
	own := usable - spareBytes - int64(d.ring.bytes)
	if own < leastOwnBytes {
		return 0, fmt.Errorf("%v more of the card's memory is needed (%v is free): raise the cap, or close other programs that use the card",
			bytesize.Size(native.RoundUp(int(leastOwnBytes-own), 1<<20)), bytesize.Size(free))
	}
	if d.ring.base, err = d.get(d.alloc, uintptr(d.ring.bytes)); err != nil {
		return 0, err
	}
	return own, d.reserveArena(int(total))
}

// Begin makes the context current on whichever thread the goroutine has come to.
func (d *driver) Begin() {
	runtime.LockOSThread()
	d.Call(d.setContext, d.context) // If this fails, so does the next call.
}

func (d *driver) End() { runtime.UnlockOSThread() }

// Close destroys the context, which takes the streams, events, module and ring with it.
func (d *driver) Close() error {
	return errors.Join(d.freeArena(), d.call(d.destroyContext, d.context))
}
