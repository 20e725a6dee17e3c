package expertstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/drives"
)

// Kind says how soon a block is needed and whether it is worth keeping.
type Kind uint8

// The kinds.
const (
	// Expert is needed now. It is counted, and cached if it is among the most used.
	Expert Kind = iota
	// Guess may be needed soon. It is read when the drives have nothing else to do, until someone asks for
	// the same block as an Expert.
	Guess
	// Trunk is read ahead, in order, after any Expert. It is never cached.
	Trunk

	// once is needed now and never again.
	once
	// warming fills the cache without counting as a use.
	warming
)

func (k Kind) priority() drives.Priority {
	switch k {
	case Guess:
		return drives.Idle
	case Trunk, warming:
		return drives.Ahead
	}
	return drives.Urgent
}

var errClosed = errors.New("the model's store is closed")

// Source reads blocks into slots of its caller's memory, and keeps the most used experts there.
// Any goroutine may use it.
type Source struct {
	store      *Store
	memory     []byte
	slotBytes  int
	cacheSlots int
	// fetches ends when the source closes.
	fetches     context.Context
	stopFetches context.CancelFunc

	mu       sync.Mutex
	free     []int    // slots
	waiting  []*entry // for a slot, in order of priority and then of arrival
	cache    cache
	loading  int
	watchers []chan struct{}
	closed   bool
	saving   sync.WaitGroup

	entries pool[entry]
	leases  pool[Lease]
	loads   pool[load]
	signals []chan struct{}
}

// entry is a block that is leased or cached.
type entry struct {
	block    *Block
	leases   int
	priority drives.Priority
	keep     bool
	// loads are the read in progress and its rival, if a drive was late.
	loads [2]*load

	// Slot and err are fixed once ready is set. A failed entry has no slot.
	ready atomic.Bool
	slot  int
	err   error

	cacheIndex int
	cachedAt   uint64
}

const noSlot = -1

// pool recycles values. Unlike sync.Pool it never forgets one, so a warm Source does not allocate.
type pool[T any] []*T

func (p *pool[T]) get() *T {
	if len(*p) == 0 {
		return new(T)
	}
	return pop((*[]*T)(p))
}

func (p *pool[T]) put(v *T) { *p = append(*p, v) }

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	v := (*stack)[last]
	*stack = (*stack)[:last]
	return v
}

// NewSource cuts page-aligned memory into slots of slotBytes, a multiple of 4096. The caller holds at most about
// streamSlots leases at a time; the other slots cache experts.
func (s *Store) NewSource(memory []byte, slotBytes, streamSlots int) *Source {
	source := &Source{store: s, memory: memory, slotBytes: slotBytes / disk.Align * disk.Align}
	source.fetches, source.stopFetches = context.WithCancel(context.Background())
	if source.slotBytes > 0 {
		for slot := len(memory)/source.slotBytes - 1; slot >= 0; slot-- {
			source.free = append(source.free, slot)
		}
	}
	source.cacheSlots = max(0, len(source.free)-streamSlots)
	source.cache = newCache(len(source.free), s.usage)
	return source
}

func (s *Source) slot(slot int) []byte {
	return s.memory[slot*s.slotBytes:][:s.slotBytes]
}

// Prefetch asks for a block and returns at once. The read starts when a slot is free, and is shared with other
// leases of the block. Every lease must be released.
func (s *Source) Prefetch(b *Block, kind Kind) *Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := b.entry
	if kind == Expert {
		s.store.countUse(b, e != nil && e.ready.Load())
	}
	switch {
	case e == nil:
		e = s.admit(b, kind.priority())
	case e.leases == 0:
		s.cache.remove(e)
	case kind.priority() < e.priority:
		s.promote(e, kind.priority())
	}
	if kind == Expert && s.cache.count(b) {
		s.saving.Go(s.store.usage.save)
	}
	e.leases++
	e.keep = e.keep || kind != Trunk && kind != once
	s.dispatch()

	lease := s.leases.get()
	*lease = Lease{source: s, entry: e}
	return lease
}

func (s *Source) admit(b *Block, priority drives.Priority) *entry {
	e := s.entries.get()
	*e = entry{block: b, priority: priority, slot: noSlot, err: b.err}
	switch footprint := b.Footprint(); {
	case s.closed:
		e.err = errClosed
	case footprint > min(s.slotBytes, len(s.memory)):
		e.err = fmt.Errorf("a block of %d bytes does not fit a slot of %d", footprint, min(s.slotBytes, len(s.memory)))
	case footprint > 0:
		b.entry = e
		s.enqueue(e)
		return e
	}
	e.ready.Store(true)
	return e
}

func (s *Source) enqueue(e *entry) {
	at := len(s.waiting)
	for at > 0 && s.waiting[at-1].priority > e.priority {
		at--
	}
	s.waiting = slices.Insert(s.waiting, at, e)
}

