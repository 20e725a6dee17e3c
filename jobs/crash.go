package jobs

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

const (
	// A kill from outside looks like a crash, so a job is set aside only after many with no token between them.
	// Well before that it runs alone, so that the others in its batch are not blamed.
	suspectAfter  = 2
	setAsideAfter = 8
	// A panic in the client is certain to be the job's doing, and counts for more.
	panicWeight = 3
)

var errCrashes = errors.New("it stopped the service again and again, so it was set aside to let the queue move on")

// mishaps counts the recent deaths of the process over jobs that had been doing well. A job that crashes causes
// one of them. More mean that something else is killing the process, and any job may have a run of bad luck.
type mishaps struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

func (m mishaps) patience() int { return setAsideAfter * min(max(m.Count, 1), 5) }

// recoverJobs counts a crash against each job that the last process died over, and drops the jobs whose
// callers went with it.
func (w *Worker) recoverJobs(tx *Tx) error {
	recent, err := tx.countMishap()
	if err != nil {
		return err
	}
	w.patience = recent.patience()
	if err := tx.execEach([]string{
		`UPDATE jobs SET state = 'queued', crashes = crashes + 1 WHERE finished = 0 AND state = 'running'`,
		`DELETE FROM facts WHERE name = '` + notesFact + `'`,
	}); err != nil {
		return err
	}
	orphans, err := tx.numbers(`SELECT id FROM jobs WHERE finished = 0 AND direct`)
	for _, id := range orphans {
		err = errors.Join(err, tx.end(id, Cancelled, "the service was restarted"))
	}
	return err
}

func (tx *Tx) countMishap() (recent mishaps, err error) {
	const name = "mishaps"
	if err := tx.fact(name, &recent); err != nil {
		return recent, err
	}
	now := tx.store.now()
	if now.Sub(recent.Last) > time.Hour {
		recent = mishaps{}
	}
	var fresh bool
	err = tx.sql.QueryRow(`SELECT max(crashes) IS 0 FROM jobs WHERE finished = 0 AND state = 'running'`).Scan(&fresh)
	if err != nil || !fresh {
		return recent, err
	}
	recent = mishaps{recent.Count + 1, now}
	return recent, tx.setFact(name, recent)
}

type panicError struct {
	value any
	stack string
}

func (p panicError) Error() string { return fmt.Sprint("panic: ", p.value) }

// guard keeps a client's panic over one mail from ending the service. A model's panic does end it, as nothing
// is known of the model's state afterwards.
func guard[T any](fn func() (T, error)) (result T, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = panicError{value, string(debug.Stack())}
		}
	}()
	return fn()
}
