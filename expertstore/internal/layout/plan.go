package layout

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Plan deals shards to drives in proportion to their speed, as far as each one's room allows. Room is a fraction of
// the model's size. If the drives are too small together, it fills them evenly: the caller checks the result.
func Plan(shards []File, drives []Drive, room []float64, copies int) (*Manifest, error) {
	switch {
	case len(drives) > MaxDrives:
		return nil, fmt.Errorf("a layout takes at most %d drives, not %d", MaxDrives, len(drives))
	case copies < 1 || copies > MaxCopies:
		return nil, fmt.Errorf("a layout keeps from 1 to %d copies, not %d", MaxCopies, copies)
	case copies > len(drives):
		return nil, fmt.Errorf("%d copies need at least %d folders, each on a drive of its own", copies, copies)
	}
	var id [6]byte
	_, _ = rand.Read(id[:]) // never fails
	// An expert of the release spans 67 stripes, so that every drive gets its share of each one.
	m := &Manifest{ID: hex.EncodeToString(id[:]), StripeBytes: 256 << 10, UnitBytes: 64 << 10, Drives: drives, Shards: shards}
	if !slices.ContainsFunc(shards, func(f File) bool { return f.Size > 256<<20 }) {
		m.StripeBytes, m.UnitBytes = minStripe, 4<<10
	}

	speeds, limits := make([]float64, len(drives)), make([]float64, len(drives))
	for i, drive := range drives {
		// The margin absorbs the rounding to whole stripes.
		speeds[i], limits[i] = max(drive.BytesPerSecond, 1), min(1, max(room[i]-0.003, 1e-9))
	}
	if sum(limits) < float64(copies) {
		speeds, limits = limits, slices.Repeat([]float64{1}, len(drives))
	}
	m.Lanes = lanes(shares(speeds, limits, float64(copies)), copies)
	return m, nil
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

// shares splits total in proportion to weights, with no share above its limit.
func shares(weights, limits []float64, total float64) []float64 {
	order := make([]int, len(weights))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(limits[a]/weights[a], limits[b]/weights[b]) })
	result := make([]float64, len(weights))
	for n, i := range order {
		weight := 0.0
		for _, j := range order[n:] {
			weight += weights[j]
		}
		result[i] = min(limits[i], total*weights[i]/weight)
		total -= result[i]
	}
	return result
}

// lanes finds sets of drives that give each drive its share. It uses every set that it can, so that the work of a
// slow or lost drive falls on all the others.
func lanes(shares []float64, copies int) []Lane {
	var sets []uint
	for set := range uint(1) << len(shares) {
		if bits.OnesCount(set) == copies {
			sets = append(sets, set)
		}
	}
	weights := slices.Repeat([]float64{1 / float64(len(sets))}, len(sets))
	for range 1000 {
		for drive, share := range shares {
			fit(sets, weights, drive, share)
		}
	}

	var result []Lane
	var dealt int64
	due, total := 0.0, sum(weights)
	for i, set := range sets {
		due += weights[i] / total * maxPeriod
		lane := Lane{Stripes: int64(math.Round(due)) - dealt}
		for drive := range shares {
			if set&(1<<drive) != 0 {
				lane.Drives = append(lane.Drives, drive)
			}
		}
		if dealt += lane.Stripes; lane.Stripes > 0 {
			result = append(result, lane)
		}
	}
	return result
}

// fit is a step of iterative proportional fitting: it scales the sets with and without a drive to its share.
func fit(sets []uint, weights []float64, drive int, share float64) {
	var have [2]float64
	for i, set := range sets {
		have[set>>drive&1] += weights[i]
	}
	if have[0] == 0 || have[1] == 0 {
		return
	}
	want := [2]float64{max(1-share, 0), max(share, 0)}
	for i, set := range sets {
		weights[i] *= want[set>>drive&1] / have[set>>drive&1]
	}
}

// PartBytes returns the room that each drive needs for each shard, checksums included, as [shard][drive].
func (m *Manifest) PartBytes() [][]int64 {
	p := newPattern(m)
	bytes := make([][]int64, len(m.Shards))
	for i, shard := range m.Shards {
		for drive := range m.Drives {
			_, size := p.sections(drive, shard.Size)
			bytes[i] = append(bytes[i], size+m.sumsBytes(size))
		}
	}
	return bytes
}

func (m *Manifest) sumsBytes(partBytes int64) int64 {
	return (partBytes + m.UnitBytes - 1) / m.UnitBytes * sumBytes
}

// Share returns the fraction of the model that a drive holds.
func (m *Manifest) Share(drive int) float64 {
	var own, all int64
	for _, lane := range m.Lanes {
		if all += lane.Stripes; slices.Contains(lane.Drives, drive) {
			own += lane.Stripes
		}
	}
	return float64(own) / float64(all)
}
