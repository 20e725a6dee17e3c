//go:build darwin

package backend

import (
	"nightmail/internal/compute"
	"nightmail/metal"
)

func builtIn() gpuBackend {
	return gpuBackend{"metal", func(Options) (compute.Device, error) { return metal.Open() }}
}
