package decode

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/sample"
	"nightmail/expertstore"
)

// loseDriveMidJob generates with so little memory that every pass reads, and ruins a folder, if one is given, after
// two passes.
func loseDriveMidJob(t *testing.T, dirs []string, lost string) ([][]float32, expertstore.Stats, error) {
	c, err := OpenCheckpoint(dirs, expertstore.Options{}, 0)
	check(t, err)
	defer c.Store.Close()
	var small *plan.TooSmallError
	if _, err := plan.Divide(c.Needs(0), plan.Limits{Host: 1, Sequences: 4, Context: 256}); !errors.As(err, &small) {
		t.Fatalf("got %v", err)
	}
	r, unload := load(t, c, planFor(t, c, plan.Limits{Host: small.Need + 2<<20}), openCPU(t, 1))
	defer unload()
	rec := record(t, r, newPrompt(t, c, []int32{5, 9, 200}), nil, 5, sample.Settings{})
	defer rec.Close()
	for step := 0; !rec.Full() && err == nil; step++ {
		if step == 2 && lost != "" {
			parts, _ := filepath.Glob(filepath.Join(lost, "*", "*"))
			for _, part := range parts {
				check(t, os.Truncate(part, 0))
			}
		}
		err = errors.Join(r.Step(t.Context(), []*Sequence{rec.Sequence}), rec.Err)
	}
	return rec.logits, c.Store.Stats(), err
}

func TestADriveLostInMidJobChangesNoBitOrIsNamed(t *testing.T) {
	want, _, err := loseDriveMidJob(t, []string{tinyDir}, "")
	check(t, err)
	for _, copies := range []int{1, 2} {
		dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
		check(t, expertstore.Place(t.Context(), []string{tinyDir}, dirs, expertstore.PlaceOptions{Copies: copies}))
		got, stats, err := loseDriveMidJob(t, dirs, dirs[1])
		if len(got) < 2 || !slices.EqualFunc(got, want[:len(got)], sameBits) || stats.Drives[1].Errors == 0 {
			t.Errorf("%d copies: other bits in %d tokens, or the drive was not missed: %+v", copies, len(got), stats)
		}
		if named := err != nil && strings.Contains(err.Error(), "drive "+dirs[1]); copies == 1 && !named || copies == 2 && err != nil {
			t.Errorf("%d copies: %v", copies, err)
		}
	}
}
