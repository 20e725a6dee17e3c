package jobs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/timetable"
)

// WorkerOptions are a Worker's models and settings.
type WorkerOptions struct {
	// Local and Remote may each be nil. They run side by side.
	Local, Remote llm.Model
	// Client may be nil where there is no mail; any mail jobs then wait.
	Client Client

	// Hours and Pause keep the local model from running. Pause gives the reason, or nothing; it is asked often.
	Hours timetable.Hours
	Pause func() string
	// KeepAwake is called when work begins, and what it returns soon after work ends.
	KeepAwake func() (release func())

	// SnapshotBudget bounds saved model state, in bytes. Zero saves none.
	SnapshotBudget int64
	// Retention is how long a quiet thread is kept. Zero is for ever.
	Retention time.Duration
	// Notes, if set, is asked now and then for lines to show with the status.
	Notes func() []string
}

// Worker runs the queue.
type Worker struct {
	store   *Store
	options WorkerOptions
	calls   calls
	// patience is how many crashes in a row set a job aside.
	patience int
	// recovered is closed once what the last process left has been put in order, and stopped when Run returns.
	recovered, stopped chan struct{}
}

// NewWorker makes the worker of an exclusive store.
func NewWorker(store *Store, options WorkerOptions) *Worker {
	return &Worker{store: store, options: options, recovered: make(chan struct{}), stopped: make(chan struct{})}
}

const (
	notesEvery = 10 * time.Second
	pruneEvery = time.Hour
)

// Run works until the context ends, and then stops within eight seconds, or as soon after as the model heeds its
// context. It outlasts every failure of the model or the disk, and may be called once.
func (w *Worker) Run(ctx context.Context) error {
	defer close(w.stopped)
	if w.store.lock == nil {
		return errors.New("the worker needs a store that was opened exclusively")
	}
	if err := w.store.snapshots(w.options.SnapshotBudget).Tidy(); err != nil {
		w.store.log.Warn("cannot tidy the snapshots", "error", err)
	}
	if err := w.store.insist(ctx, w.recoverJobs); err != nil {
		return nil // The context has ended.
	}
	close(w.recovered)
	var group sync.WaitGroup
	for _, backend := range []Backend{Local, Remote} {
		if w.model(backend) != nil {
			group.Go(func() { newLane(w, backend).run(ctx) })
		}
	}
	w.keepHouse(ctx)
	// Should the process be ended before the model has let go, that is not the jobs' fault.
	stopping, cancel := outlive(ctx, passGrace)
	defer cancel()
	_ = w.store.Update(stopping, func(tx *Tx) error {
		return tx.exec(`UPDATE jobs SET state = 'queued' WHERE finished = 0 AND state = 'running'`)
	})
	group.Wait()
	return nil
}

func (w *Worker) model(backend Backend) llm.Model {
	return map[Backend]llm.Model{Local: w.options.Local, Remote: w.options.Remote}[backend]
}

// keepHouse passes on other processes' changes, publishes the notes and applies the retention.
// Whatever fails here is tried again in its next round.
func (w *Worker) keepHouse(ctx context.Context) {
	var revision int64
	var notes []string
	var noted, pruned time.Time
	for alive := true; alive; alive = sleep(ctx, w.store.poll, nil) {
		w.store.disk.clearIfCalm()
		seen := revision
		_ = w.store.View(ctx, func(tx *Tx) error { return tx.fact("revision", &revision) })
		if revision != seen {
			w.store.queueChanged.raise()
		}
		if w.options.Notes != nil && time.Since(noted) >= notesEvery {
			noted = time.Now()
			notes = w.publishNotes(ctx, notes)
		}
		if now := w.store.now().Round(0); w.options.Retention > 0 && now.Sub(pruned) >= pruneEvery {
			pruned = now
			if err := w.store.prune(ctx, now.Add(-w.options.Retention)); err != nil && ctx.Err() == nil && !w.store.BlameDisk(err) {
				w.store.log.Warn("cannot remove old mail", "error", err)
			}
		}
	}
}

// publishNotes returns the notes that are now stored.
func (w *Worker) publishNotes(ctx context.Context, stored []string) []string {
	notes := append([]string{}, w.options.Notes()...)
	if slices.Equal(notes, stored) || w.store.Update(ctx, func(tx *Tx) error { return tx.setFact(notesFact, notes) }) != nil {
		return stored
	}
	return notes
}
