package decode

import (
	"slices"
	"testing"
)

func TestATrialFollowsWhatItMeasures(t *testing.T) {
	var trial Trial
	uses := func(secondsWith float64) (used int) {
		for range 1000 {
			if trial.Use(1) {
				trial.Record(true, secondsWith, 2)
				used++
			} else {
				trial.Record(false, 1, 1)
			}
		}
		return used
	}
	if used := uses(3); used > 50 {
		t.Errorf("a loss was used in %d of 1000 passes", used)
	}
	if used := uses(1.2); used < 700 {
		t.Errorf("having become a gain, it was used in %d of 1000 passes", used)
	}
	if used := uses(3); used > 70 {
		t.Errorf("a loss again, it was used in %d of 1000 passes", used)
	}
}

func TestContinuation(t *testing.T) {
	for name, c := range map[string]struct{ inputs, want []int32 }{
		"too short a repeat": {[]int32{1, 2, 9, 8, 1, 2}, nil},
		"a short repeat":     {[]int32{1, 2, 3, 4, 5, 6, 1, 2, 3}, []int32{4, 5}},
		"the longest wins":   {[]int32{0, 1, 2, 3, 4, 5, 6, 1, 2, 3, 7, 0, 1, 2, 3}, []int32{4, 5, 6}},
		"not into an image":  {[]int32{1, 2, 3, 4, -2, -2, 1, 2, 3}, []int32{4}},
	} {
		if got := continuation(c.inputs); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v; want %v", name, got, c.want)
		}
	}
}
