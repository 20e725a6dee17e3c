package expertstore

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

const testSlot = 256 << 10

func TestRandomLeasesGiveTheRightBytesFromEveryLayout(t *testing.T) {
	m := newModel(1)
	for _, dirs := range [][]string{{m.write(t)}, {m.write(t), m.write(t)}, m.place(t, 1, 1), m.place(t, 3, 1), m.place(t, 4, 2)} {
		s := mustOpen(t, Options{}, dirs...)
		blocks, want := randomBlocks(m, s)
		source := newSource(t, s, testSlot, 12, 8)
		var users sync.WaitGroup
		for user := range uint64(2) {
			users.Go(func() { leaseAtRandom(t, source, blocks, want, rand.New(rand.NewPCG(user, 1))) })
		}
		users.Wait()
		if source.Close(); len(source.free) != 12 {
			t.Errorf("%d of 12 slots came back", len(source.free))
		}
	}
}

// randomBlocks have extents that overlap, are empty, and lie in several shards.
func randomBlocks(m *model, s *Store) (blocks []*Block, want [][][]byte) {
	random, names := rand.New(rand.NewPCG(1, 1)), slices.Sorted(maps.Keys(m.tensors))
	for range 40 {
		var extents []Extent
		var contents [][]byte
		for range random.IntN(4) {
			tensor, _ := s.Tensor(names[random.IntN(len(names))])
			offset := random.Int64N(tensor.Size + 1)
			length := random.Int64N(tensor.Size - offset + 1)
			extents, contents = append(extents, Extent{tensor, offset, length}), append(contents, m.tensors[tensor.Name][offset:][:length])
		}
		blocks, want = append(blocks, s.Block(extents...)), append(want, contents)
	}
	return blocks, want
}

func leaseAtRandom(t *testing.T, source *Source, blocks []*Block, want [][][]byte, random *rand.Rand) {
	for range 60 {
		chosen := random.Perm(len(blocks))[:4]
		var leases []*Lease
		for _, i := range chosen {
			leases = append(leases, source.Prefetch(blocks[i], Kind(random.IntN(3))))
		}
		for n, lease := range leases {
			if random.IntN(3) > 0 {
				if err := lease.Wait(t.Context()); err != nil {
					t.Error(err)
				}
				for extent, content := range want[chosen[n]] {
					if !bytes.Equal(lease.Bytes(extent), content) {
						t.Errorf("block %d has the wrong bytes", chosen[n])
					}
				}
			}
			lease.Release()
		}
	}
}

func TestImpossibleBlocksFailTheirLeases(t *testing.T) {
	s := mustOpen(t, Options{}, newModel(1).write(t))
	source := newSource(t, s, 8192, 2, 2)
	tensor, _ := s.Tensor("layers.0.attention")
	for want, extent := range map[string]Extent{"outside": {tensor, 1, tensor.Size}, "does not fit": {tensor, 0, 9000}, `""`: {Length: 1}} {
		lease := source.Prefetch(s.Block(extent), Expert)
		wantError(t, lease.Wait(t.Context()), want)
		lease.Release()
	}
	wantError(t, s.ReadAt(t.Context(), tensor, make([]byte, 2), tensor.Size-1), "outside")
}

func TestAWarmSourceDoesNotAllocate(t *testing.T) {
	m := newModel(1)
	for _, dirs := range [][]string{{m.write(t)}, m.place(t, 3, 2)} {
		s := mustOpen(t, Options{}, dirs...)
		source, blocks, leases, ctx := newSource(t, s, testSlot, 4, 4), expertBlocks(t, s), make([]*Lease, 4), t.Context()
		token := func() {
			for layer := range slices.Chunk(blocks, len(leases)) {
				for i, b := range layer {
					leases[i] = source.Prefetch(b, Expert)
				}
				check(t, source.WaitAny(ctx, leases))
				for _, lease := range leases {
					check(t, lease.Wait(ctx))
					lease.Release()
				}
			}
		}
		for range 10 {
			token()
		}
		// Each reading thread grows its buffers when it first needs them, so a few remain for a while.
		if allocations := testing.AllocsPerRun(20, token); allocations > 2 {
			t.Errorf("%v allocations for %d reads", allocations, len(blocks))
		}
	}
}

func TestTheMostUsedExpertsStayAndAreRemembered(t *testing.T) {
	m, opts := newModel(1), Options{StateDir: t.TempDir()}
	favourites := []int{3, 11, 20}
	wantCached := func(s *Store, source *Source, blocks []*Block) {
		t.Helper()
		before := s.Stats()
		for _, i := range favourites {
			m.useExpert(t, source, blocks, i)
		}
		if after := s.Stats(); after.BytesRead != before.BytesRead || after.CacheHits != before.CacheHits+3 {
			t.Errorf("before %+v, after %+v", before, after)
		}
	}

	s := mustOpen(t, opts, m.write(t))
	source, blocks := newSource(t, s, testSlot, 4, 1), expertBlocks(t, s)
	for _, i := range slices.Repeat(favourites, 3) {
		m.useExpert(t, source, blocks, i)
	}
	for i := range blocks {
		m.useExpert(t, source, blocks, i)
		lease := source.Prefetch(blockOf(t, s, "layers.0.attention"), Trunk)
		check(t, lease.Wait(t.Context()))
		lease.Release()
	}
	wantCached(s, source, blocks)
	source.Close()

	s = mustOpen(t, opts, m.place(t, 2, 1)...)
	source, blocks = newSource(t, s, testSlot, 4, 1), expertBlocks(t, s)
	check(t, source.Warm(t.Context(), blocks))
	wantCached(s, source, blocks)

	s = mustOpen(t, Options{}, m.write(t))
	source, blocks = newSource(t, s, testSlot, len(blocks)+1, 1), expertBlocks(t, s)
	check(t, source.Warm(t.Context(), blocks))
	wantCached(s, source, blocks)
}

