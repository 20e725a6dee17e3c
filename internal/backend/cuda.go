//go:build linux && !nocuda

package backend

import (
	"nightmail/internal/compute"
	"nightmail/internal/cuda"
)

func builtIn() gpuBackend {
	return gpuBackend{"cuda", func(options Options) (compute.Device, error) {
		return cuda.Open(cuda.Options{CardBytes: options.CardBytes})
	}}
}
