package expertstore

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
)

// saveEvery is a number of uses: about 180 tokens of the release.
const saveEvery = 1 << 18

// cache orders the experts that are in memory but not leased, least used first.
type cache struct {
	idle    byUse
	clock   uint64
	counted *Block // a list of every block with a count
	uses    int
	usage   *usage
}

func newCache(slots int, usage *usage) cache {
	return cache{idle: make(byUse, 0, slots), usage: usage}
}

func (c *cache) add(e *entry) {
	c.clock++
	e.cachedAt = c.clock
	heap.Push(&c.idle, e)
}

func (c *cache) remove(e *entry) { heap.Remove(&c.idle, e.cacheIndex) }

func (c *cache) leastUsed() *entry {
	if len(c.idle) == 0 {
		return nil
	}
	return c.idle[0]
}

// recall starts a block's count from what earlier runs saw.
func (c *cache) recall(b *Block) {
	if !b.counted {
		b.counted, b.uses = true, c.usage.recall(b)
		b.nextCounted, c.counted = c.counted, b
	}
}

// count notes a use of a block that is not idle. It reports whether the counts are due to be saved.
func (c *cache) count(b *Block) (save bool) {
	c.recall(b)
	b.uses++
	if c.uses++; c.uses%saveEvery != 0 {
		return false
	}
	c.usage.update(c.counted)
	heap.Init(&c.idle)
	return true
}

// close leaves the blocks to another Source, and reports whether there are counts to save.
func (c *cache) close() (save bool) {
	c.usage.update(c.counted)
	for c.counted != nil {
		b := c.counted
		c.counted, b.counted, b.nextCounted = b.nextCounted, false, nil
	}
	return c.uses > 0
}

// byUse is a heap. Of equally used experts the newest leaves first: layers come round in a cycle, so the oldest
// is the next to be wanted.
type byUse []*entry

func (h byUse) Len() int { return len(h) }

func (h byUse) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].block.uses, h[j].block.uses), cmp.Compare(h[j].cachedAt, h[i].cachedAt)) < 0
}

func (h byUse) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].cacheIndex, h[j].cacheIndex = i, j
}

func (h *byUse) Push(v any) {
	e := v.(*entry)
	e.cacheIndex = len(*h)
	*h = append(*h, e)
}

func (h *byUse) Pop() any { return pop((*[]*entry)(h)) }

// Warm fills the cache: with all the experts if they fit, and otherwise with those that earlier runs used most.
func (s *Source) Warm(ctx context.Context, experts []*Block) error {
	chosen := s.worthCaching(experts)
	leases := make([]*Lease, 0, len(chosen))
	defer func() {
		for _, lease := range leases {
			lease.Release()
		}
	}()
	const ahead = 32
	for i := range chosen {
		for len(leases) < min(i+ahead, len(chosen)) {
			leases = append(leases, s.Prefetch(chosen[len(leases)], warming))
		}
		if err := leases[i].Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) worthCaching(experts []*Block) []*Block {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range experts {
		s.cache.recall(b)
	}
	heap.Init(&s.cache.idle)
	if len(experts) <= s.cacheSlots {
		return experts
	}
	used := slices.DeleteFunc(slices.Clone(experts), func(b *Block) bool { return b.uses == 0 })
	slices.SortStableFunc(used, func(a, b *Block) int { return cmp.Compare(b.uses, a.uses) })
	return used[:min(len(used), s.cacheSlots)]
}
