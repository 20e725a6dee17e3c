package expertstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/expertstore/internal/drives"
	"nightmail/expertstore/internal/layout"
)

const (
	simLatency = 100 * time.Microsecond
	simExperts = 896
	simChosen  = 16
)

// simulation is a layer of the release under the real Source, scheduler and layout, on drives that only take time.
type simulation struct {
	*layout.Shard
	store   *Store
	source  *Source
	experts []*Block
	random  *rand.Rand

	mu        sync.Mutex
	rates     []float64
	busyUntil []time.Time
	// hung, if set, holds back the reads of drive 0, which then scribble on their memory.
	hung  chan struct{}
	order []int64 // of the pieces' origins
}

func simulate(t testing.TB, rates []float64, copies, slots int) *simulation {
	const trunkBytes = 1_268_567_768
	file := layout.File{Name: "layer", Size: trunkBytes + simExperts*expertBytes}
	site, members := &site{}, []layout.Drive{}
	for i, rate := range rates {
		site.dirs, members = append(site.dirs, fmt.Sprint("ssd", i)), append(members, layout.Drive{BytesPerSecond: rate})
	}
	manifest, err := layout.Plan([]layout.File{file}, members, slices.Repeat([]float64{2}, len(rates)), copies)
	check(t, err)
	sim := &simulation{
		Shard: layout.New(manifest, site.dirs).Shard(file.Name), random: rand.New(rand.NewPCG(6, 6)),
		rates: slices.Clone(rates), busyUntil: make([]time.Time, len(rates)),
	}
	sim.store, err = newStore(site, nil)
	check(t, err)
	t.Cleanup(func() { sim.store.Close() })
	tensor := Tensor{Size: file.Size, shard: &shard{size: file.Size, storage: sim}}
	for i := range int64(simExperts) {
		sim.experts = append(sim.experts, sim.store.Block(Extent{tensor, trunkBytes + i*expertBytes, expertBytes}))
	}
	sim.source = newSource(t, sim.store, 17<<20, slots, slots)
	return sim
}

func (sim *simulation) Split(pieces []drives.Piece, memory []byte, offset int64) []drives.Piece {
	pieces = sim.Shard.Split(pieces, memory, offset)
	for i := range pieces {
		pieces[i].Reader = sim
	}
	return pieces
}

func (sim *simulation) ReadPiece(drive int, p *drives.Piece, _ *drives.Scratch) error {
	sim.mu.Lock()
	if hung := sim.hung; hung != nil && drive == 0 {
		sim.mu.Unlock()
		<-hung
		sim.mu.Lock()
		defer sim.mu.Unlock()
		p.Memory[1<<20] = 0xff
		return drives.ErrDamaged
	}
	start := time.Now().Add(simLatency)
	if sim.busyUntil[drive].After(start) {
		start = sim.busyUntil[drive]
	}
	end := start.Add(time.Duration(float64(p.Length) / sim.rates[drive] * float64(time.Second)))
	sim.busyUntil[drive], sim.order = end, append(sim.order, p.Origin)
	sim.mu.Unlock()
	time.Sleep(time.Until(end))
	return nil
}

func (sim *simulation) setRate(drive int, rate float64) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.rates[drive] = rate
}

// layer returns a layer's experts, read. None comes from the cache.
func (sim *simulation) layer(t testing.TB) (leases []*Lease) {
	for _, expert := range sim.random.Perm(simExperts)[:simChosen] {
		leases = append(leases, sim.source.Prefetch(sim.experts[expert], once))
	}
	for _, lease := range leases {
		check(t, lease.Wait(t.Context()))
	}
	return leases
}

// share reads layers one at a time, and returns the rate of useful bytes over the drives' summed rate.
func (sim *simulation) share(t testing.TB, layers int) float64 {
	start := time.Now()
	for range layers {
		for _, lease := range sim.layer(t) {
			lease.Release()
		}
	}
	sum := 0.0
	for _, rate := range sim.rates {
		sum += rate
	}
	return float64(layers*simChosen*expertBytes) / time.Since(start).Seconds() / sum
}

type scenario struct {
	name   string
	rates  []float64 // GB/s
	copies int
	slowed int // a drive that falls to a tenth in mid-run, or -1
}

func scenarios() (all []scenario) {
	for _, s := range []scenario{
		{name: "2 equal", rates: []float64{7, 7}},
		{name: "4 equal", rates: slices.Repeat([]float64{7}, 4)},
		{name: "8 equal", rates: slices.Repeat([]float64{7}, 8)},
		{name: "7 3 3 1", rates: []float64{7, 3, 3, 1}},
	} {
		all = append(all,
			scenario{s.name, s.rates, 1, -1}, scenario{s.name + ", 2 copies", s.rates, 2, -1},
			scenario{s.name + ", 2 copies, first slowed", s.rates, 2, 0})
	}
	return append(all, scenario{"7 3 3 1, 2 copies, second slowed", []float64{7, 3, 3, 1}, 2, 1})
}

