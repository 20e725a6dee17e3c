package bench

import (
	"math"
	"strings"
	"testing"

	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/synthetic"
	"nightmail/internal/testenv"
)

func TestARunMeasuresAndForecasts(t *testing.T) {
	report, err := Run(t.Context(), Options{
		Model: []string{testenv.Repo(t, "testdata/tiny")}, Memory: 1 << 30, Cases: []string{"resident", "trunk", "prefill", "speculation", "forecast"},
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(report.Cases) != 5 {
		t.Fatalf("got %+v", report.Cases)
	}
	for _, c := range report.Cases {
		if (c.Skipped != "") != (c.Name == "trunk") || (c.Skipped == "") != (len(c.Figures) > 0) {
			t.Errorf("got %+v", c)
		}
		for _, f := range c.Figures {
			if !(f.Ratio > 0) || math.IsInf(f.Ratio, 0) {
				t.Errorf("%s: %+v", c.Name, f)
			}
		}
	}
	if f := report.Forecast; f.Here.Impossible == "" || f.WholeTrunk.TokenSeconds <= 0 {
		t.Errorf("1 GiB cannot run the full model, and 106 GiB can: %+v", f)
	}
	if text := report.String(); !strings.Contains(text, "FORECAST") || !strings.Contains(text, "too little memory") {
		t.Errorf("got\n%s", text)
	}
}

func TestTheSliceFitsTheMachine(t *testing.T) {
	const gib = 1 << 30
	for _, c := range []struct {
		memory, disk    int64
		layers, experts int
	}{{100, 500, 4, 128}, {12, 500, 4, 64}, {100, 14, 4, 64}, {5, 500, 2, 48}} {
		got, err := chooseSlice(plan.Limits{Host: c.memory * gib}, c.disk*gib, false)
		if err != nil || got.Text.Layers != c.layers || got.Text.Experts != c.experts || synthetic.Size(got) > c.disk*gib {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
	if _, err := chooseSlice(plan.Limits{Host: 100 * gib}, 3*gib, false); err == nil || !strings.Contains(err.Error(), "--dir") {
		t.Errorf("a full disk gave %v", err)
	}
}

func TestVerdicts(t *testing.T) {
	for want, f := range map[string]Figure{
		"at most 1.3: met":                  figure(1.3, "", 1, "").atMost(1.3),
		"at least 2.5: missed":              figure(2.4, "", 1, "").atLeast(2.5),
		"at least 0.8, at most 1.2: missed": figure(2.5, "", 2, "").atLeast(0.8).atMost(1.2),
	} {
		if got := f.verdict(); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
