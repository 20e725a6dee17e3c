//go:build gpu

package metal

import (
	"testing"

	"nightmail/internal/gpu"
	"nightmail/internal/gpu/gputest"
)

func openMac(sizes gpu.Sizes) (*gpu.Device, error) { return open(systemLibraries(), sizes) }

func TestMacConformance(t *testing.T) { gputest.Conformance(t, openMac) }

func TestMacHost(t *testing.T) { gputest.Host(t, openMac) }

func TestMacGoldens(t *testing.T) { gputest.Goldens(t, openMac, 24) }

func TestMacInvariant(t *testing.T) { gputest.Invariant(t, openMac, 215) }

func TestMacSlice(t *testing.T) { gputest.Slice(t, map[string]gputest.Opener{"mac": openMac}) }

func BenchmarkMac(b *testing.B) { gputest.Benchmark(b, openMac) }
