//go:build gpu

package decode

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"nightmail/internal/backend"
	"nightmail/internal/compute"
)

func openGPU(t *testing.T) compute.Device {
	device, err := backend.Open(map[string]string{"linux": "cuda", "darwin": "metal"}[runtime.GOOS], backend.Options{})
	check(t, err)
	return device
}

func TestGPUGoldens(t *testing.T) { testGoldens(t, openGPU(t)) }

func TestGPULogitsAreTheSameBitsHoweverComputed(t *testing.T) {
	testInvariant(t, 10, func(*rand.Rand) compute.Device { return openGPU(t) })
}