// dequeue reports whether e was waiting for a slot.
func (s *Source) dequeue(e *entry) bool {
	at := slices.Index(s.waiting, e)
	if at >= 0 {
		s.waiting = slices.Delete(s.waiting, at, at+1)
	}
	return at >= 0
}

func (s *Source) promote(e *entry, priority drives.Priority) {
	e.priority = priority
	if s.dequeue(e) {
		s.enqueue(e)
	}
	for _, l := range e.loads {
		if l != nil {
			s.store.drives.Promote(&l.request, priority)
		}
	}
}

// dispatch starts as many waiting reads as there are slots for.
func (s *Source) dispatch() {
	for len(s.waiting) > 0 {
		slot := s.takeSlot()
		if slot == noSlot {
			return
		}
		e := s.waiting[0]
		s.dequeue(e)
		e.loads[0] = s.startLoad(e, slot, 0)
	}
}

// takeSlot returns a free slot, or else that of the least used expert.
func (s *Source) takeSlot() int {
	if len(s.free) == 0 {
		e := s.cache.leastUsed()
		if e == nil {
			return noSlot
		}
		s.cache.remove(e)
		s.discard(e)
	}
	return pop(&s.free)
}

// discard forgets an entry that has no leases.
func (s *Source) discard(e *entry) {
	s.dequeue(e)
	s.abandonLoads(e)
	if e.slot != noSlot {
		s.free = append(s.free, e.slot)
	}
	if e.block.entry == e {
		e.block.entry = nil
	}
	s.entries.put(e)
}

// finish makes an entry ready. A failure is not remembered, so asking again reads again.
func (s *Source) finish(e *entry, slot int, err error) {
	s.abandonLoads(e)
	e.slot, e.err = slot, err
	if err != nil {
		e.block.entry = nil
	}
	e.ready.Store(true)
}

// await returns once done, which runs under the lock, is true.
func (s *Source) await(ctx context.Context, done func() bool) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.signals) == 0 {
		s.signals = append(s.signals, make(chan struct{}, 1))
	}
	signal := pop(&s.signals)
	s.watchers = append(s.watchers, signal)
	for err == nil && !done() {
		s.mu.Unlock()
		select {
		case <-signal:
		case <-ctx.Done():
			err = ctx.Err()
		}
		s.mu.Lock()
	}
	at := slices.Index(s.watchers, signal)
	s.watchers = slices.Delete(s.watchers, at, at+1)
	s.signals = append(s.signals, signal)
	return err
}

func (s *Source) wakeWatchers() {
	for _, signal := range s.watchers {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}

// WaitAny returns when one of the leases is ready, or at once if there are none. Nil leases are skipped.
func (s *Source) WaitAny(ctx context.Context, leases []*Lease) error {
	if !slices.ContainsFunc(leases, func(l *Lease) bool { return l != nil }) {
		return nil
	}
	return s.await(ctx, func() bool {
		return slices.ContainsFunc(leases, func(l *Lease) bool { return l != nil && l.Ready() })
	})
}

// Close waits until no drive can write to the memory, and saves how often each expert was used. Leases that have
// no slot yet fail.
func (s *Source) Close() {
	s.mu.Lock()
	s.closed = true
	for len(s.waiting) > 0 {
		s.finish(pop(&s.waiting), noSlot, errClosed)
	}
	for e := s.cache.leastUsed(); e != nil; e = s.cache.leastUsed() {
		s.cache.remove(e)
		s.discard(e)
	}
	if s.cache.close() {
		s.saving.Go(s.store.usage.save)
	}
	s.stopFetches()
	s.wakeWatchers()
	s.mu.Unlock()
	_ = s.await(context.Background(), func() bool { return s.loading == 0 }) // fails only with its context
	s.saving.Wait()
}

// Lease is a claim on a block's bytes. It must not be used after Release.
type Lease struct {
	source *Source
	entry  *entry
}

// Ready reports whether Wait would return at once, be it with an error.
func (l *Lease) Ready() bool { return l.entry.ready.Load() }

// Wait returns when the bytes are there. An error names the drive and the file.
func (l *Lease) Wait(ctx context.Context) error {
	if !l.Ready() {
		if err := l.source.await(ctx, l.Ready); err != nil {
			return err
		}
	}
	return l.entry.err
}

// Bytes returns one of the block's extents, once Wait has succeeded. The caller must not change it.
func (l *Lease) Bytes(extent int) []byte {
	if !l.Ready() || l.entry.slot == noSlot {
		return nil
	}
	w := l.entry.block.extents[extent]
	return l.source.slot(l.entry.slot)[w.start:w.end:w.end]
}

// Release gives the lease up. If no one else wants the block, what has not started is canceled.
func (l *Lease) Release() {
	s, e := l.source, l.entry
	s.mu.Lock()
	defer s.mu.Unlock()
	l.entry = nil
	s.leases.put(l)
	if e.leases--; e.leases > 0 {
		return
	}
	if e.keep && e.slot != noSlot && !s.closed {
		s.cache.add(e)
	} else {
		s.discard(e)
	}
	s.dispatch()
}
