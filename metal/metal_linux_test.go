package metal

import (
	"testing"

	"nightmail/internal/gpu"
	"nightmail/internal/gpu/gputest"
)

func TestConformanceOnAFakeMac(t *testing.T) {
	fake := gputest.NewFake(t, "testdata/libobjc.cpp")
	gputest.Conformance(t, func(sizes gpu.Sizes) (*gpu.Device, error) {
		return open(libraries{fake.Path, fake.Path, fake.Path, fake.Path}, sizes)
	})
}
