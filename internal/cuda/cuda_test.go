//go:build linux

package cuda

import (
	"testing"

	"nightmail/internal/gpu"
	"nightmail/internal/gpu/gputest"
)

func opener(options Options) gputest.Opener {
	return func(sizes gpu.Sizes) (*gpu.Device, error) {
		options.Sizes = sizes
		return Open(options)
	}
}

func TestConformanceOnAFakeCard(t *testing.T) {
	fake := gputest.NewFake(t, "testdata/libcuda.cpp")
	gputest.Conformance(t, opener(Options{Library: fake.Path}))
}

func TestModelOnAFakeCard(t *testing.T) {
	fake := gputest.NewFake(t, "testdata/libcuda.cpp")
	open := opener(Options{Library: fake.Path})
	t.Run("goldens", func(t *testing.T) { gputest.Goldens(t, open, 3, "p5", "img_pad") })
	t.Run("invariant", func(t *testing.T) { gputest.Invariant(t, open, 4) })
}
