package layout

import (
	"cmp"
	"slices"

	"nightmail/expertstore/internal/disk"
)

// pattern maps between a shard's offsets and those of its lanes.
type pattern struct {
	stripe int64
	lanes  []Lane
	// laneAt gives the lane of each stripe in a period, and places is its inverse.
	laneAt []int
	places [][]int64
}

// newPattern spreads each lane's stripes evenly: the k-th of n lies near (k+½)/n of the period.
func newPattern(m *Manifest) *pattern {
	type turn struct {
		lane int
		k, n int64
	}
	var turns []turn
	for i, lane := range m.Lanes {
		for k := range lane.Stripes {
			turns = append(turns, turn{i, k, lane.Stripes})
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare((2*a.k+1)*b.n, (2*b.k+1)*a.n) })
	p := &pattern{stripe: m.StripeBytes, lanes: m.Lanes, places: make([][]int64, len(m.Lanes))}
	for place, t := range turns {
		p.laneAt = append(p.laneAt, t.lane)
		p.places[t.lane] = append(p.places[t.lane], int64(place))
	}
	return p
}

// before counts a lane's bytes that come before an offset of the shard.
func (p *pattern) before(lane int, offset int64) int64 {
	stripe, period := offset/p.stripe, int64(len(p.laneAt))
	within, own := slices.BinarySearch(p.places[lane], stripe%period)
	bytes := (stripe/period*p.lanes[lane].Stripes + int64(within)) * p.stripe
	if own {
		bytes += offset % p.stripe
	}
	return bytes
}

// inShard returns where a lane's byte lies in the shard.
func (p *pattern) inShard(lane int, offset int64) int64 {
	stripe, n := offset/p.stripe, p.lanes[lane].Stripes
	return (stripe/n*int64(len(p.laneAt))+p.places[lane][stripe%n])*p.stripe + offset%p.stripe
}

// sections returns where each of a drive's lanes starts in its part of a shard, and the part's size.
func (p *pattern) sections(drive int, shardSize int64) (starts []int64, size int64) {
	starts = make([]int64, len(p.lanes))
	for i, lane := range p.lanes {
		if bytes := p.before(i, shardSize); bytes > 0 && slices.Contains(lane.Drives, drive) {
			starts[i] = disk.RoundUp(size, p.stripe)
			size = starts[i] + bytes
		}
	}
	return starts, size
}
