package drives

import (
	"fmt"
	"time"
)

const (
	watchEvery = 10 * time.Millisecond
	// A piece straggles once it has taken this many times as long as expected, and at least minLate.
	lateFactor = 3
	minLate    = 20 * time.Millisecond
	// hungAfter is when the owner is told, since without a copy there is nothing to do but wait.
	hungAfter = 30 * time.Second
)

var errHung = fmt.Errorf("no answer for %v", hungAfter)

type straggler struct {
	owner Owner
	drive int
}

// watch looks for stragglers while there is work, since a drive that hangs causes no event.
func (s *Scheduler) watch() {
	var late []straggler
	every := watchEvery
	if len(s.drives) == 1 {
		every = time.Second
	}
	timer := time.NewTimer(every)
	defer timer.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed {
		if s.active == 0 {
			s.watching.Wait()
			continue
		}
		late = s.stragglers(late[:0], time.Now())
		s.mu.Unlock()
		for _, l := range late {
			l.owner.Late(l.drive)
		}
		timer.Reset(every)
		select {
		case <-timer.C:
		case <-s.closing:
		}
		s.mu.Lock()
	}
}

func (s *Scheduler) stragglers(late []straggler, now time.Time) []straggler {
	for d := range s.drives {
		if drive := &s.drives[d]; drive.flyingBytes > 0 && now.Sub(drive.progress) >= hungAfter && drive.failedAt.Before(drive.progress) {
			s.noteHealth(d, errHung, now)
		}
		for _, f := range s.drives[d].flights {
			waited := now.Sub(f.started)
			if f.piece == nil || waited < minLate || waited.Seconds() < lateFactor*f.expected {
				continue
			}
			if s.drives[d].backlog(Idle) > s.drives[d].flyingBytes {
				s.wakeAll() // to steal from its queues
			}
			r, others := f.piece.request, candidates(f.piece)&^Only(d)
			if r.err != nil || r.priority == Idle {
				continue
			}
			if _, again := s.soonest(others, r.priority, r.bytes, now); again < waited.Seconds() {
				late = append(late, straggler{r.Owner, d})
			}
		}
	}
	return late
}
