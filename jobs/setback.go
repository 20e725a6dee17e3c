package jobs

import (
	"context"
	"errors"
	"time"

	"nightmail/internal/llm"
)

const (
	longestPause = time.Minute
	// yieldAfter is how many failures make a job let others try, in case the fault is its own.
	yieldAfter = 5
	// A job whose own sequence has failed for giveUpOnJob, and so often, fails for good.
	giveUpOnJob   = 24 * time.Hour
	leastFailures = 100
	maxOverflows  = 4
)

// setback is a job's run of failures. A nil one is none.
type setback struct {
	failures int
	// since is by the wall clock, and until by the monotonic one.
	since, until time.Time
	// limit bounds its prompt after overflows.
	overflows []error
	limit     int
}

func (s *setback) holds(now time.Time) bool { return s != nil && now.Before(s.until) }

func (s *setback) promptLimit() int {
	if s == nil {
		return 0
	}
	return s.limit
}

// progressed ends a job's run of failures.
func (l *lane) progressed(a *attempt) {
	if l.setbacks[a.ID] != nil {
		delete(l.setbacks, a.ID)
		l.lastComplaint = ""
	}
	l.engine.clear()
}

// stumble closes an attempt that met an error, and decides whether its job waits, starts again or fails.
// own says that the error was this sequence's alone, and so no reason to hold back others.
func (l *lane) stumble(ctx context.Context, a *attempt, cause error, own bool) {
	l.close(a)
	l.store.queueChanged.raise() // The attempt may be ahead of what is stored.
	if errors.Is(cause, errStale) {
		return
	}
	if ctx.Err() != nil {
		l.requeue(ctx, a, "")
		return
	}
	s := l.setbacks[a.ID]
	if s == nil {
		s = &setback{since: l.store.now().Round(0)}
		l.setbacks[a.ID] = s
	}
	var panicked panicError
	switch {
	case errors.As(cause, &panicked):
		l.store.log.Error("a job caused a panic", "job", a.ID, "panic", panicked.value, "stack", panicked.stack)
		a.crashes += panicWeight
		l.requeue(ctx, a, "")
	case errors.Is(cause, llm.ErrContextOverflow) && !a.direct:
		l.shorten(ctx, a, s, cause)
	case l.lasting(a, s, cause, own):
		l.fail(ctx, a, cause)
	default:
		l.postpone(ctx, a, s, cause, own)
	}
}

// shorten has a job worded again with fewer tokens. If that does not help it fails with the first complaint,
// since the later ones speak of limits that were only guesses.
func (l *lane) shorten(ctx context.Context, a *attempt, s *setback, cause error) {
	if s.overflows = append(s.overflows, cause); len(s.overflows) > maxOverflows {
		l.fail(ctx, a, s.overflows[0])
		return
	}
	s.limit = max(a.PromptTokens*2/3, 1)
	l.amend(ctx, a, func(tx *Tx) error { return tx.reset(a.ID) })
}

func (l *lane) lasting(a *attempt, s *setback, cause error, own bool) bool {
	for _, final := range []error{llm.ErrInvalidRequest, llm.ErrContextOverflow, errCrashes, errAbandoned} {
		if errors.Is(cause, final) {
			return true
		}
	}
	if a.direct {
		// A caller can retry for itself, and cannot take back what it has been streamed.
		return own || !l.fact.Machine.Steerable
	}
	return own && s.failures >= leastFailures && l.store.now().Sub(s.since) >= giveUpOnJob
}

func (l *lane) postpone(ctx context.Context, a *attempt, s *setback, cause error, own bool) {
	switch s.failures++; {
	case s.failures > 1:
	case !own:
		l.engine.fail(cause, "job", a.ID)
	case cause.Error() != l.lastComplaint: // A server that is down fails every job in the same words.
		l.lastComplaint = cause.Error()
		l.store.log.Warn("a job met an error; it is kept and will be retried", "job", a.ID, "error", cause)
	}
	pause := backoff(s.failures, longestPause)
	s.until = time.Now().Add(pause)
	if !own {
		if l.calmAt = s.until; s.failures >= yieldAfter {
			s.until = s.until.Add(pause)
		}
	}
	l.requeue(ctx, a, "will be retried: "+cause.Error())
}

// requeue stores that a job waits, without its state.
func (l *lane) requeue(ctx context.Context, a *attempt, note string) {
	l.amend(ctx, a, func(tx *Tx) error {
		tx.queueChanged = true
		return tx.exec(`UPDATE jobs SET state = 'queued', note = ?, crashes = ?, prefill_left = prompt_tokens + tokens WHERE id = ?`,
			note, a.crashes, a.ID)
	})
}

// amend changes a job if it is still the worker's, and reports whether it did. At a stop it gets a moment more.
func (l *lane) amend(ctx context.Context, a *attempt, change func(*Tx) error) bool {
	ctx, cancel := outlive(ctx, time.Second/2)
	defer cancel()
	return l.store.insist(ctx, func(tx *Tx) error {
		held, err := found(tx.sql.QueryRow(`SELECT 1 FROM jobs WHERE id = ? AND epoch = ?`, a.ID, a.epoch).Scan(new(int)))
		if err != nil {
			return err
		}
		if !held {
			return errStale
		}
		return change(tx)
	}) == nil
}

// fail ends a job for good and tells its sender, unless that is what crashes.
func (l *lane) fail(ctx context.Context, a *attempt, cause error) {
	var notice *Outgoing
	if !a.direct && a.crashes < l.patience+setAsideAfter {
		var err error
		notice, err = l.compose(a, KindFailure, Failed, func(job Job) (Outgoing, error) {
			return l.options.Client.Failure(ctx, job, cause)
		})
		if err != nil && ctx.Err() != nil {
			l.requeue(ctx, a, "")
			return
		}
		if err != nil {
			notice = nil
			l.store.log.Error("cannot write the notice of a job's failure", "job", a.ID, "error", err)
		}
	}
	if l.amend(ctx, a, func(tx *Tx) error { return tx.endWith(a.ID, Failed, cause.Error(), notice) }) {
		l.store.log.Error("a job failed", "job", a.ID, "error", cause)
		delete(l.setbacks, a.ID)
	}
	if a.call != nil {
		a.call.end(llm.Output{}, cause)
	}
}
