package conformance

import (
	"math/rand/v2"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/cpu"
)

// randomScenarios has sizes that nobody chose, small ones more often than large.
func randomScenarios(random *rand.Rand) []scenario {
	upTo := func(n int) int { return 1 + random.IntN(1+random.IntN(n)) }
	queries, keyCols := upTo(20), upTo(80)
	return []scenario{
		product(compute.BF16, upTo(60), upTo(90), upTo(2500), thorough),
		product(compute.BF16, upTo(40), 4*upTo(20), 32+32*upTo(80), thorough),
		product(compute.MXFP4, upTo(60), upTo(90), 32*upTo(80), thorough),
		heads(upTo(4), upTo(70), upTo(70), upTo(600), random.IntN(2) == 0, thorough),
		experts([]int{upTo(3), upTo(60), upTo(9)}, 32*upTo(8), 32*upTo(8), thorough),
		norm(upTo(5), upTo(4), upTo(300), thorough),
		mix(upTo(5), upTo(9), upTo(300), thorough),
		conv(upTo(9), 1+upTo(5), upTo(1500), thorough),
		delta(upTo(6), upTo(3), upTo(140), thorough),
		attention{queries, queries + upTo(1200) - 1, upTo(9), keyCols, upTo(keyCols), random.IntN(2) == 0, 1}.scenario(thorough),
	}
}

func TestCPUOnRandomShapes(t *testing.T) {
	for seed, kernels := range cpu.Kernels() {
		dev, err := cpu.New(cpu.Options{Threads: 2, Kernels: kernels})
		if err != nil {
			t.Fatal(err)
		}
		defer dev.Close()
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		for range 10 {
			for _, s := range randomScenarios(random) {
				if err := withRig(dev, func(r *rig) error { return s.build(r).check() }); err != nil {
					t.Errorf("%s, %s: %v", kernels, s.name, err)
				}
			}
		}
	}
}
