package jobs

import (
	"context"
	"errors"
	"time"

	"nightmail/internal/llm"
)

// start opens a sequence for a job, from its journal if it has one. It returns nil if the job did not start.
func (l *lane) start(ctx context.Context, job *Job) *attempt {
	a := &attempt{Job: job, fingerprint: l.model.Info().Fingerprint}
	var request *llm.Request
	err := l.store.insist(ctx, func(tx *Tx) (err error) {
		request, err = l.claim(tx, a)
		return err
	})
	if err != nil {
		l.stumble(ctx, a, err, true)
		return nil
	}
	l.backlog.served[a.From] = l.store.now()
	if request, err = l.requestFor(ctx, a, request); err != nil {
		l.stumble(ctx, a, err, true)
		return nil
	}
	if err := l.openSequence(ctx, a, *request); err != nil {
		l.stumble(ctx, a, err, false)
		return nil
	}
	l.open[a.ID] = a
	return a
}

// claim marks a job as running, which ends the time for follow-ups to join it, and loads what is left of earlier
// attempts. It returns the frozen request, if there is one.
func (l *lane) claim(tx *Tx, a *attempt) (*llm.Request, error) {
	held, err := tx.change(`UPDATE jobs SET state = 'running', started = iif(started = 0, ?, started) WHERE id = ? AND epoch = ?`,
		tx.now(), a.ID, a.epoch)
	if err == nil && !held {
		err = errStale
	}
	if err != nil {
		return nil, err
	}
	request, fingerprint, err := tx.frozenRequest(a.ID)
	if err != nil {
		return nil, err
	}
	if request != nil && fingerprint != a.fingerprint {
		l.store.log.Info("the model has changed, so an answer starts again", "job", a.ID)
		request = nil
	}
	if request == nil && !a.direct || !l.fact.Machine.Steerable {
		if err := tx.dropOutput(a.ID); err != nil {
			return nil, err
		}
	}
	// A follow-up may have changed the job since the queue was read.
	job, err := tx.Job(a.ID)
	if err != nil {
		return nil, err
	}
	*a.Job = job
	so, err := tx.journal(a.ID)
	a.ids, a.journaled = so.ids, a.Tokens
	return request, err
}

// requestFor gives what an attempt is to run.
func (l *lane) requestFor(ctx context.Context, a *attempt, frozen *llm.Request) (*llm.Request, error) {
	switch {
	case a.direct:
		if a.call = l.calls.get(a.ID); a.call == nil {
			return nil, errAbandoned
		}
		return &a.call.request, nil
	case a.crashes >= l.patience:
		return nil, errCrashes
	case frozen == nil:
		return l.freeze(ctx, a)
	}
	// Less memory since then may have shortened the context.
	a.MaxTokens = l.limit(frozen, a.PromptTokens, a.inherited, a.MaxTokens)
	return frozen, nil
}

func (l *lane) openSequence(ctx context.Context, a *attempt, request llm.Request) (err error) {
	resume := llm.Resume{Tokens: a.ids}
	if l.fact.Machine.Steerable {
		resume.Snapshots = l.store.snapshots(l.options.SnapshotBudget).Offers(a.Thread, func(path string, err error) {
			l.store.log.Warn("a snapshot is damaged; its tokens are replayed instead", "job", a.ID, "file", path, "error", err)
		})
	}
	if a.sequence, err = l.model.Start(ctx, request, resume); err != nil {
		return err
	}
	a.thinkingTokens, a.written = request.ThinkingTokens, time.Now()
	if l.fact.Machine.Steerable {
		a.PromptTokens = a.sequence.Output().PromptTokens
		a.prefillLeft = a.PromptTokens + a.Tokens - a.sequence.State().Positions
	}
	if a.Cut == CutByDeadline {
		a.sequence.CloseThinking()
	}
	return nil
}

var errAbandoned = errors.New("its caller has gone")
