// Package cpu runs the operations of package compute on the processor's cores. Each is done when it returns.
package cpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"nightmail/internal/compute"
	"nightmail/internal/cpu/kernel"
)

// numericsVersion must rise with any change to the bits of a result.
const numericsVersion = 1

// maxThreads is far beyond any machine, and keeps a mistyped count from taking all memory.
const maxThreads = 1024

// Options configures a Device. The zero value suits most machines.
type Options struct {
	// Threads is the number of threads that compute, the caller's included. Zero means every usable core.
	Threads int
	// Kernels is one of those that Kernels lists. Empty means the one that NIGHTMAIL_KERNELS names, or else the
	// fastest.
	Kernels string
}

// Device is a compute.Device.
type Device struct {
	kernels *kernel.Set
	pool    *pool
	scratch *memory
	// shared is scratch memory that passes results from one phase of an operation to the next.
	shared []float32
	err    error

	// The jobs live here so that operations allocate nothing.
	products products
	heads    headJob
	mapping  mapJob
	norm     normJob
	mix      mixJob
	combine  combineJob
	rotate   rotateJob
	conv     convJob
	delta    deltaJob
	attend   attendJob
}

var _ compute.Device = (*Device)(nil)

// Kernels lists the kernel sets that this processor can run, the fastest first.
func Kernels() []string { return kernel.Names() }

// New starts a device, which the caller must close. It raises GOMAXPROCS above the number of threads, so that
// goroutines that read from drives never wait for a kernel to end; use Cores to size other work.
func New(options Options) (*Device, error) {
	if options.Threads < 0 || options.Threads > maxThreads {
		return nil, fmt.Errorf("cannot compute on %d threads: give 1 to %d, or 0 for all cores", options.Threads, maxThreads)
	}
	kernels, err := kernel.New(cmp.Or(options.Kernels, os.Getenv("NIGHTMAIL_KERNELS")))
	if err != nil {
		if options.Kernels == "" {
			err = fmt.Errorf("NIGHTMAIL_KERNELS: %w", err)
		}
		return nil, err
	}
	threads := cmp.Or(options.Threads, Cores())
	// Attention shares out a wave of partial results at a time, and needs several for each thread.
	sharedFloats := max(4<<20, threads<<17)
	scratch, err := newMemory((sharedFloats + threads*workerFloats) * floatBytes)
	if err != nil {
		return nil, err
	}
	workers := make([]*worker, threads)
	for i := range workers {
		workers[i] = &worker{kernels: kernels, scratch: scratch.floats()[sharedFloats+i*workerFloats:][:workerFloats]}
	}
	return &Device{kernels: kernels, pool: newPool(workers), scratch: scratch, shared: scratch.floats()[:sharedFloats]}, nil
}

// Info describes the device.
func (d *Device) Info() compute.Info {
	threads := fmt.Sprintf("%d threads", d.Threads())
	if d.Threads() == 1 {
		threads = "1 thread"
	}
	return compute.Info{
		Name:      fmt.Sprintf("cpu (%s, %s)", d.kernels.Name, threads),
		Numerics:  fmt.Sprintf("cpu-%s-%d", d.kernels.Name, numericsVersion),
		HostBytes: int64(len(d.scratch.bytes)),
		// Unpacking in registers takes less time than reading the bytes that it saves.
		PrefersPacked: d.kernels.FusedRows[compute.Packed] > 0,
	}
}

// Threads returns the number of threads that compute.
func (d *Device) Threads() int { return len(d.pool.workers) }

// Keep fails: the processor has no memory of its own.
func (d *Device) Keep(compute.Weights) (compute.Weights, error) {
	return compute.Weights{}, errors.New("cpu: there is no device memory to keep weights in")
}

// Write copies rows into dst.
func (d *Device) Write(dst compute.Matrix, src []float32) {
	to := d.view(dst)
	if d.require(len(src) >= to.rows*to.cols, "Write: too few values") {
		to.copyFrom(dense(src, to.rows, to.cols))
	}
}

// Read copies rows out of src.
func (d *Device) Read(dst []float32, src compute.Matrix) error {
	from := d.view(src)
	if d.require(len(dst) >= from.rows*from.cols, "Read: too little room") {
		dense(dst, from.rows, from.cols).copyFrom(from)
	}
	return d.err
}

// Release calls r.Release at once.
func (d *Device) Release(r compute.Releaser) { r.Release() }

// Wait returns the first failure.
func (d *Device) Wait() error { return d.err }

// Close stops the threads. Memory from Alloc and AllocHost stays until it is freed.
func (d *Device) Close() error {
	d.pool.close()
	d.scratch.Free()
	d.require(false, "the device is closed")
	return nil
}

// require records a failure unless ok, and reports whether the device still works. The kernels check no
// bounds, so every operation proves its shapes first.
func (d *Device) require(ok bool, failure string) bool {
	if !ok && d.err == nil {
		d.err = errors.New("cpu: " + failure)
	}
	return d.err == nil
}
