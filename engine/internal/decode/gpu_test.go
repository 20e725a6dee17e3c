//go:build gpu

package decode

import (
	"runtime"
	"testing"

	"nightmail/internal/backend"
)

func TestGPUGoldens(t *testing.T) {
	device, err := backend.Open(map[string]string{"linux": "cuda", "darwin": "metal"}[runtime.GOOS], backend.Options{})
	check(t, err)
	testGoldens(t, device)
}
