package forecast

import (
	"fmt"
	"math"
	"testing"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
	"nightmail/internal/machine"
)

func TestCountsMatchTheRelease(t *testing.T) {
	m := New(k3.NewLanguage(&k3.Released().Text))
	for _, c := range []struct{ got, want float64 }{
		{m.TrunkBytes(), 111.1e9}, {m.RoutedBytes(), 25.83e9}, {m.PromptFLOPs() + 2*m.head, 208.4e9},
	} {
		if math.Abs(c.got/c.want-1) > 0.002 {
			t.Errorf("got %g; want %g", c.got, c.want)
		}
	}
}

func TestTheSlowResourceSetsThePace(t *testing.T) {
	m := New(k3.NewLanguage(&k3.Released().Text))
	streaming := plan.Plan{Streamed: 100e9}
	if seconds, bound := m.Token(streaming, Rates{Weights: 1e15, Drives: 1e9}); bound != Drives || math.Abs(seconds-125.83) > 0.01 {
		t.Errorf("with a slow drive: %v s, bound by %s", seconds, bound)
	}
	if seconds, bound := m.Token(streaming, Rates{Weights: 1e9, Drives: 1e15}); bound != Memory || math.Abs(seconds-136.9) > 0.1 {
		t.Errorf("with slow memory: %v s, bound by %s", seconds, bound)
	}
}

func TestAMeasuredTokenGivesBackItsRate(t *testing.T) {
	m := New(k3.NewLanguage(&k3.Released().Text))
	for _, r := range []Rates{{Weights: 20e9, Drives: 2e9}, {Weights: 20e9, Drives: 200e9}, {Weights: 400e9, Drives: 20e9}} {
		seconds, _ := m.Token(plan.Plan{}, r)
		if got := m.WeightsRate(seconds, m.RoutedBytes()/r.Drives); math.Abs(got/r.Weights-1) > 1e-9 {
			t.Errorf("%+v: a token of %v s gives %v", r, seconds, got)
		}
	}
}

// The figures for a 128 GB laptop in docs/performance.md. Its rates are assumptions.
func Example_laptop() {
	full := k3.NewLanguage(&k3.Released().Text)
	budget := machine.Memory{Total: 128 << 30, Available: 128 << 30}.Spare()
	p, _ := plan.Divide(decode.LanguageNeeds(full, full.ExpertBytes(), 0), plan.Limits{Host: budget})
	for _, r := range []Rates{{Weights: 400e9, FLOPs: 5e12, Drives: 20e9}, {Weights: 150e9, FLOPs: 0.6e12, Drives: 20e9}} {
		token, _ := New(full).Token(p, r)
		prompt, _ := New(full).Prompt(512, p, r)
		fmt.Printf("%.2f tokens/s, %.0f s for 512 tokens\n", 1/token, prompt)
	}
	// Output:
	// 0.67 tokens/s, 80 s for 512 tokens
	// 0.55 tokens/s, 176 s for 512 tokens
}
