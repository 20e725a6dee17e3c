package sample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLikeliestIsTheFirstOfTheGreatest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		// Few distinct values make ties, and the slicing varies the alignment.
		logits, shift := make([]float32, 2+rng.IntN(100))[rng.IntN(2):], rng.IntN(40)
		for i := range logits {
			logits[i] = float32(rng.IntN(30) - shift)
		}
		if best, finite := likeliest(logits); !finite || best != slices.Index(logits, slices.Max(logits)) {
			t.Fatalf("%v gives %d, %t", logits, best, finite)
		}
		logits[rng.IntN(len(logits))] = math.Float32frombits([]uint32{0x7f800000, 0xff800000, 0x7fc00000, 0xffffffff}[rng.IntN(4)])
		if _, finite := likeliest(logits); finite {
			t.Fatalf("%v is called finite", logits)
		}
	}
}

func TestFalloffIsTheExponential(t *testing.T) {
	f := newFalloff()
	for x := float32(0); x < 90; x += 0.0137 {
		if got, want := float64(f.at(x)), math.Exp(-float64(min(x, mostFall))); math.Abs(got-want) > 3e-7*want {
			t.Fatalf("at %g it is %g; want %g", x, got, want)
		}
	}
}

func BenchmarkPick(b *testing.B) {
	rng, logits := rand.New(rand.NewPCG(1, 1)), make([]float32, 163840)
	for i := range logits {
		logits[i] = float32(rng.NormFloat64())
	}
	for name, settings := range map[string]Settings{"greedy": {}, "sampled": {Temperature: 1}} {
		b.Run(name, func(b *testing.B) {
			var s Sampler
			for b.Loop() {
				if _, err := s.Pick(logits, settings, 1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
