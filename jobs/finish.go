package jobs

import (
	"context"
	"time"

	"nightmail/internal/llm"
)

// worthSaving is the computing that a caller's finished state must have cost to be kept. Mail threads are always
// kept, but callers may be many and need not come back.
const worthSaving = time.Minute

// finish ends a job with its last pass: the answer and its reply are stored together.
func (l *lane) finish(ctx context.Context, a *attempt, last llm.Progress) {
	crashes := a.crashes
	a.accept(last)
	output := a.sequence.Output()
	if !l.fact.Machine.Steerable {
		a.count(output)
		l.fact.Machine.Speed.ObserveAlone(a.Seconds, a.Tokens)
		l.fact.Machine.Speed = l.fact.Machine.Speed.WithoutContention()
	}
	reply, err := l.reply(ctx, a, output)
	if err == nil {
		err = l.store.insist(ctx, func(tx *Tx) error {
			if err := tx.saveAnswer(a, output); err != nil {
				return err
			}
			if err := tx.endWith(a.ID, Done, "", reply); err != nil {
				return err
			}
			return l.publish(tx)
		})
	}
	if err != nil {
		a.crashes = crashes
		l.stumble(ctx, a, err, true)
		return
	}
	a.epoch++
	l.progressed(a)
	l.store.log.Info("answered", "job", a.ID, "tokens", a.Tokens, "seconds", int(a.Seconds))
	if a.call != nil {
		a.call.end(output, nil)
	}
	if !a.direct || a.unsaved >= worthSaving {
		l.save(ctx, a, a.owner())
	}
	l.close(a)
}

// count takes a server's own count of tokens, as it may stream several at a time.
func (a *attempt) count(output llm.Output) {
	if output.Tokens > 0 && a.Tokens > 0 {
		a.ThoughtTokens, a.Tokens = a.ThoughtTokens*output.Tokens/a.Tokens, output.Tokens
	}
	if output.PromptTokens > 0 {
		a.PromptTokens = output.PromptTokens
	}
}

func (l *lane) reply(ctx context.Context, a *attempt, output llm.Output) (*Outgoing, error) {
	if a.direct {
		return nil, nil
	}
	var answer Answer
	if err := l.store.View(ctx, func(tx *Tx) (err error) { answer, _, err = tx.provenance(a.ID); return err }); err != nil {
		return nil, err
	}
	answer.Output = output
	answer.setTokens(a.fingerprint, a.ids)
	return l.compose(a, KindAnswer, Done, func(job Job) (Outgoing, error) { return l.options.Client.Reply(ctx, job, answer) })
}

// compose has the client write the mail that ends a job, showing it the job as it will be.
func (l *lane) compose(a *attempt, kind Kind, state State, write func(Job) (Outgoing, error)) (*Outgoing, error) {
	job := *a.Job
	job.State, job.Finished = state, l.store.now()
	mail, err := guard(func() (Outgoing, error) { return write(job) })
	if err != nil {
		return nil, err
	}
	mail.Kind, mail.Thread, mail.Job = kind, a.Thread, a.ID
	return &mail, mail.check()
}

// saveAnswer replaces the journal with the answer. The request is kept only if the answer can be continued.
func (tx *Tx) saveAnswer(a *attempt, output llm.Output) error {
	if err := tx.saveProgress(a.Job); err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM journal WHERE job = ?`, a.ID); err != nil {
		return err
	}
	if a.Cut == "" && output.Finish == llm.FinishStop {
		if err := tx.exec(`UPDATE prompts SET request = NULL WHERE job = ?`, a.ID); err != nil {
			return err
		}
	}
	return tx.exec(`INSERT OR REPLACE INTO answers VALUES (?, ?, ?, coalesce(?, x''), ?, ?)`,
		a.ID, output.Model, output.Finish, packIDs(a.ids), output.Reasoning, output.Content)
}

// endWith ends a job and queues its mail, if it has any.
func (tx *Tx) endWith(id int64, state State, note string, mail *Outgoing) error {
	if err := tx.end(id, state, note); err != nil || mail == nil {
		return err
	}
	return tx.Send(*mail)
}
