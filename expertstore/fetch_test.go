package expertstore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/expertstore/internal/disk"
)

func TestMissingExpertsAreFetchedOnceAndKept(t *testing.T) {
	m, dirs := newModel(1), folders(t, 2)
	remote := &server{model: m}
	check(t, StartPull(t.Context(), remote, dirs))
	if served := remote.takeServed(); served > m.shardBytes()/10 {
		t.Errorf("fetched %d bytes to start", served)
	}
	// As if "model pull" were running, which keeps the background download out.
	other, err := claim(dirs, PlaceOptions{})
	check(t, err)
	defer other.release()

	for run := range 2 {
		s := mustOpen(t, Options{Remote: remote}, dirs...)
		if s.Fingerprint() != mustOpen(t, Options{}, m.write(t)).Fingerprint() {
			t.Error("the fingerprint differs")
		}
		source, blocks := newSource(t, s, testSlot, 2, 2), expertBlocks(t, s)
		guess := source.Prefetch(blocks[7], Guess)
		wantError(t, guess.Wait(t.Context()), "not there")
		guess.Release()
		m.useExpert(t, source, blocks, 5)
		served, stats := remote.takeServed(), s.Stats()
		if served != int64(blocks[5].Footprint()*(1-run)) || stats.Download.BytesFetched != served || stats.Drives[0].Errors > 0 {
			t.Errorf("run %d fetched %d bytes: %+v", run, served, stats)
		}
		if d := stats.Download; d.MissingBytes < m.shardBytes()*8/10 || d.BytesPerToken != d.MissingBytes/4 {
			t.Errorf("got %+v", d)
		}
	}
}

func TestTheDownloadFinishesBehindAStoreInUse(t *testing.T) {
	m := newModel(1)
	for _, drives := range []int{1, 2} {
		dirs, remote := folders(t, drives), &server{model: m}
		check(t, StartPull(t.Context(), remote, dirs))
		s := mustOpen(t, Options{Remote: remote}, dirs...)
		check(t, m.readAll(t, s))
		eventually(t, "the download is complete", func() bool {
			layouts, _ := filepath.Glob(filepath.Join(dirs[0], "layout-*"))
			report, err := Verify(t.Context(), dirs, VerifyOptions{})
			return err == nil && len(report.Problems) == 0 && len(layouts) == drives-1
		})
		remote.mu.Lock()
		remote.tamper = func(string, int64, []byte) ([]byte, error) { return nil, errors.New("no network") }
		remote.mu.Unlock()
		for _, shard := range s.shards {
			shard.Close() // as after an error
		}
		check(t, m.readAll(t, s))
		s.Close()
		check(t, StartPull(t.Context(), remote, dirs))
		m.wantIn(t, dirs...)
	}
}

func TestASmallDiskKeepsTheTrunkAndTheMostUsedExperts(t *testing.T) {
	const limit = 400_000 // the trunk, the image path and about five experts
	m, dirs := newModel(1), folders(t, 1)
	remote, favourites := &server{model: m}, []int{4, 17}
	check(t, StartPull(t.Context(), remote, dirs))
	for range 2 {
		s := mustOpen(t, Options{Remote: remote, DiskLimit: limit}, dirs...)
		source, blocks := newSource(t, s, testSlot, 1, 1), expertBlocks(t, s)
		use := func(experts ...int) {
			for _, i := range experts {
				m.useExpert(t, source, blocks, i)
			}
		}
		for i := range blocks {
			use(i)
			use(favourites...)
		}
		check(t, m.readAll(t, s))

		remote.takeServed()
		use(favourites...)
		trunk, _ := s.Tensor("layers.1.attention")
		check(t, s.ReadAt(t.Context(), trunk, make([]byte, trunk.Size), 0))
		// Evicting a neighbour cannot take the unit that they share.
		if served, held := remote.takeServed(), allocated(t, dirs[0]); served > 0 || held > limit+16*4096 || held < limit*3/4 {
			t.Errorf("fetched %d bytes again, and holds %d", served, held)
		}
		favourites = []int{9, 22}
	}
}

func allocated(t *testing.T, dir string) (bytes int64) {
	for name := range snapshot(t, dir) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && strings.HasSuffix(name, ".part") {
			bytes += disk.Allocated(info)
		}
	}
	return bytes
}

func TestAFailedFetchIsNamedAndTriedAgain(t *testing.T) {
	m, dirs := newModel(1), folders(t, 1)
	remote := &server{model: m}
	check(t, StartPull(t.Context(), remote, dirs))
	remote.tamper = func(name string, _ int64, _ []byte) ([]byte, error) { return nil, errors.New("no network for " + name) }
	s := mustOpen(t, Options{Remote: remote, DiskLimit: 1}, dirs...)
	wantError(t, m.readAll(t, s), "no network for "+shardFile(2))
	remote.tamper = nil
	check(t, m.readAll(t, s))

	wantError(t, StartPull(t.Context(), remote, []string{"/no/such/drive/k3"}), "plugged in")
	other := mustOpen(t, Options{Remote: &server{model: newModel(2)}, DiskLimit: 1}, dirs...)
	wantError(t, m.readAll(t, other), "another model")
}
