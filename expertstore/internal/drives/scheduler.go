// Package drives schedules reads. Each drive has its own queues and threads; a piece that several drives hold goes
// to the one that will finish it first, and moves if that drive falls behind or fails.
package drives

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"
)

// Scheduler is safe for any goroutine.
type Scheduler struct {
	names  []string
	logger *slog.Logger

	mu       sync.Mutex
	drives   []drive
	active   int // requests not yet done
	watching sync.Cond
	closed   bool
	closing  chan struct{}
	threads  sync.WaitGroup
}

// New starts a scheduler for drives with these names.
func New(names []string, logger *slog.Logger) *Scheduler {
	s := &Scheduler{names: names, logger: logger, drives: make([]drive, len(names)), closing: make(chan struct{})}
	s.watching.L = &s.mu
	for d := range s.drives {
		s.drives[d].wake.L = &s.mu
	}
	for d := range s.drives {
		for worker := range Depth {
			s.threads.Go(func() { s.work(d, worker) })
		}
	}
	s.threads.Go(s.watch)
	return s
}

// Close stops the threads. Every request must be done.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.closed = true
	close(s.closing)
	s.wakeAll()
	s.watching.Signal()
	s.mu.Unlock()
	s.threads.Wait()
}

func (s *Scheduler) wakeAll() {
	for d := range s.drives {
		s.drives[d].wake.Broadcast()
	}
}

// Stats describes each drive.
func (s *Scheduler) Stats() []Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := make([]Stats, len(s.drives))
	for d := range s.drives {
		stats[d] = s.drives[d].stats
	}
	return stats
}

// Submit queues a request of at least one piece.
func (s *Scheduler) Submit(r *Request, priority Priority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.priority, r.unfinished, r.bytes, r.err = priority, len(r.Pieces), 0, nil
	now := time.Now()
	for i := range r.Pieces {
		p := &r.Pieces[i]
		p.request = r
		r.bytes += p.Length
		s.assign(p, now)
	}
	s.active++
	s.watching.Signal()
}

// Promote raises the priority of the pieces that have not started.
func (s *Scheduler) Promote(r *Request, priority Priority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.priority = priority
	now := time.Now()
	for i := range r.Pieces {
		if p := &r.Pieces[i]; p.queue != nil {
			p.queue.remove(p)
			s.assign(p, now)
		}
	}
}

// Cancel drops the pieces that have not started. If that ends the request it returns true, and Done is not called.
func (s *Scheduler) Cancel(r *Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.unfinished > 0 && s.abort(r, ErrCanceled)
}

func (s *Scheduler) abort(r *Request, err error) (done bool) {
	if r.err == nil {
		r.err = err
	}
	for i := range r.Pieces {
		if p := &r.Pieces[i]; p.queue != nil {
			p.queue.remove(p)
			done = s.retire(r)
		}
	}
	return done
}

// retire counts one piece as finished, and reports whether it was the last.
func (s *Scheduler) retire(r *Request) bool {
	if r.unfinished--; r.unfinished == 0 {
		s.active--
	}
	return r.unfinished == 0
}

// candidates returns the drives that may still be given p.
func candidates(p *Piece) Set {
	left := p.Choices &^ p.failed
	if preferred := left &^ p.request.Avoid; preferred != 0 {
		return preferred
	}
	return left
}

// soonest returns the drive that would finish that many bytes first, and the seconds until then.
func (s *Scheduler) soonest(among Set, priority Priority, bytes int64, now time.Time) (best int, seconds float64) {
	seconds = math.Inf(1)
	for d := range s.drives {
		if !among.Has(d) {
			continue
		}
		if s.drives[d].neglected(now) {
			return d, 0
		}
		if t := s.drives[d].finish(priority, bytes, now); t < seconds {
			best, seconds = d, t
		}
	}
	return best, seconds
}

func (s *Scheduler) assign(p *Piece, now time.Time) {
	d, _ := s.soonest(candidates(p), p.request.priority, p.Length, now)
	s.drives[d].queues[p.request.priority].push(p)
	s.drives[d].wake.Signal()
}

// take returns a drive's next piece, if it has one.
func (s *Scheduler) take(d int, now time.Time) *Piece {
	for priority := range Priorities {
		p := s.drives[d].queues[priority].head
		if p == nil {
			p = s.steal(d, priority, now)
		}
		if p != nil {
			p.queue.remove(p)
			return p
		}
	}
	return nil
}

// steal finds a piece that thief would finish before the drive that it waits for, that being the one furthest behind.
func (s *Scheduler) steal(thief int, priority Priority, now time.Time) (best *Piece) {
	latest := 0.0
	for d := range s.drives {
		p := s.drives[d].queues[priority].head
		for p != nil && !candidates(p).Has(thief) {
			p = p.next
		}
		if p == nil {
			continue
		}
		if due := s.drives[d].finish(priority, 0, now); due > max(latest, s.drives[thief].finish(priority, p.Length, now)) {
			best, latest = p, due
		}
	}
	return best
}

func (s *Scheduler) work(d, worker int) {
	var scratch Scratch
	drive := &s.drives[d]
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed {
		now := time.Now()
		p := s.take(d, now)
		if p == nil {
			drive.wake.Wait()
			continue
		}
		drive.start(worker, p, now)
		r, length := p.request, p.Length
		s.mu.Unlock()
		err := p.Reader.ReadPiece(d, p, &scratch)
		s.mu.Lock()
		now = time.Now()
		drive.land(worker, err == nil, now)
		s.noteHealth(d, err, now)
		if p.Length < length {
			// The other copies failed on bytes that are now behind it.
			p.failed, p.err = 0, nil
		}
		if s.settle(d, p, err, now) {
			err = r.err
			s.mu.Unlock()
			r.Owner.Done(err)
			s.mu.Lock()
		}
	}
}

// settle retires a piece or tries another copy of it, and reports whether its request is done.
func (s *Scheduler) settle(d int, p *Piece, err error, now time.Time) bool {
	r := p.request
	if err != nil && r.err == nil {
		p.failed |= Only(d)
		p.err = errors.Join(p.err, fmt.Errorf("drive %s: %w", s.names[d], err))
		if candidates(p) != 0 {
			s.assign(p, now)
			return false
		}
		s.abort(r, p.err)
	}
	return s.retire(r)
}

// noteHealth counts errors, and logs one line when a drive starts failing and one when it is back.
func (s *Scheduler) noteHealth(d int, err error, now time.Time) {
	drive := &s.drives[d]
	if err == nil || errors.Is(err, ErrAbsent) {
		if drive.warnedOfFailure {
			s.logger.Info("a drive works again", "drive", s.names[d])
		}
		drive.failedAt, drive.warnedOfFailure = time.Time{}, false
		return
	}
	drive.stats.Errors++
	drive.stats.LastError = err.Error()
	damaged := errors.Is(err, ErrDamaged)
	if !damaged {
		drive.failedAt = now
	}
	if drive.warnedOfFailure || now.Sub(drive.warnedAt) < warnEvery {
		return
	}
	drive.warnedAt, drive.warnedOfFailure = now, !damaged
	s.logger.Warn("a read failed", "drive", s.names[d], "error", err)
}
