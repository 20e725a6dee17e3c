package expertstore

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// verify returns the descriptions of what is left wrong, as one error, and the number of repairs.
func verify(t *testing.T, dirs []string, opts VerifyOptions) (repaired int, left error) {
	t.Helper()
	report, err := Verify(t.Context(), dirs, opts)
	check(t, err)
	for _, p := range report.Problems {
		if p.Repaired {
			repaired++
			if strings.Contains(p.Description, "run '") || strings.Contains(p.Description, "plug it in") {
				t.Errorf("a repaired problem still asks for its cure: %s", p.Description)
			}
		} else {
			left = errors.Join(left, errors.New(p.Description))
		}
	}
	return repaired, left
}

func wantRepair(t *testing.T, dirs []string, opts VerifyOptions, words ...string) {
	t.Helper()
	before := snapshot(t, dirs[0])
	_, left := verify(t, dirs, opts)
	if wantError(t, left, words...); !maps.EqualFunc(snapshot(t, dirs[0]), before, bytes.Equal) {
		t.Error("checking changed something")
	}
	opts.Repair = true
	if repaired, left := verify(t, dirs, opts); repaired == 0 || left != nil {
		t.Fatalf("%d repaired, left: %v", repaired, left)
	}
}

func TestALayoutIsMendedFromItsCopies(t *testing.T) {
	m := newModel(1)
	dirs := m.place(t, 3, 2)
	whole := snapshot(t, dirs[0])
	damaged := []string{
		layoutFile(t, dirs[0], shardFile(1)+".part"), layoutFile(t, dirs[0], shardFile(2)+".sums"),
		layoutFile(t, dirs[0], "manifest.json"), filepath.Join(dirs[0], configName),
	}
	for _, path := range damaged {
		flip(t, path, 0.1)
	}
	flip(t, layoutFile(t, dirs[0], shardFile(3)+".sha256"), 0.5)
	check(t, os.Remove(filepath.Join(dirs[0], indexName)))
	check(t, m.readAll(t, mustOpen(t, Options{}, dirs...)))
	wantRepair(t, dirs, VerifyOptions{}, damaged[0], shardFile(2), damaged[2], damaged[3], shardFile(3), indexName)
	if !maps.EqualFunc(snapshot(t, dirs[0]), whole, bytes.Equal) {
		t.Error("the drive is not as it was")
	}

	check(t, os.Truncate(layoutFile(t, dirs[1], shardFile(1)+".part"), 1234))
	check(t, os.Remove(layoutFile(t, dirs[2], shardFile(2)+".part")))
	wantRepair(t, dirs, VerifyOptions{}, dirs[1], dirs[2])
	m.wantIn(t, dirs...)
}

func TestADeadDriveIsRebuiltOnANewOne(t *testing.T) {
	m := newModel(1)
	for copies, remote := range map[int]Remote{1: &server{model: m}, 2: nil} {
		dirs := m.place(t, 3, copies)
		dead := dirs[1]
		_, left := verify(t, []string{dirs[0], dirs[2]}, VerifyOptions{Repair: true, Remote: remote})
		wantError(t, left, dead, "empty folder")
		dirs[1] += "-new"
		wantRepair(t, dirs, VerifyOptions{Remote: remote}, dead)
		m.wantIn(t, dirs...)
	}
}

func TestARetiredDriveIsMissedUntilItsShardsHaveMoved(t *testing.T) {
	dirs := newModel(1).place(t, 2, 1)
	ctx, opts := interrupt(t, PlaceOptions{}, 2)
	wantError(t, Place(ctx, dirs[:1], dirs[1:], opts), "canceled")
	_, left := verify(t, dirs[1:], VerifyOptions{})
	wantError(t, left, shardFile(2), dirs[0])
}

func TestOneCopyIsMendedFromTheServerOnlyIfThatHasTheSameModel(t *testing.T) {
	m := newModel(1)
	remote, dirs := &server{model: m}, m.place(t, 2, 1)
	flip(t, layoutFile(t, dirs[0], shardFile(2)+".part"), 0.5)
	before := snapshot(t, dirs[0])
	_, left := verify(t, dirs, VerifyOptions{Repair: true, Remote: &server{model: newModel(2)}})
	if wantError(t, left, shardFile(2), "another model"); !maps.EqualFunc(snapshot(t, dirs[0]), before, bytes.Equal) {
		t.Error("a failed repair changed something")
	}

	for _, dir := range dirs {
		flip(t, filepath.Join(dir, configName), 0.5)
	}
	_, err := Open(dirs, Options{})
	wantError(t, err, configName, "--repair")
	wantRepair(t, dirs, VerifyOptions{Remote: remote}, shardFile(2), configName)
	if m.wantIn(t, dirs...); remote.takeServed() != 4096 {
		t.Error("it did not fetch just the damaged unit")
	}
}

func TestPlainFilesAreCheckedAgainstAnyHashThatIsKnown(t *testing.T) {
	m := newModel(1)
	remote := &server{model: m}
	known, _ := remote.Files(t.Context())
	pulled := folders(t, 1)
	check(t, Pull(t.Context(), remote, pulled, PlaceOptions{}))
	for dir, known := range map[string][]File{pulled[0]: nil, snapshotOf(m.writeCache(t)): nil, m.write(t): known} {
		flip(t, filepath.Join(dir, shardFile(1)), 0.9)
		flip(t, filepath.Join(dir, indexName), 0)
		check(t, os.Remove(filepath.Join(dir, shardFile(2))))
		wantRepair(t, []string{dir}, VerifyOptions{Known: known, Remote: remote}, shardFile(1), shardFile(2), indexName)
		m.wantPlain(t, dir)
	}

	// Other weights of the same shape are not a damaged release.
	tuned := newModel(2)
	dir := tuned.write(t)
	report, err := Verify(t.Context(), []string{dir}, VerifyOptions{Known: known, Repair: true, Remote: remote})
	if tuned.wantPlain(t, dir); err != nil || len(report.Problems) > 0 || len(report.Unproven) != 4 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestPlainCopiesWithoutAHashAreJudgedByEachOther(t *testing.T) {
	m := newModel(1)
	dirs := []string{m.write(t), m.write(t), m.write(t)}
	flip(t, filepath.Join(dirs[0], shardFile(1)), 0.9)
	check(t, os.Truncate(filepath.Join(dirs[1], shardFile(2)), 9000))
	repaired, left := verify(t, dirs[:2], VerifyOptions{Repair: true})
	if wantError(t, left, shardFile(1), "no hash tells"); repaired != 1 || strings.Contains(left.Error(), shardFile(2)) {
		t.Errorf("%d repaired, left: %v", repaired, left)
	}
	wantRepair(t, dirs, VerifyOptions{}, filepath.Join(dirs[0], shardFile(1)))
	for _, dir := range dirs {
		m.wantPlain(t, dir)
	}
}