// run scales the rates to a sum, if it is not zero. After a slowing it counts from that moment on.
func (s scenario) run(t testing.TB, sum float64, layers int) float64 {
	rates, total := slices.Clone(s.rates), 0.0
	for _, rate := range rates {
		total += rate
	}
	for i := range rates {
		if rates[i] *= 1e9; sum > 0 {
			rates[i] *= sum / 1e9 / total
		}
	}
	sim := simulate(t, rates, s.copies, simChosen+2)
	if s.slowed >= 0 {
		sim.share(t, 5)
		sim.setRate(s.slowed, rates[s.slowed]/10)
	}
	return sim.share(t, layers)
}

// The clock is simulated, so this judges the scheduling alone and at full rates, over the 92 layers of a token.
func TestDrivesAddUp(t *testing.T) {
	for _, s := range scenarios() {
		share, want := 0.0, 0.9
		if s.slowed >= 0 {
			want = 0.8
		}
		synctest.Test(t, func(t *testing.T) { share = s.run(t, 0, 92) })
		if t.Logf("%s: %.3f", s.name, share); share < want || share > 1 {
			t.Errorf("%s: %.3f of the summed rate, want %v", s.name, share, want)
		}
	}
}

// BenchmarkDrives is TestDrivesAddUp on the real clock and threads, scaled to 4 GB/s in all.
func BenchmarkDrives(b *testing.B) {
	for _, s := range scenarios() {
		b.Run(s.name, func(b *testing.B) {
			b.ReportMetric(100*s.run(b, 4e9, b.N), "%-of-sum")
		})
	}
}

func TestASlowedDriveIsUsedAgainOnceItRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simulate(t, []float64{3e9, 3e9}, 2, simChosen+2)
		sim.setRate(0, 1e7)
		sim.share(t, 30)
		sim.setRate(0, 3e9)
		sim.share(t, 60)
		if share := sim.share(t, 10); share < 0.9 {
			t.Errorf("%.3f of the summed rate", share)
		}
	})
}

func TestAHungDriveIsPassedOverAndCannotSpoilWhatWasServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simulate(t, []float64{3e9, 3e9, 3e9}, 2, simChosen+drives.Depth)
		sim.share(t, 2)
		sim.hung = make(chan struct{})
		if share := sim.share(t, 10); share < 0.55 {
			t.Errorf("%.3f of the rate of three drives", share)
		}
		leases := sim.layer(t)
		close(sim.hung)
		synctest.Wait()
		for _, lease := range leases {
			if slices.Contains(lease.Bytes(0)[:2<<20], 0xff) {
				t.Error("a late read landed in a leased slot")
			}
			lease.Release()
		}
	})
}

func TestAHungDriveWithoutACopyShowsInTheStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simulate(t, []float64{3e9}, 1, 1)
		sim.hung = make(chan struct{})
		defer sim.source.Prefetch(sim.experts[0], Expert).Release()
		defer close(sim.hung)
		time.Sleep(5 * time.Minute)
		if stats := sim.store.Stats().Drives[0]; stats.Errors != 1 || stats.LastError != "no answer for 30s" {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestReadsRunByPriorityAndReleaseCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := simulate(t, []float64{1e9}, 1, 10)
		ask := func(expert int, kind Kind) *Lease {
			defer synctest.Wait()
			return sim.source.Prefetch(sim.experts[expert], kind)
		}
		leases := []*Lease{ask(0, Expert), ask(1, Expert), ask(2, Guess), ask(3, Trunk), ask(4, Guess), ask(5, Trunk), ask(6, Expert)}
		ask(7, Expert).Release()
		leases = append(leases, ask(4, Expert), ask(0, Expert))

		start := time.Now()
		check(t, sim.source.WaitAny(t.Context(), leases))
		if took := time.Since(start); took > 25*time.Millisecond {
			t.Errorf("the first expert, of 17.5 ms, took %v", took)
		}
		for _, lease := range leases {
			check(t, lease.Wait(t.Context()))
			lease.Release()
		}
		var want []int64
		for _, expert := range []int{0, 1, 6, 4, 3, 5, 2} {
			want = append(want, sim.experts[expert].spans[0].offset)
		}
		var got []int64
		for _, origin := range sim.order {
			if !slices.Contains(got, origin) {
				got = append(got, origin)
			}
		}
		if !slices.Equal(got[2:], want[2:]) || len(sim.order) != 3*len(want) {
			t.Errorf("read %v in %d pieces, want %v", got, len(sim.order), want)
		}
	})
}
