//go:build darwin || linux

package metal

import (
	_ "embed" // The shaders are compiled at start.
	"errors"
	"fmt"
	"runtime"

	"nightmail/internal/compute"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
)

//go:embed prelude.metal
var prelude string

// driverHostBytes bounds the memory of Metal itself, with its compiled pipelines.
const driverHostBytes = 128 << 20

// Open opens the Mac's GPU. On any other system it fails.
func Open() (compute.Device, error) {
	device, err := open(systemLibraries(), gpu.Sizes{})
	if err != nil {
		return nil, err
	}
	return device, nil
}

// driver is the gpu.Driver of one MTLDevice.
type driver struct {
	objc
	pool      uintptr
	device    object
	pipelines [kernels.Count]pipeline
	queue     queue
	memory    memory
}

type pipeline struct {
	state  object
	kernel kernels.Kernel
}

func open(paths libraries, sizes gpu.Sizes) (*gpu.Device, error) {
	d, props := new(driver), gpu.Properties{Sizes: sizes}
	if err := d.load(paths); err != nil {
		return nil, fmt.Errorf("metal: %w", err)
	}
	if err := d.start(&props); err != nil {
		return nil, fmt.Errorf("metal: %w", err)
	}
	return gpu.New(d, props)
}

func (d *driver) start(props *gpu.Properties) (err error) {
	d.Begin()
	defer d.End()
	defer func() {
		if err != nil {
			_ = d.Close() // The first failure says more.
		}
	}()
	if d.device = d.findDevice(); d.device == 0 {
		return errors.New("this Mac offers no GPU")
	}
	model := d.goString(d.get(d.device, "name"))
	if !d.ask(d.device, "hasUnifiedMemory") || d.send(d.device, "argumentBuffersSupport") < argumentBuffersTier2 {
		return fmt.Errorf("the %s lacks unified memory or tier 2 argument buffers: Apple silicon is needed", model)
	}
	if !d.hasAddresses() {
		return errors.New("macOS 13 or later is needed")
	}
	if err := d.compile(); err != nil {
		return err
	}
	if d.queue.commands = d.get(d.device, "newCommandQueue"); d.queue.commands == 0 {
		return errors.New("no command queue could be made")
	}
	d.memory.mostBufferBytes = int(d.send(d.device, "maxBufferLength"))
	d.memory.freeBytes = int(d.send(d.device, "recommendedMaxWorkingSetSize"))

	// The system's compiler is free to differ between releases and between GPUs.
	system := d.goString(d.get(d.get(d.class("NSProcessInfo"), "processInfo"), "operatingSystemVersionString"))
	props.Backend, props.Model, props.Numerics = "metal", model, model+" "+system
	props.HostBytes, props.MaxHostBytes = driverHostBytes, int64(d.memory.freeBytes)
	props.VectorAlign, props.FlushesSubnormals = 4, true
	return nil
}

// findDevice returns a device that the caller owns. Some systems give a daemon no default one.
func (d *driver) findDevice() object {
	if device := object(d.Call(d.defaultDevice)); device != 0 {
		return device
	}
	all := object(d.Call(d.copyAllDevices))
	defer d.release(all)
	return d.get(d.get(all, "firstObject"), "retain")
}

// hasAddresses says whether buffers tell their GPU address, which is how kernels are given all their memory.
func (d *driver) hasAddresses() bool {
	probe := d.get(d.device, "newBufferWithLength:options:", 16, storageShared)
	defer d.release(probe)
	return d.ask(probe, "respondsToSelector:", d.selector("gpuAddress"))
}

func (d *driver) compile() error {
	options := d.get(d.class("MTLCompileOptions"), "new")
	defer d.release(options)
	d.send(options, "setFastMathEnabled:", 0)
	d.send(options, "setLanguageVersion:", languageVersion3)
	library, err := d.create(d.device, "newLibraryWithSource:options:error:", d.newString(kernels.Source(prelude)), uintptr(options))
	if err != nil {
		return fmt.Errorf("compiling the shaders: %w", err)
	}
	defer d.release(library)
	for id, kernel := range kernels.List() {
		d.pipelines[id].kernel = kernel
		if err := d.buildPipeline(&d.pipelines[id], library); err != nil {
			return fmt.Errorf("%s: %w", kernel.Name, err)
		}
	}
	return nil
}

func (d *driver) buildPipeline(p *pipeline, library object) (err error) {
	function := d.get(library, "newFunctionWithName:", d.newString(p.kernel.Name))
	if function == 0 {
		return errors.New("the shaders lack it")
	}
	defer d.release(function)
	if p.state, err = d.create(d.device, "newComputePipelineStateWithFunction:error:", uintptr(function)); err != nil {
		return err
	}
	if most := int(d.send(p.state, "maxTotalThreadsPerThreadgroup")); most < p.kernel.Lanes {
		return fmt.Errorf("this GPU runs %d threads a group, and %d are needed", most, p.kernel.Lanes)
	}
	if needed, most := d.send(p.state, "staticThreadgroupMemoryLength"), d.send(d.device, "maxThreadgroupMemoryLength"); needed > most {
		return fmt.Errorf("this GPU has %d bytes of threadgroup memory, and %d are needed", most, needed)
	}
	return nil
}

// Begin opens an autorelease pool, which must be closed on the same thread.
func (d *driver) Begin() {
	runtime.LockOSThread()
	d.pool = d.Call(d.pushPool)
}

func (d *driver) End() {
	d.memory.forgetUses()
	d.Call(d.popPool, d.pool)
	runtime.UnlockOSThread()
}

func (d *driver) Close() error {
	for _, p := range d.pipelines {
		d.release(p.state)
	}
	d.release(d.queue.commands)
	d.release(d.device)
	return nil
}
