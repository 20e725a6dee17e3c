package drives

import "time"

const (
	watchEvery = 10 * time.Millisecond
	// A piece straggles once it has taken this many times as long as expected, and at least minLate.
	lateFactor = 3
	minLate    = 20 * time.Millisecond
)

type straggler struct {
	owner Owner
	drive int
}

// watch looks for stragglers while there is work, since a drive that hangs causes no event.
func (s *Scheduler) watch() {
	var late []straggler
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
		time.Sleep(watchEvery)
		s.mu.Lock()
	}
}

func (s *Scheduler) stragglers(late []straggler, now time.Time) []straggler {
	for d := range s.drives {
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
