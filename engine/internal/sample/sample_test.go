package sample

import (
	"errors"
	"math"
	"testing"
)

func TestDrawsFollowTheDistribution(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.5, 0.15, 0.25} {
		logits = append(logits, float32(math.Log(p))+30)
	}
	for name, c := range map[string]struct {
		Settings
		want [4]float64
	}{
		"greedy":     {Settings{TopP: 0.5}, [4]float64{0, 1, 0, 0}},
		"plain":      {Settings{Temperature: 1}, [4]float64{0.1, 0.5, 0.15, 0.25}},
		"cold":       {Settings{Temperature: 0.5}, [4]float64{0.01 / 0.345, 0.25 / 0.345, 0.0225 / 0.345, 0.0625 / 0.345}},
		"frozen":     {Settings{Temperature: 1e-40}, [4]float64{0, 1, 0, 0}},
		"top-p":      {Settings{Temperature: 1, TopP: 0.7}, [4]float64{0, 2.0 / 3, 0, 1.0 / 3}},
		"tiny top-p": {Settings{Temperature: 1, TopP: 1e-9}, [4]float64{0, 1, 0, 0}},
	} {
		const draws = 20000
		var sampler Sampler
		var got [4]float64
		for i := range draws {
			c.Seed = uint64(i % 100) // neighbouring seeds and positions must be independent
			id, err := sampler.Pick(logits, c.Settings, i/100)
			if err != nil {
				t.Fatal(err)
			}
			got[id] += 1.0 / draws
		}
		for id, want := range c.want {
			if math.Abs(got[id]-want) > 0.012 || (want == 0) != (got[id] == 0) {
				t.Errorf("%s: drew %.3f; want %.3f", name, got, c.want)
			}
		}
	}
}

// A journaled job resumes with the draws of the release that began it. The values are SplitMix64's for seed 0.
func TestDrawsNeverChange(t *testing.T) {
	for position, bits := range []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f} {
		if got, want := uniform(0, position), float64(bits>>11)/(1<<53); got != want {
			t.Errorf("draw %d is %v; want %v", position, got, want)
		}
	}
}

func TestBrokenInputIsRefused(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		if _, err := new(Sampler).Pick([]float32{1, float32(bad)}, Settings{}, 0); !errors.Is(err, ErrNotFinite) {
			t.Errorf("a logit of %v gave %v", bad, err)
		}
	}
	for _, s := range []Settings{{Temperature: -1}, {Temperature: math.NaN()}, {TopP: 1.1}, {TopP: -0.1}} {
		if s.Check() == nil {
			t.Errorf("%+v passed", s)
		}
	}
}
