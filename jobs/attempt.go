package jobs

import (
	"context"
	"time"

	"nightmail/internal/llm"
	"nightmail/jobs/internal/snapshot"
)

// attempt is a job while its sequence is open. Its Job is ahead of the stored one by what is not yet journaled.
type attempt struct {
	*Job
	sequence    llm.Sequence
	fingerprint string
	// call is set for a job that someone waits for.
	call *call
	// thinkingTokens is where the model closes the thought by itself.
	thinkingTokens int

	// ids is all of the output. pending is the end of it, from position journaled on, that the journal lacks.
	ids       []int32
	pending   stretch
	journaled int
	written   time.Time
	// unsaved is its share of the model's time since its state was last on disk.
	unsaved time.Duration
}

func (a *attempt) owner() snapshot.Owner { return snapshot.Owner{Thread: a.Thread, Job: a.ID} }

// closeThinking is journaled with the first token that it causes.
func (a *attempt) closeThinking() {
	if a.Cut == "" && !a.responding {
		a.Cut, a.cutAt = CutByDeadline, a.Tokens
		a.sequence.CloseThinking()
	}
}

// accept takes in what a pass did.
func (a *attempt) accept(progress llm.Progress) {
	a.prefillLeft = progress.PrefillLeft
	for _, token := range progress.Tokens {
		if !a.responding && a.Cut == "" && a.thinkingTokens > 0 && a.Tokens >= a.thinkingTokens {
			a.Cut, a.cutAt = CutByLength, a.Tokens
		}
		if a.responding = a.responding || token.Channel != llm.Thought; !a.responding {
			a.ThoughtTokens++
		}
		// Only a token that will not have to be made again is progress.
		if a.pending.add(token); token.ID != llm.NoID {
			a.ids, a.crashes = append(a.ids, token.ID), 0
		}
		a.Tokens++
		a.Note = ""
	}
	if a.call != nil && len(progress.Tokens) > 0 {
		a.call.push(progress.Tokens)
	}
}

// saveProgress stores the worker's part of a job, or returns errStale.
func (tx *Tx) saveProgress(job *Job) error {
	held, err := tx.change(`UPDATE jobs SET state = ?, prompt_tokens = ?, max_tokens = ?, prefill_left = ?, tokens = ?,
			thought_tokens = ?, inherited = ?, responding = ?, cut = ?, cut_at = ?, seconds = ?, crashes = ?, note = ?
		WHERE id = ? AND epoch = ?`,
		job.State, job.PromptTokens, job.MaxTokens, job.prefillLeft, job.Tokens,
		job.ThoughtTokens, job.inherited, job.responding, job.Cut, job.cutAt, job.Seconds, job.crashes, job.Note,
		job.ID, job.epoch)
	if err == nil && !held {
		return errStale
	}
	return err
}

// holds reports whether any of the jobs is still the worker's. When in doubt, it is.
func (s *Store) holds(ctx context.Context, epochs map[int64]int64) bool {
	held := false
	err := s.View(ctx, func(tx *Tx) (err error) {
		for id, epoch := range epochs {
			if held, err = found(tx.sql.QueryRow(`SELECT id FROM jobs WHERE id = ? AND epoch = ?`, id, epoch).Scan(&id)); held || err != nil {
				break
			}
		}
		return err
	})
	return held || err != nil
}

// save writes a snapshot and reports whether it is on disk. A failure costs only time later.
func (l *lane) save(ctx context.Context, a *attempt, owner snapshot.Owner) bool {
	if !l.fact.Machine.Steerable {
		return false
	}
	folder := l.store.snapshots(l.options.SnapshotBudget)
	saved, err := folder.Save(ctx, owner, a.sequence)
	// Forget may have swept the folder while this was being written.
	if owner.Job != 0 && !l.store.holds(context.WithoutCancel(ctx), map[int64]int64{a.ID: a.epoch}) {
		saved, err = false, folder.Remove(func(other snapshot.Owner) bool { return other == owner })
	}
	if err == nil {
		l.saving.clear()
	} else if ctx.Err() == nil && !l.saving.logged {
		l.saving.logged = l.store.BlameDisk(err) // a full disk has a line of its own
		l.saving.fail(err, "job", a.ID)
	}
	return saved
}
