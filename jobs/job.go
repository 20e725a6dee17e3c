package jobs

import (
	"database/sql"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/sqlite"
)

// Backend names the model that runs a job. Each has a queue of its own.
type Backend string

// The back ends.
const (
	Local  Backend = "local"
	Remote Backend = "remote"
)

// State is where a job stands.
type State string

// The states. An interrupted job is Queued again, and keeps its tokens.
const (
	Queued    State = "queued"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Cut says why a thought was closed before its end, and is empty if it was not.
type Cut string

// The reasons to close a thought.
const (
	CutByDeadline Cut = "deadline"
	CutByLength   Cut = "length"
)

// Spec is what a job is asked to be.
type Spec struct {
	Thread  int64  `json:"thread,omitzero"`
	From    string `json:"from"`
	Subject string `json:"subject"`
	// Backend defaults to Local. A job is never moved to another: it waits until its own is configured.
	Backend  Backend    `json:"backend"`
	Effort   llm.Effort `json:"effort,omitempty"`
	Deadline time.Time  `json:"deadline,omitzero"`
	// PromptTokens and MaxTokens serve the forecast, and may be estimates. The prompt's own replace them.
	PromptTokens int `json:"prompt_tokens"`
	MaxTokens    int `json:"max_tokens,omitzero"`
}

// Job is a question on its way to an answer.
type Job struct {
	ID    int64 `json:"id"`
	State State `json:"state"`
	Spec
	// Tokens counts the output so far, and ThoughtTokens the part of it that is thought.
	Tokens        int `json:"tokens"`
	ThoughtTokens int `json:"thought_tokens"`
	// Seconds is how long the model has worked on it.
	Seconds float64 `json:"seconds"`
	Cut     Cut     `json:"cut,omitempty"`

	Created  time.Time `json:"created"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Note says why it failed or is held up.
	Note string `json:"note,omitempty"`
	// Delivery is empty until there is a reply, then "pending", "sent", "failed" or "bounced".
	Delivery     string `json:"delivery,omitempty"`
	DeliveryNote string `json:"delivery_note,omitempty"`

	// Only Tx.Status sets the following, for unfinished jobs.

	// Position is 1 for the first in its back end's queue.
	Position int `json:"position,omitzero"`
	// TokensPerSecond and Expected are zero until the model's speed has been measured.
	TokensPerSecond float64   `json:"tokens_per_second,omitzero"`
	Expected        time.Time `json:"expected,omitzero"`
	// Late says that the deadline cannot be met.
	Late bool `json:"late,omitzero"`

	direct, responding                     bool
	epoch, urgency                         int64
	crashes, prefillLeft, cutAt, inherited int
}

func (j Job) ended() bool { return j.State != Queued && j.State != Running }

// Job gives one job, or an error that wraps ErrNoJob.
func (tx *Tx) Job(id int64) (Job, error) {
	all, err := tx.jobs(`jobs.id = ?`, id)
	if err != nil {
		return Job{}, err
	}
	if len(all) == 0 {
		return Job{}, refuse(ErrNoJob, "there is no job %d", id)
	}
	return all[0], nil
}

// Jobs gives a thread's jobs, oldest first.
func (tx *Tx) Jobs(thread int64) ([]Job, error) {
	return tx.jobs(`jobs.thread = ?1 AND ?1 != 0 ORDER BY jobs.id`, thread)
}

func (tx *Tx) jobs(where string, args ...any) ([]Job, error) {
	return sqlite.Collect(tx.sql, scanJob, `SELECT jobs.id, jobs.state, jobs.thread, sender, subject, backend, effort,
			deadline, prompt_tokens, max_tokens, tokens, thought_tokens, seconds, cut, jobs.created, started, finished,
			jobs.note, direct, responding, epoch, urgency, crashes, prefill_left, cut_at, inherited,
			coalesce(replace(reply.state, 'unfiled', 'sent'), ''), coalesce(reply.note, '')
		FROM jobs LEFT JOIN outbox reply ON finished != 0 AND reply.id =
			(SELECT max(id) FROM outbox WHERE job = jobs.id AND kind = iif(jobs.state = 'failed', 'failure', 'answer'))
		WHERE `+where, args...)
}

func scanJob(rows *sql.Rows) (j Job, err error) {
	err = rows.Scan(&j.ID, &j.State, &j.Thread, &j.From, &j.Subject, &j.Backend, &j.Effort,
		asTime{&j.Deadline}, &j.PromptTokens, &j.MaxTokens, &j.Tokens, &j.ThoughtTokens, &j.Seconds, &j.Cut,
		asTime{&j.Created}, asTime{&j.Started}, asTime{&j.Finished},
		&j.Note, &j.direct, &j.responding, &j.epoch, &j.urgency, &j.crashes, &j.prefillLeft, &j.cutAt, &j.inherited,
		&j.Delivery, &j.DeliveryNote)
	return j, err
}
