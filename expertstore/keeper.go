package expertstore

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/layout"
	"nightmail/expertstore/internal/safetensors"
)

// expertRange is a run of one expert's bytes in a shard that is being fetched.
type expertRange struct {
	start, end int64
	uses       *atomic.Uint32
	held       bool // in part at least; belongs to the keeper
}

// expertRanges takes a header that has been parsed before. The result is in order, and never nil.
func expertRanges(header []byte) []expertRange {
	type tensor struct {
		expert     string
		start, end int64
	}
	var tensors []tensor
	_, _ = safetensors.ParseHeader(header, func(e safetensors.Entry) {
		if expert := expertOf(e.Name); expert != nil {
			tensors = append(tensors, tensor{string(expert), e.Offset, e.Offset + e.Size})
		}
	})
	slices.SortFunc(tensors, func(a, b tensor) int { return cmp.Compare(a.start, b.start) })
	ranges, uses := []expertRange{}, map[string]*atomic.Uint32{}
	for i, t := range tensors {
		if i > 0 && tensors[i-1].expert == t.expert && tensors[i-1].end == t.start {
			ranges[len(ranges)-1].end = t.end
			continue
		}
		uses[t.expert] = cmp.Or(uses[t.expert], new(atomic.Uint32))
		ranges = append(ranges, expertRange{start: t.start, end: t.end, uses: uses[t.expert]})
	}
	return ranges
}

// expertsIn returns the experts that overlap a range of the shard.
func (s *shard) expertsIn(start, end int64) []expertRange {
	from := sort.Search(len(s.experts), func(i int) bool { return s.experts[i].end > start })
	to := sort.Search(len(s.experts), func(i int) bool { return s.experts[i].start >= end })
	return s.experts[from:max(from, to)]
}

func countOnDisk(b *Block) {
	if shard, offset := b.origin(); shard != nil {
		if experts := shard.expertsIn(offset, offset+1); len(experts) > 0 {
			experts[0].uses.Add(1)
		}
	}
}

// keeper stores fetched weights within a limit. The trunk comes first, and then the most used experts.
type keeper struct {
	mu      sync.Mutex
	partial []*shard
	// room is what may still be written, and can be negative. It counts only if the disk is too small.
	room    int64
	bounded bool
	failed  bool

	missing atomic.Int64
	// homeless is the part of the trunk that can never be kept.
	homeless int64
}

// start takes stock, and reports whether the whole model fits.
func (k *keeper) start(s *Store, limit int64) (fits bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var held, missing, trunk int64
	for _, shard := range s.shards {
		if held += shard.size; shard.experts != nil {
			k.partial = append(k.partial, shard)
			lacks, experts := takeStock(shard)
			held, missing, trunk = held-lacks, missing+lacks, trunk+shard.size-experts
		} else {
			trunk += shard.size
		}
	}
	for key, uses := range s.usage.counts {
		if index, offset := splitUsageKey(key); index < len(s.shards) {
			for _, expert := range s.shards[index].expertsIn(offset, offset+1) {
				expert.uses.Store(uses)
			}
		}
	}
	if k.room, err = freeRoom(s.site); limit > 0 {
		k.room = min(k.room, limit-held)
	}
	k.missing.Store(missing)
	k.bounded, k.homeless = k.room < missing, max(0, trunk-held-k.room)
	return !k.bounded, err
}

// takeStock marks the experts that are held. It returns the bytes that the shard lacks, and those of its experts.
func takeStock(shard *shard) (lacks, expertBytes int64) {
	missing := shard.storage.(*layout.Shard).Missing(0, shard.size)
	for i := range shard.experts {
		shard.experts[i].held = true
		expertBytes += shard.experts[i].end - shard.experts[i].start
	}
	for _, r := range missing {
		experts := shard.expertsIn(r.Offset, r.Offset+r.Length)
		for i, e := range experts {
			experts[i].held = e.start < r.Offset || e.end > r.Offset+r.Length
		}
	}
	return layout.Total(missing), expertBytes
}

// freeRoom returns how many more bytes of the model fit, leaving the drives a margin for the rest of the system.
func freeRoom(s *site) (int64, error) {
	const margin = 5 << 30
	l := s.layouts[0]
	free, share := map[int64]int64{}, map[int64]float64{}
	for drive, home := range l.Homes {
		space, err := disk.SpaceOf(s.dirs[home])
		if err != nil {
			return 0, err
		}
		free[space.Device] = space.Free - min(margin, space.Free/10)
		share[space.Device] += l.Share(drive)
	}
	room := float64(math.MaxInt64 / 2)
	for device := range free {
		room = min(room, float64(free[device])/max(share[device], 1e-9))
	}
	return int64(room), nil
}

func (k *keeper) arrived(bytes int64) { k.missing.Add(-bytes) }

func (k *keeper) finish() { k.missing.Store(0) }

// missingBytes returns what is not on disk, and how much of that every token needs.
func (k *keeper) missingBytes() (missing, trunk int64) {
	missing = max(0, k.missing.Load())
	return missing, min(missing, k.homeless)
}

// keep writes whole units if they deserve the room. It returns only its first error.
func (k *keeper) keep(shard *shard, striped *layout.Shard, data []byte, offset int64) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	end := offset + int64(len(data))
	added := layout.Total(striped.Missing(offset, int64(len(data))))
	var err error
	if k.bounded {
		if err = k.makeRoom(added, worth(shard, offset, end)); err == nil && k.room < added {
			return nil
		}
	}
	if err == nil {
		err = striped.Write(data, offset)
	}
	if err != nil {
		if k.failed {
			return nil
		}
		k.failed = true
		return err
	}
	k.room -= added
	k.arrived(added)
	experts := shard.expertsIn(offset, end)
	for i := range experts {
		experts[i].held = true
	}
	return nil
}

// worth is the number of uses of what lies in the middle of a range.
func worth(shard *shard, start, end int64) uint32 {
	middle := (start + end) / 2
	for _, expert := range shard.expertsIn(middle, middle+1) {
		return expert.uses.Load()
	}
	return math.MaxUint32
}

// makeRoom evicts experts with fewer uses. An equal stays, which spares the flash.
func (k *keeper) makeRoom(bytes int64, uses uint32) error {
	for k.room < bytes {
		var victim *shard
		at, fewest := 0, uses
		for _, shard := range k.partial {
			for i := range shard.experts {
				if e := &shard.experts[i]; e.held && e.uses.Load() < fewest {
					victim, at, fewest = shard, i, e.uses.Load()
				}
			}
		}
		if victim == nil {
			return nil
		}
		if err := k.evict(victim, at); err != nil {
			return err
		}
	}
	return nil
}

func (k *keeper) evict(shard *shard, at int) error {
	e, unit := &shard.experts[at], shard.Unit()
	e.held = false
	// A unit at either end goes only if the neighbour that shares it is gone too.
	start, end := disk.RoundUp(e.start, unit), e.end/unit*unit
	if at > 0 {
		if before := &shard.experts[at-1]; !before.held && before.end == e.start && before.start <= e.start/unit*unit {
			start = e.start / unit * unit
		}
	}
	if at+1 < len(shard.experts) {
		if after := &shard.experts[at+1]; !after.held && after.start == e.end && after.end >= disk.RoundUp(e.end, unit) {
			end = disk.RoundUp(e.end, unit)
		}
	}
	if start >= end {
		return nil
	}
	striped := shard.storage.(*layout.Shard)
	freed := end - start - layout.Total(striped.Missing(start, end-start))
	if err := striped.Drop(start, end-start); err != nil {
		return err
	}
	k.room += freed
	k.arrived(-freed)
	return nil
}
