//go:build linux

package cuda

import (
	"fmt"

	"nightmail/internal/gpu"
	"nightmail/internal/gpu/native"
)

// Constants from cuda.h.
const (
	errorNotReady = 600

	attributeMajor         = 75
	attributeMinor         = 76
	attributeVirtualMemory = 102

	streamNonBlocking     = 1
	eventDisableTiming    = 2
	hostRegisterDeviceMap = 2
	allocationPinned      = 1
	locationDevice        = 1
	accessReadWrite       = 3
)

// allocationProperties is CUmemAllocationProp.
type allocationProperties struct {
	kind, _              int32
	locationKind, device int32
	_                    [16]byte
}

// accessDescription is CUmemAccessDesc.
type accessDescription struct {
	locationKind, device, flags int32
}

// api is the driver API of libcuda.
type api struct {
	native.Caller
	// out receives results.
	out [32]uintptr

	initialize, errorName, errorString                                     native.Function
	getDevice, deviceName, deviceAttribute                                 native.Function
	createContext, setContext, synchronizeContext, destroyContext          native.Function
	loadModule, getFunction, launchKernel                                  native.Function
	createStream, streamWait, synchronizeStream                            native.Function
	createEvent, recordEvent, queryEvent, synchronizeEvent                 native.Function
	memoryInfo, alloc, free, fill, copyToCard                              native.Function
	register, unregister, registeredAddress                                native.Function
	reserve, unreserve, createPages, releasePages, mapPages, unmap, permit native.Function
}

func (a *api) load(path string) error {
	library, err := native.Load(path)
	if err != nil {
		return fmt.Errorf("%w: %w", gpu.ErrNoDriver, err)
	}
	for name, function := range map[string]*native.Function{
		"cuInit":         &a.initialize,
		"cuGetErrorName": &a.errorName, "cuGetErrorString": &a.errorString,
		"cuDeviceGet": &a.getDevice, "cuDeviceGetName": &a.deviceName, "cuDeviceGetAttribute": &a.deviceAttribute,
		"cuCtxCreate_v2": &a.createContext, "cuCtxSetCurrent": &a.setContext,
		"cuCtxSynchronize": &a.synchronizeContext, "cuCtxDestroy_v2": &a.destroyContext,
		"cuModuleLoadData": &a.loadModule, "cuModuleGetFunction": &a.getFunction, "cuLaunchKernel": &a.launchKernel,
		"cuStreamCreate": &a.createStream, "cuStreamWaitEvent": &a.streamWait, "cuStreamSynchronize": &a.synchronizeStream,
		"cuEventCreate": &a.createEvent, "cuEventRecord": &a.recordEvent,
		"cuEventQuery": &a.queryEvent, "cuEventSynchronize": &a.synchronizeEvent,
		"cuMemGetInfo_v2": &a.memoryInfo, "cuMemAlloc_v2": &a.alloc, "cuMemFree_v2": &a.free,
		"cuMemsetD8Async": &a.fill, "cuMemcpyHtoDAsync_v2": &a.copyToCard,
		"cuMemHostRegister_v2": &a.register, "cuMemHostUnregister": &a.unregister,
		"cuMemHostGetDevicePointer_v2": &a.registeredAddress,
		"cuMemAddressReserve":          &a.reserve, "cuMemAddressFree": &a.unreserve,
		"cuMemCreate": &a.createPages, "cuMemRelease": &a.releasePages,
		"cuMemMap": &a.mapPages, "cuMemUnmap": &a.unmap, "cuMemSetAccess": &a.permit,
	} {
		if *function, err = library.Find(name); err != nil {
			return fmt.Errorf("the NVIDIA driver lacks %s: update it to version 450 or later", name)
		}
	}
	return nil
}

// call turns a function's CUresult into an error.
func (a *api) call(f native.Function, args ...uintptr) error {
	return a.explain(f, int32(a.Call(f, args...)))
}

// get calls a function that stores its result through its first argument.
func (a *api) get(f native.Function, args ...uintptr) (uintptr, error) {
	a.out[0] = 0
	all := [5]uintptr{native.Address(&a.out)}
	err := a.call(f, all[:1+copy(all[1:], args)]...)
	return a.out[0], err
}

func (a *api) explain(f native.Function, result int32) error {
	if result == 0 {
		return nil
	}
	describe := func(describer native.Function) string {
		a.out[1] = 0
		a.Call(describer, uintptr(result), native.Address(&a.out[1]))
		return native.String(a.out[1])
	}
	return fmt.Errorf("%s: %s (%s, %d)", f.Name, describe(a.errorString), describe(a.errorName), result)
}
