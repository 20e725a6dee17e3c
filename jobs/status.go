package jobs

import (
	"cmp"
	"database/sql"
	"fmt"
	"path/filepath"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/sqlite"
	"nightmail/jobs/internal/lock"
	"nightmail/jobs/internal/schedule"
)

// Status is the queue as it stands.
type Status struct {
	// Serving says that some process has the store exclusively.
	Serving bool `json:"serving"`
	// Jobs are the unfinished ones in the order of their turn, then the latest to have ended.
	Jobs []Job `json:"jobs"`
	// Models are those last served.
	Models []ModelStatus `json:"models"`
	// Unsent counts the mails that are due to go out, or have failed to so far.
	Unsent int `json:"unsent"`
	// Notes are what WorkerOptions.Notes last gave.
	Notes []string `json:"notes"`
}

// ModelStatus is what the worker has to say of a model.
type ModelStatus struct {
	Backend Backend `json:"backend"`
	Name    string  `json:"name"`
	// TokensPerSecond is for one job alone, and zero until measured.
	TokensPerSecond float64 `json:"tokens_per_second"`
	// Paused says why the model is not being run.
	Paused string `json:"paused,omitempty"`
}

// laneFact is what a lane publishes, so that any process can forecast as it does.
type laneFact struct {
	Name        string           `json:"name"`
	Fingerprint string           `json:"fingerprint"`
	Machine     schedule.Machine `json:"machine"`
	Paused      string           `json:"paused,omitempty"`
}

const notesFact = "notes"

func (b Backend) fact() string { return "lane." + string(b) }

// Status gives the unfinished jobs with their forecast, and up to so many ended ones. If from is set, it gives
// only that sender's jobs. It plans the whole queue, so a batch of new jobs should share one call.
func (tx *Tx) Status(from string, ended int) (Status, error) {
	status := Status{Jobs: []Job{}, Models: []ModelStatus{}, Notes: []string{},
		Serving: tx.store.lock != nil || lock.Held(filepath.Join(tx.store.dir, lockFile))}
	for _, backend := range []Backend{Local, Remote} {
		if err := tx.addQueue(&status, backend, from); err != nil {
			return Status{}, err
		}
	}
	recent, err := tx.jobs(`finished != 0 AND ?1 IN ('', sender) ORDER BY finished DESC, jobs.id DESC LIMIT ?2`, from, ended)
	if err != nil {
		return Status{}, err
	}
	status.Jobs = append(status.Jobs, recent...)
	err = tx.sql.QueryRow(`SELECT count(*) FROM outbox WHERE state = 'pending' AND (attempts > 0 OR due <= ?)`, tx.now()).Scan(&status.Unsent)
	if err != nil {
		return Status{}, err
	}
	if status.Serving {
		err = tx.fact(notesFact, &status.Notes)
	}
	return status, err
}

func (tx *Tx) addQueue(status *Status, backend Backend, from string) error {
	var lane laneFact
	if err := tx.fact(backend.fact(), &lane); err != nil {
		return err
	}
	queue, err := tx.backlog(backend)
	if err != nil {
		return err
	}
	if !status.Serving {
		lane.Paused = ""
	}
	if lane.Name != "" {
		status.Models = append(status.Models, ModelStatus{backend, lane.Name, lane.Machine.Speed.TokensPerSecond(1), lane.Paused})
	}
	running := 0
	for _, job := range queue.jobs {
		if job.State == Running && !status.Serving {
			job.State = Queued
		}
		if job.State == Running {
			running++
		}
	}
	plan := schedule.Plan(tx.store.now(), lane.Machine, queue.forPlanning(func(job *Job) (open, held bool) {
		return job.State == Running, false
	}))
	for i, entry := range plan {
		job := *queue.jobs[entry.ID]
		if from != "" && job.From != from {
			continue
		}
		job.Position, job.Expected, job.Late = i+1, entry.Expected.Round(time.Second), entry.Late
		if job.State == Running {
			job.TokensPerSecond = lane.Machine.Speed.TokensPerSecond(running)
		}
		if job.Note = cmp.Or(job.Note, lane.Paused); status.Serving && lane.Name == "" {
			job.Note = fmt.Sprintf("waits for a %s model", backend)
		}
		status.Jobs = append(status.Jobs, job)
	}
	return nil
}

// backlog is a back end's unfinished jobs, and what the past says about them.
type backlog struct {
	jobs    map[int64]*Job
	served  map[string]time.Time
	lengths map[llm.Effort]schedule.Lengths
}

func (tx *Tx) backlog(backend Backend) (backlog, error) {
	unfinished, err := tx.jobs(`finished = 0 AND backend = ?`, backend)
	b := backlog{jobs: map[int64]*Job{}, served: map[string]time.Time{}, lengths: map[llm.Effort]schedule.Lengths{}}
	if err != nil || len(unfinished) == 0 {
		return b, err
	}
	past, err := tx.pastAnswers(backend)
	if err != nil {
		return b, err
	}
	for i, job := range unfinished {
		b.jobs[job.ID] = &unfinished[i]
		if _, known := b.lengths[job.Effort]; !known {
			b.lengths[job.Effort] = learnLengths(past, job.Effort)
		}
	}
	_, err = sqlite.Collect(tx.sql, func(rows *sql.Rows) (sender string, err error) {
		var served time.Time
		err = rows.Scan(&sender, asTime{&served})
		b.served[sender] = served
		return sender, err
	}, `SELECT sender, (SELECT max(started) FROM jobs WHERE sender = waiting.sender)
		FROM (SELECT DISTINCT sender FROM jobs INDEXED BY jobs_by_finish WHERE finished = 0) waiting`)
	return b, err
}

type pastAnswer struct {
	schedule.Sample
	effort llm.Effort
}

func (tx *Tx) pastAnswers(backend Backend) ([]pastAnswer, error) {
	return sqlite.Collect(tx.sql, func(rows *sql.Rows) (a pastAnswer, err error) {
		err = rows.Scan(&a.effort, &a.Thought, &a.Response, &a.Cut)
		return a, err
	}, `SELECT effort, thought_tokens, tokens - thought_tokens, cut = 'deadline' FROM jobs
		WHERE finished != 0 AND state = 'done' AND backend = ? AND tokens > 0 AND NOT direct
		ORDER BY finished DESC LIMIT 60`, backend)
}

// learnLengths goes by the answers of the same effort, or while those are few, by all.
func learnLengths(past []pastAnswer, effort llm.Effort) schedule.Lengths {
	var all, alike []schedule.Sample
	for _, answer := range past {
		if all = append(all, answer.Sample); answer.effort == effort {
			alike = append(alike, answer.Sample)
		}
	}
	return schedule.Learn(alike, schedule.Learn(all, schedule.FirstGuess()))
}

func (b backlog) forPlanning(standing func(*Job) (open, held bool)) []schedule.Job {
	planned := make([]schedule.Job, 0, len(b.jobs))
	for _, job := range b.jobs {
		open, held := standing(job)
		planned = append(planned, schedule.Job{
			ID: job.ID, Thread: job.Thread, Sender: job.From, Served: b.served[job.From],
			Deadline: job.Deadline, Urgency: job.urgency, Open: open, Held: held, Suspect: job.crashes >= suspectAfter,
			PrefillLeft: job.prefillLeft, Thought: max(job.ThoughtTokens-job.inherited, 0),
			Response:   job.Tokens - max(job.ThoughtTokens, job.inherited),
			Responding: job.responding || job.Cut != "", Expect: b.lengths[job.Effort].Within(job.MaxTokens),
		})
	}
	return planned
}
