package cpu

import (
	"testing"

	"nightmail/internal/compute/conformance"
)

func newDevice(t testing.TB, kernels string, threads int) *Device {
	t.Helper()
	d, err := New(Options{Threads: threads, Kernels: kernels})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func eachSet(t *testing.T, test func(t *testing.T, kernels string)) {
	for _, kernels := range Kernels() {
		t.Run(kernels, func(t *testing.T) { test(t, kernels) })
	}
}

func TestConformance(t *testing.T) {
	eachSet(t, func(t *testing.T, kernels string) { conformance.Run(t, newDevice(t, kernels, 3)) })
}
