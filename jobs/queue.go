package jobs

import (
	"cmp"
	"errors"
	"fmt"
)

// The errors that wrap these two are worded for the person who asked, and leave the transaction usable.
var (
	// ErrNoJob marks a number that is no job's.
	ErrNoJob = errors.New("no such job")
	// ErrState marks an action that the job's state does not allow.
	ErrState = errors.New("not possible in the job's state")
)

type refusal struct {
	kind error
	text string
}

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

// AddJob queues a job and returns its number, which the messages that ask it then carry.
func (tx *Tx) AddJob(spec Spec) (int64, error) { return tx.addJob(spec, false) }

func (tx *Tx) addJob(spec Spec, direct bool) (int64, error) {
	tx.queueChanged = true
	return tx.insert(`INSERT INTO jobs
		(thread, sender, subject, backend, effort, direct, max_tokens, prompt_tokens, prefill_left, deadline, created)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9, ?10)`,
		spec.Thread, spec.From, spec.Subject, cmp.Or(spec.Backend, Local), spec.Effort, direct,
		spec.MaxTokens, spec.PromptTokens, millis(spec.Deadline), tx.now())
}

// Join finds the job that a follow-up belongs to: the same sender's in the same thread and on the same back end,
// if it has not started. That job takes the follow-up's effort and deadline where they are set, and counts its
// prompt tokens too. Join returns its number, or zero.
func (tx *Tx) Join(spec Spec) (id int64, err error) {
	joined, err := found(tx.sql.QueryRow(`UPDATE jobs SET
			effort = iif(?4 = '', effort, ?4), deadline = iif(?5 = 0, deadline, ?5),
			prompt_tokens = prompt_tokens + ?6, prefill_left = prefill_left + ?6
		WHERE id = (SELECT max(id) FROM jobs INDEXED BY jobs_by_thread
			WHERE thread = ?1 AND ?1 != 0 AND sender = ?2 AND backend = ?3 AND state = 'queued' AND started = 0)
		RETURNING id`,
		spec.Thread, spec.From, cmp.Or(spec.Backend, Local), spec.Effort, millis(spec.Deadline), spec.PromptTokens).Scan(&id))
	tx.queueChanged = tx.queueChanged || joined
	return id, err
}

// Cancel ends an unfinished job without a reply. Its tokens are kept for Retry.
func (tx *Tx) Cancel(id int64) error {
	if err := tx.checkUnfinished(id); err != nil {
		return err
	}
	return tx.end(id, Cancelled, "")
}

// RunFirst puts an unfinished job before all others, from the next token on.
func (tx *Tx) RunFirst(id int64) error {
	if err := tx.checkUnfinished(id); err != nil {
		return err
	}
	tx.queueChanged = true
	return tx.exec(`UPDATE jobs SET urgency = (SELECT max(urgency) + 1 FROM jobs WHERE finished = 0) WHERE id = ?`, id)
}

// Retry starts a failed job afresh, lets a cancelled one go on, or sends an answer again that did not arrive.
// A deadline that has passed is dropped.
func (tx *Tx) Retry(id int64) error {
	job, err := tx.Job(id)
	switch {
	case err != nil:
		return err
	case !job.ended():
		return refuse(ErrState, "job %d is still %s", id, job.State)
	case job.direct:
		return refuse(ErrState, "job %d came over HTTP; send the request again", id)
	case job.State == Done && job.Delivery == mailSent:
		return refuse(ErrState, "job %d is done and its answer was sent; for another answer, ask again", id)
	case job.State == Done:
		return tx.resend(id)
	case job.State == Failed:
		if err := tx.reset(id); err != nil {
			return err
		}
	}
	tx.queueChanged = true
	return tx.exec(`UPDATE jobs SET state = 'queued', finished = 0, crashes = 0, note = '',
		deadline = iif(deadline > ?, deadline, 0) WHERE id = ?`, tx.now(), id)
}

func (tx *Tx) checkUnfinished(id int64) error {
	job, err := tx.Job(id)
	if err == nil && job.ended() {
		return refuse(ErrState, "job %d has already ended (%s)", id, job.State)
	}
	return err
}

// end closes a job, and withdraws a receipt that would now only confuse.
func (tx *Tx) end(id int64, state State, note string) error {
	tx.queueChanged = true
	if err := tx.exec(`DELETE FROM outbox WHERE job = ? AND kind = 'receipt' AND state = 'pending' AND NOT uncertain`, id); err != nil {
		return err
	}
	return tx.exec(`UPDATE jobs SET state = ?, note = ?, finished = ?, urgency = 0, epoch = epoch + 1 WHERE id = ?`,
		state, note, tx.now(), id)
}

// reset drops a job's prompt and output, and takes the job from the worker.
func (tx *Tx) reset(id int64) error {
	tx.queueChanged = true
	if err := tx.dropOutput(id); err != nil {
		return err
	}
	return tx.execEach([]string{
		`DELETE FROM prompts WHERE job = ?`,
		`DELETE FROM sources WHERE job = ?`,
		`UPDATE jobs SET epoch = epoch + 1, state = iif(state = 'running', 'queued', state) WHERE id = ?`,
	}, id)
}

func (tx *Tx) dropOutput(id int64) error {
	return tx.execEach([]string{
		`DELETE FROM journal WHERE job = ?`,
		`DELETE FROM answers WHERE job = ?`,
		`UPDATE jobs SET tokens = 0, thought_tokens = 0, responding = 0, cut = '', cut_at = 0, seconds = 0,
			inherited = 0, prefill_left = prompt_tokens WHERE id = ?`,
	}, id)
}
