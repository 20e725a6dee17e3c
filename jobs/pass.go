package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"nightmail/internal/llm"
	"nightmail/jobs/internal/snapshot"
)

const (
	// snapshotEvery is how much of the model's time may be lost to a replay. Flash wears by writes.
	snapshotEvery = time.Hour
	// streamEvery is how often the output of a model that cannot resume is stored, to be shown.
	streamEvery  = time.Second
	publishEvery = 5 * time.Second
)

// pass advances the batch by one step. ctx bounds the computing, and saving whatever makes its result last.
func (l *lane) pass(ctx, saving context.Context) {
	batch := l.batch
	began := time.Now()
	progress, err := l.step(ctx, batch)
	// The monotonic clock stands still while the machine sleeps.
	took := time.Since(began)
	l.lastWork = time.Now()
	if err != nil {
		for _, a := range batch {
			l.stumble(ctx, a, err, false)
		}
		if ctx.Err() == nil && !errors.Is(err, errStale) {
			for _, waiting := range l.open {
				l.close(waiting) // A failed device takes their state with it.
			}
		}
		return
	}
	l.measure(took, progress)
	var going []*attempt
	for i, a := range batch {
		a.Seconds += took.Seconds()
		a.unsaved += max(took/time.Duration(len(batch)), 1)
		if progress[i].Err != nil {
			l.stumble(saving, a, progress[i].Err, true)
			continue
		}
		// A job's last tokens are stored with its end, so a journal is never that of a finished sequence.
		if progress[i].Finish == "" {
			a.accept(progress[i])
			going = append(going, a)
		}
		if len(progress[i].Tokens) > 0 && progress[i].Finish == "" && l.fact.Machine.Steerable {
			l.progressed(a)
		}
	}
	l.journal(saving, going)
	for i, a := range batch {
		switch {
		case a.sequence == nil:
		case progress[i].Finish != "":
			l.finish(saving, a, progress[i])
		case progress[i].AtSharedPrefix:
			l.save(saving, a, snapshot.Owner{})
		case a.unsaved >= snapshotEvery:
			l.save(saving, a, a.owner())
			a.unsaved = 0
		}
	}
}

// step runs the model. An interrupted pass costs all of its sequences their state, so one is interrupted only
// when none of its jobs is wanted any more.
func (l *lane) step(ctx context.Context, batch []*attempt) ([]llm.Progress, error) {
	sequences := make([]llm.Sequence, len(batch))
	epochs := make(map[int64]int64, len(batch))
	for i, a := range batch {
		sequences[i], epochs[a.ID] = a.sequence, a.epoch
	}
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	defer func() { cancel(nil); <-watched }()
	go func(changed <-chan struct{}) {
		defer close(watched)
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			if changed = l.store.queueChanged.next(); !l.store.holds(ctx, epochs) {
				cancel(errStale)
			}
		}
	}(l.stale)
	progress, err := l.model.Step(ctx, sequences)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return progress, err
}

func (l *lane) measure(took time.Duration, progress []llm.Progress) {
	if !l.fact.Machine.Steerable {
		return // A stream's steps say nothing; it is measured as a whole when it ends.
	}
	var decoding, tokens, prefilled int
	for _, p := range progress {
		if p.Prefilled > 1 || len(p.Tokens) == 0 {
			prefilled += p.Prefilled
		} else {
			decoding, tokens = decoding+1, tokens+len(p.Tokens)
		}
	}
	speed := &l.fact.Machine.Speed
	if !speed.Known() {
		l.planned, l.published = time.Time{}, time.Time{}
	}
	speed.ObservePass(took.Seconds(), decoding, tokens, prefilled)
}

// journal stores a pass's output in one transaction. The next pass waits for it, however long that takes.
func (l *lane) journal(ctx context.Context, going []*attempt) {
	if !l.fact.Machine.Steerable {
		going = slices.DeleteFunc(going, func(a *attempt) bool {
			return a.Tokens == a.journaled || time.Since(a.written) < streamEvery
		})
	}
	if len(going) == 0 {
		return
	}
	publish := time.Since(l.published) >= publishEvery
	var stale []*attempt
	err := l.store.insist(ctx, func(tx *Tx) (err error) {
		stale = nil
		for _, a := range going {
			if err = tx.saveProgress(a.Job); err == nil && a.Tokens > a.journaled {
				err = tx.appendJournal(a.ID, a.journaled, a.pending)
			}
			if errors.Is(err, errStale) {
				stale = append(stale, a)
			} else if err != nil {
				return err
			}
		}
		if publish {
			return l.publish(tx)
		}
		return nil
	})
	if err != nil {
		stale = going // The service is stopping, and these are ahead of their journals.
	}
	if publish {
		l.published = time.Now()
	}
	for _, a := range going {
		a.pending, a.journaled, a.written = stretch{}, a.Tokens, time.Now()
	}
	for _, a := range stale {
		l.close(a)
		l.store.queueChanged.raise()
	}
}
