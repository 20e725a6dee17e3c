package expertstore

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"nightmail/expertstore/internal/disk"
)

func TestPullResumesWithoutFetchingAnythingTwice(t *testing.T) {
	m := newModel(1)
	for _, drives := range []int{1, 3} {
		dirs, opts := folders(t, drives), onDrives(min(drives, 2), nil, nil)
		remote := &server{model: m, tamper: func(_ string, _ int64, data []byte) ([]byte, error) {
			if len(data) > 200<<10 {
				return data[:200<<10], errors.New("the connection was cut")
			}
			return data, nil
		}}
		wantError(t, Pull(t.Context(), remote, dirs, opts), "cut")
		_, err := Open(dirs, Options{})
		wantError(t, err, shardFile(1), "model pull", "fetch_missing")

		remote.tamper = nil
		check(t, Pull(t.Context(), remote, dirs, opts))
		check(t, Pull(t.Context(), remote, dirs, opts))
		// Only the last, partial unit of an interrupted shard is fetched again.
		if extra := remote.takeServed() - m.shardBytes(); extra < 0 || extra > 2*4096 {
			t.Errorf("fetched %d bytes more than the model", extra)
		}
		if m.wantIn(t, dirs...); drives == 1 {
			m.wantPlain(t, dirs[0])
		}
	}
}

func TestPullKeepsWhatIsRightInAnExistingDownload(t *testing.T) {
	m := newModel(1)
	remote, cache := &server{model: m}, m.writeCache(t)
	check(t, Pull(t.Context(), remote, []string{cache}, PlaceOptions{}))
	if served := remote.takeServed(); served > 0 {
		t.Errorf("fetched %d bytes for a full cache", served)
	}

	dir := m.write(t)
	flip(t, filepath.Join(dir, shardFile(1)), 0.9)
	flip(t, filepath.Join(dir, configName), 0.5)
	check(t, os.Truncate(filepath.Join(dir, shardFile(4)), 100))
	check(t, Pull(t.Context(), remote, []string{dir}, PlaceOptions{}))
	if m.wantPlain(t, dir); remote.takeServed() != int64(len(m.files[shardFile(1)])+len(m.files[shardFile(4)])) {
		t.Error("it did not fetch just the two bad shards")
	}
}

func TestPullRetriesAWrongHashAndThenNamesTheFile(t *testing.T) {
	m := newModel(1)
	for _, name := range []string{shardFile(2), configName} {
		dirs, spoilt := folders(t, 1), fetchAttempts+1
		remote := &server{model: m, tamper: func(file string, _ int64, data []byte) ([]byte, error) {
			if file == name && spoilt > 0 {
				data[len(data)/2], spoilt = ^data[len(data)/2], spoilt-1
			}
			return data, nil
		}}
		wantError(t, Pull(t.Context(), remote, dirs, PlaceOptions{}), name, "wrong hash")
		if _, err := os.Stat(filepath.Join(dirs[0], name)); err == nil {
			t.Errorf("a wrong %s was kept", name)
		}
		check(t, Pull(t.Context(), remote, dirs, PlaceOptions{}))
		m.wantPlain(t, dirs[0])
	}
}

func TestPullFallsBackOnWholeFiles(t *testing.T) {
	m, dirs := newModel(1), folders(t, 2)
	remote := &server{model: m, tamper: func(_ string, offset int64, data []byte) ([]byte, error) {
		if offset > 0 {
			return nil, ErrNoRanges
		}
		return data, nil
	}}
	check(t, startLayout(t.Context(), dirs, remote))
	site, err := survey(dirs)
	check(t, err)
	shard := site.layouts[0].Shard(shardFile(1))
	check(t, errors.Join(shard.Prepare(), shard.Write(m.files[shardFile(1)][:8192], 0)))
	check(t, Pull(t.Context(), remote, dirs, PlaceOptions{}))
	m.wantIn(t, dirs...)
}

func TestPullRefusesBeforeTheFirstByte(t *testing.T) {
	m, dirs := newModel(1), folders(t, 2)
	refusing := &server{model: m, tamper: func(string, int64, []byte) ([]byte, error) { return nil, errors.New("a byte was fetched") }}
	pull := func(opts PlaceOptions, dirs ...string) error { return Pull(t.Context(), refusing, dirs, opts) }

	wantError(t, pull(onDrives(1, nil, map[string]int64{dirs[0]: m.shardBytes() - 1}), dirs[0]), dirs[0], "free space")
	oneDrive := PlaceOptions{space: func(string) (disk.Space, error) { return disk.Space{Free: m.shardBytes() * 3 / 4}, nil }}
	wantError(t, pull(oneDrive, dirs...), "free space")
	wantError(t, pull(PlaceOptions{}, newModel(2).place(t, 1, 1)...), "another model")

	check(t, startLayout(t.Context(), dirs, &server{model: m}))
	wantError(t, pull(PlaceOptions{}, dirs[0]), "drive 2 of 2", dirs[1])
	wantError(t, pull(PlaceOptions{}, dirs[0], dirs[1], t.TempDir()), "other folders")

	delete(m.files, shardFile(2))
	wantError(t, pull(PlaceOptions{}, t.TempDir()), "lacks "+shardFile(2))
}
