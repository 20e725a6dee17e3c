//go:build linux && gpu

package cuda

import (
	"testing"

	"nightmail/internal/gpu/gputest"
)

func TestCardConformance(t *testing.T) { gputest.Conformance(t, opener(Options{})) }

func TestCardHost(t *testing.T) { gputest.Host(t, opener(Options{ringBytes: 32 << 10})) }

func TestCardGoldens(t *testing.T) { gputest.Goldens(t, opener(Options{}), 24) }

func TestCardInvariant(t *testing.T) { gputest.Invariant(t, opener(Options{}), 215) }

func TestCardSlice(t *testing.T) {
	gputest.Slice(t, map[string]gputest.Opener{"whole card": opener(Options{}), "4 GiB": opener(Options{CardBytes: 4 << 30})})
}

func BenchmarkCard(b *testing.B) { gputest.Benchmark(b, opener(Options{})) }