func TestDamagedFrequenciesAreIgnoredAndNewerOnesKept(t *testing.T) {
	m, opts := newModel(1), Options{StateDir: t.TempDir()}
	dir := m.write(t)
	use := func() (remembered int, path string) {
		s := mustOpen(t, opts, dir)
		remembered = len(s.usage.counts)
		source := newSource(t, s, testSlot, 1, 1)
		m.useExpert(t, source, expertBlocks(t, s), 0)
		source.Close()
		return remembered, filepath.Join(opts.StateDir, "expert-uses-"+s.Fingerprint())
	}
	_, path := use()
	flip(t, path, 0.8)
	if remembered, _ := use(); remembered != 0 {
		t.Errorf("took %d counts from a damaged file", remembered)
	}
	newer := append([]byte(usageMagic), usageVersion+1, 1, 2, 3, 4, 5)
	check(t, os.WriteFile(path, newer, 0o600))
	use()
	if data, _ := os.ReadFile(path); !bytes.Equal(data, newer) {
		t.Error("the newer file was changed")
	}
}

// unplug makes a folder's files fail, even those that are open, and returns how to bring them back under a name.
func unplug(t *testing.T, dir string) (plugIn func(dir string)) {
	files := snapshot(t, dir)
	for name := range files {
		check(t, os.Truncate(filepath.Join(dir, name), 0))
	}
	check(t, os.RemoveAll(dir))
	return func(dir string) {
		for name, data := range files {
			check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
			check(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
		}
	}
}

func TestAVanishedDriveIsNamedAndWorksWhenItIsBack(t *testing.T) {
	m := newModel(1)
	for _, dirs := range [][]string{{m.write(t)}, m.place(t, 3, 1)} {
		s, lost := mustOpen(t, Options{}, dirs...), len(dirs)-1
		plugIn := unplug(t, dirs[lost])
		wantError(t, m.readAll(t, s), "drive "+dirs[lost], shardFile(1))
		if stats := s.Stats().Drives[lost]; stats.Errors == 0 || stats.LastError == "" {
			t.Errorf("got %+v", stats)
		}
		plugIn(dirs[lost])
		check(t, m.readAll(t, s))
	}
}

func TestDrivesMayComeBackUnderEachOthersNames(t *testing.T) {
	m := newModel(1)
	dirs := m.place(t, 2, 1)
	s := mustOpen(t, Options{}, dirs...)
	first, second := unplug(t, dirs[0]), unplug(t, dirs[1])
	first(dirs[1])
	second(dirs[0])
	check(t, m.readAll(t, s))
}

func TestTwoCopiesSurviveTheLossOfAnyDrive(t *testing.T) {
	m := newModel(1)
	for _, dirs := range [][]string{{m.write(t), m.write(t)}, m.place(t, 3, 2)} {
		for _, lost := range dirs {
			running := mustOpen(t, Options{}, dirs...)
			plugIn := unplug(t, lost)
			check(t, m.readAll(t, running))
			check(t, m.readAll(t, mustOpen(t, Options{}, dirs...)))
			plugIn(lost)
		}
	}
}

func TestAFlippedBitIsNeverServed(t *testing.T) {
	m := newModel(1)
	for _, suffix := range []string{".part", ".sums"} {
		dirs := m.place(t, 2, 1)
		s := mustOpen(t, Options{}, dirs...)
		flip(t, layoutFile(t, dirs[1], shardFile(2)+suffix), 0.5)
		wantError(t, m.readAll(t, s), "drive "+dirs[1], shardFile(2), "damaged", "--repair")
	}

	// Both copies are damaged within one read, in different units.
	dirs := m.place(t, 2, 2)
	flip(t, layoutFile(t, dirs[0], shardFile(1)+".part"), 0.02)
	flip(t, layoutFile(t, dirs[1], shardFile(1)+".part"), 0.04)
	flip(t, layoutFile(t, dirs[0], shardFile(1)+".part"), 0.09)
	check(t, m.readAll(t, mustOpen(t, Options{}, dirs...)))
}

func TestSoundPartsInTheWrongPlaceAreRefused(t *testing.T) {
	m := newModel(1)
	dirs := m.place(t, 1, 1)
	for _, suffix := range []string{".part", ".sums"} {
		check(t, os.Remove(layoutFile(t, dirs[0], shardFile(1)+suffix)))
		from := layoutFile(t, dirs[0], shardFile(2)+suffix)
		check(t, os.Link(from, filepath.Join(filepath.Dir(from), shardFile(1)+suffix)))
	}
	_, err := Open(dirs, Options{})
	wantError(t, err, shardFile(1), "damaged")
}
