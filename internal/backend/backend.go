// Package backend chooses and opens the device that runs the model.
package backend

import (
	"errors"
	"fmt"
	"log/slog"

	"nightmail/internal/compute"
	"nightmail/internal/cpu"
	"nightmail/internal/gpu"
)

// Options configure Open. The zero value suits most machines.
type Options struct {
	// Threads is the number of cores that the cpu back end uses. Zero means all.
	Threads int
	// CardBytes caps what cuda takes of the card's memory. Zero allows what is free.
	CardBytes int64
	// Logger hears why auto passed over the GPU. It may be nil.
	Logger *slog.Logger

	reopening bool
}

// gpuBackend is the one GPU back end that a build may have.
type gpuBackend struct {
	name string
	open func(Options) (compute.Device, error)
}

// selfTester is what every GPU's device is.
type selfTester interface {
	SelfTest(reference compute.Device) error
}

// Open opens the back end named auto, cpu, metal or cuda; the empty name means auto. A GPU must pass a
// self-test against the CPU. If it does not, or is not there, auto says why and opens the CPU.
func Open(name string, options Options) (compute.Device, error) {
	return open(name, options, builtIn())
}

// Opener returns Open as a function for repeated use, which tells of a missing driver only the first time.
func Opener(name string, options Options) func() (compute.Device, error) {
	return func() (compute.Device, error) {
		defer func() { options.reopening = true }()
		return Open(name, options)
	}
}

func open(name string, options Options, built gpuBackend) (compute.Device, error) {
	switch name {
	case "cpu":
		return openCPU(options.Threads)
	case "metal", "cuda":
		if name != built.name {
			return nil, fmt.Errorf("this build has no %s back end: metal needs macOS, and cuda needs Linux and a build without the nocuda tag", name)
		}
		return openTested(built, options)
	case "auto", "":
		return openBest(built, options)
	}
	return nil, fmt.Errorf("unknown back end %q: choose auto, cpu, metal or cuda", name)
}

func openBest(built gpuBackend, options Options) (compute.Device, error) {
	if built.open == nil {
		return openCPU(options.Threads)
	}
	device, err := openTested(built, options)
	switch {
	case err == nil:
		return device, nil
	case options.Logger == nil, options.reopening && errors.Is(err, gpu.ErrNoDriver):
	case errors.Is(err, gpu.ErrNoDriver):
		options.Logger.Info("using the CPU", "reason", err)
	default:
		options.Logger.Warn("using the CPU, because the GPU failed", "reason", err)
	}
	return openCPU(options.Threads)
}

func openCPU(threads int) (compute.Device, error) {
	device, err := cpu.New(cpu.Options{Threads: threads})
	if err != nil {
		return nil, err
	}
	return device, nil
}

func openTested(built gpuBackend, options Options) (compute.Device, error) {
	device, err := built.open(options)
	if err != nil {
		return nil, err
	}
	reference, err := openCPU(1)
	if err == nil {
		err = errors.Join(device.(selfTester).SelfTest(reference), reference.Close())
	}
	if err != nil {
		err = fmt.Errorf("%s failed its self-test: %w", device.Info().Name, err)
		_ = device.Close() // The first failure says more.
		return nil, err
	}
	return device, nil
}
