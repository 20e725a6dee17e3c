package expertstore

import (
	"context"
	"errors"

	"nightmail/expertstore/internal/drives"
)

// load is one attempt to fill a slot. It owns the slot until the drives are done with it, wanted or not.
type load struct {
	source  *Source
	request drives.Request
	entry   *entry // nil once abandoned
	slot    int
	// stopFetch is set once the drives have failed and the Remote is asked.
	stopFetch context.CancelFunc
}

func (s *Source) startLoad(e *entry, slot int, avoid drives.Set) *load {
	l := s.loads.get()
	if l.source == nil {
		l.source, l.request.Owner = s, l
	}
	l.entry, l.slot, l.stopFetch = e, slot, nil
	l.request.Avoid, l.request.Pieces = avoid, l.request.Pieces[:0]
	memory := s.slot(slot)
	for _, span := range e.block.spans {
		l.request.Pieces = span.shard.Split(l.request.Pieces, memory[:span.length], span.offset)
		memory = memory[span.length:]
	}
	s.loading++
	s.store.drives.Submit(&l.request, e.priority)
	return l
}

func (s *Source) abandonLoads(e *entry) {
	for i, l := range e.loads {
		if l == nil {
			continue
		}
		e.loads[i], l.entry = nil, nil
		if l.stopFetch != nil {
			l.stopFetch()
		} else if s.store.drives.Cancel(&l.request) {
			s.endLoad(l, drives.ErrCanceled)
		}
	}
}

// endLoad hands the slot to the load's entry, or frees it.
func (s *Source) endLoad(l *load, err error) {
	e := l.entry
	if e != nil {
		if e.loads[0] == l {
			e.loads[0] = e.loads[1]
		}
		e.loads[1] = nil
	}
	if e != nil && err == nil {
		s.finish(e, l.slot, nil)
	} else {
		s.free = append(s.free, l.slot)
		if e != nil && e.loads[0] == nil {
			s.finish(e, noSlot, err)
		}
	}
	l.entry = nil
	s.loads.put(l)
	s.loading--
	s.wakeWatchers()
}

// Done implements drives.Owner.
func (l *load) Done(err error) {
	s := l.source
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.shouldFetch(err) {
		l.startFetch()
		return
	}
	s.endLoad(l, err)
	s.dispatch()
}

// shouldFetch leaves guesses out, which are not worth a download.
func (l *load) shouldFetch(err error) bool {
	return l.source.store.fetcher != nil && l.stopFetch == nil && l.entry != nil && l.entry.priority != drives.Idle &&
		(errors.Is(err, drives.ErrAbsent) || errors.Is(err, drives.ErrDamaged))
}

func (l *load) startFetch() {
	s := l.source
	ctx, stop := context.WithCancel(s.fetches)
	l.stopFetch = stop
	// The block may be reused as soon as its lease is released.
	spans, memory := append([]span(nil), l.entry.block.spans...), s.slot(l.slot)
	go func() {
		defer stop()
		l.Done(s.store.fetcher.fill(ctx, spans, memory))
	}()
}

// Late implements drives.Owner: the block is read again into another slot, and the first to finish wins.
func (l *load) Late(drive int) {
	s := l.source
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := l.entry; e != nil && e.loads[1] == nil && !s.closed {
		if slot := s.takeSlot(); slot != noSlot {
			e.loads[1] = s.startLoad(e, slot, drives.Only(drive))
		}
	}
}
