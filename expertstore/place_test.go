package expertstore

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestPlaceLeavesTheSourceAloneAndNeedsItNoMore(t *testing.T) {
	m := newModel(1)
	source, dirs := m.write(t), folders(t, 3)
	fingerprint := mustOpen(t, Options{}, source).Fingerprint()
	check(t, Place(t.Context(), []string{source}, dirs, PlaceOptions{}))
	if !maps.EqualFunc(snapshot(t, source), m.files, bytes.Equal) {
		t.Error("the source changed")
	}
	check(t, os.RemoveAll(source))

	check(t, os.Rename(dirs[0], dirs[0]+" 1"))
	dirs = []string{dirs[2], dirs[0] + " 1", dirs[1]}
	m.wantIn(t, dirs...)
	if mustOpen(t, Options{}, dirs...).Fingerprint() != fingerprint {
		t.Error("the fingerprint changed")
	}
	_, err := Open(dirs[:2], Options{})
	wantError(t, err, "drive 2 of 3", dirs[2])
}

func TestThePlanFollowsSpeedWithinFreeSpace(t *testing.T) {
	m := newModel(1)
	source, dirs, size := []string{m.write(t)}, folders(t, 3), m.shardBytes()
	speed := map[string]float64{dirs[0]: 6e9, dirs[1]: 3e9, dirs[2]: 1e9}
	plan := func(free map[string]int64) (shares []float64, err error) {
		opts := onDrives(1, speed, free)
		opts.Approve = func(p Plan) bool {
			for _, drive := range p.Drives {
				shares = append(shares, float64(drive.Bytes)/float64(size))
			}
			return false
		}
		return shares, Place(t.Context(), source, dirs, opts)
	}
	near := func(a, b float64) bool { return math.Abs(a-b) < 0.05 }
	if shares, err := plan(nil); err != nil || !slices.EqualFunc(shares, []float64{0.6, 0.3, 0.1}, near) {
		t.Errorf("got %v, %v", shares, err)
	}
	if shares, err := plan(map[string]int64{dirs[0]: size / 5}); err != nil || !slices.EqualFunc(shares, []float64{0.18, 0.61, 0.21}, near) {
		t.Errorf("got %v, %v", shares, err)
	}
	_, err := plan(map[string]int64{dirs[0]: size / 4, dirs[1]: size / 4, dirs[2]: size / 4})
	wantError(t, err, dirs[1], "free space")
	if left, _ := os.ReadDir(filepath.Dir(dirs[0])); len(left) > 0 {
		t.Errorf("a plan left %v behind", left)
	}
}

func TestPlaceRefuses(t *testing.T) {
	m := newModel(1)
	source, place := m.write(t), func(source string, copies int, dirs ...string) error {
		return Place(t.Context(), []string{source}, dirs, onDrives(copies, nil, nil))
	}
	wantError(t, place(source, 1, source, t.TempDir()), "plain shards")
	wantError(t, place(source, 2, t.TempDir()), "2 copies need at least 2 folders")
	wantError(t, place(source, 1, newModel(2).place(t, 1, 1)...), "another model")
	wantError(t, place(t.TempDir(), 1, t.TempDir()), "no model")

	own := t.TempDir()
	check(t, os.WriteFile(filepath.Join(own, configName), []byte("mine"), 0o644))
	wantError(t, place(source, 1, own), configName, "overwritten")

	busy, err := claim([]string{t.TempDir()}, PlaceOptions{})
	check(t, err)
	defer busy.release()
	wantError(t, place(source, 1, busy.dirs...), "another nightmail")

	cache := m.writeCache(t)
	flip(t, filepath.Join(cache, "blobs", hashOf(m.files[shardFile(2)])), 0.9)
	wantError(t, place(cache, 1, t.TempDir()), shardFile(2), "does not match its hash")
}

// interrupt returns options that cancel the work after so many reports of progress.
func interrupt(t *testing.T, opts PlaceOptions, reports int) (context.Context, PlaceOptions) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	opts.Progress = func(string, int64, int64) {
		if reports--; reports <= 0 {
			cancel()
		}
	}
	return ctx, opts
}

func TestPlaceResumesAndRewritesWhatAPowerCutTore(t *testing.T) {
	m := newModel(1)
	source, dirs := []string{m.write(t)}, folders(t, 2)
	ctx, opts := interrupt(t, onDrives(1, nil, nil), 6)
	if err := Place(ctx, source, dirs, opts); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	_, err := Open(dirs, Options{})
	wantError(t, err, "model place")
	parts, _ := filepath.Glob(filepath.Join(dirs[0], "*", "*.part"))
	for _, part := range parts {
		if _, err := os.Stat(part[:len(part)-len(".part")] + ".sha256"); err != nil {
			check(t, os.Truncate(part, 5000)) // the checksums reached the disk, and the bytes did not
		}
	}

	resumedAt := int64(-1)
	opts.Progress = func(_ string, done, _ int64) {
		if resumedAt < 0 {
			resumedAt = done
		}
	}
	check(t, Place(t.Context(), source, []string{dirs[1], dirs[0]}, opts))
	if m.wantIn(t, dirs...); resumedAt <= 0 {
		t.Error("it started again from nothing")
	}
}

func TestDrivesAreAddedAndRetiredWithTheModelUsableThroughout(t *testing.T) {
	m := newModel(1)
	dirs := append(m.place(t, 2, 2), t.TempDir())
	change := func(source string, targets []string) {
		for interruptions := 0; ; interruptions++ {
			ctx, opts := interrupt(t, onDrives(0, nil, nil), 9)
			err := Place(ctx, []string{source}, targets, opts)
			if err == nil && interruptions > 0 {
				return
			}
			if !errors.Is(err, context.Canceled) {
				t.Fatalf("after %d interruptions: %v", interruptions, err)
			}
			check(t, m.readAll(t, mustOpen(t, Options{}, dirs...)))
		}
	}
	change(dirs[0], dirs)
	m.wantIn(t, dirs...)

	retired := snapshot(t, dirs[0])
	change(dirs[0], dirs[1:])
	if m.wantIn(t, dirs[1:]...); !maps.EqualFunc(snapshot(t, dirs[0]), retired, bytes.Equal) {
		t.Error("the retired drive changed")
	}
	layoutFile(t, dirs[1], "manifest.json") // only one is left
	check(t, m.readAll(t, mustOpen(t, Options{}, dirs[2])))
}

func TestANewerLayoutIsRefusedUntouched(t *testing.T) {
	m := newModel(1)
	dirs := m.place(t, 1, 1)
	check(t, os.WriteFile(layoutFile(t, dirs[0], "manifest.json"), []byte(`{"version": 2}`), 0o644))
	before := snapshot(t, dirs[0])
	_, openErr := Open(dirs, Options{})
	_, repairErr := Verify(t.Context(), dirs, VerifyOptions{Repair: true})
	for _, err := range []error{
		openErr, repairErr,
		Place(t.Context(), []string{m.write(t)}, dirs, PlaceOptions{}), Pull(t.Context(), &server{model: m}, dirs, PlaceOptions{}),
	} {
		wantError(t, err, "newer nightmail")
	}
	if !maps.EqualFunc(snapshot(t, dirs[0]), before, bytes.Equal) {
		t.Error("it was changed")
	}
}
