// Package jobs is nightmail's memory and its worker: received mail and threads, the queue, the token journal
// and the outbox in one SQLite database, and the loop that runs the queue on a model.
//
// It knows no MIME. A [Client] turns jobs into prompts and answers into mail, and a [Transport] sends that.
// Any number of processes may open a [Store]; one of them, which opened it exclusively, runs the [Worker].
package jobs

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"nightmail/internal/sqlite"
	"nightmail/jobs/internal/lock"
	"nightmail/jobs/internal/schema"
	"nightmail/jobs/internal/snapshot"
)

// What a data folder holds.
const (
	databaseFile   = "nightmail.db"
	lockFile       = "serve.lock"
	snapshotFolder = "snapshots"
)

// Options are a Store's settings. The zero value is fine.
type Options struct {
	// Exclusive refuses the folder if another Store has it exclusively. Whatever runs the worker or the
	// outbox sets it.
	Exclusive bool
	// Existing refuses to create the data, with an error that wraps fs.ErrNotExist.
	Existing bool
	// Now is the wall clock.
	Now func() time.Time
	// Log defaults to silence.
	Log *slog.Logger
}

// Store is a data folder. It is safe for concurrent use.
type Store struct {
	dir  string
	db   *sqlite.DB
	lock *lock.Lock
	now  func() time.Time
	log  *slog.Logger
	// poll bounds how long a change by another process, or a wake from sleep, goes unnoticed.
	poll time.Duration

	queueChanged, outboxChanged signal
	disk                        diskFault
}

// Open opens or creates the data in dir, private to the user, and migrates it to this release.
// Data from a later release is refused untouched.
func Open(ctx context.Context, dir string, options Options) (_ *Store, err error) {
	s := &Store{dir: dir, now: options.Now, log: options.Log, poll: time.Second}
	if s.now == nil {
		s.now = time.Now
	}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	s.disk.fault = newFault(s.log, "cannot write to "+dir+"; work that needs it waits, and goes on once there is free space",
		"the data folder can be written again")
	if _, err := os.Stat(filepath.Join(dir, databaseFile)); err != nil && options.Existing {
		return nil, err
	}
	if options.Exclusive {
		if s.lock, err = lock.Acquire(ctx, filepath.Join(dir, lockFile)); err != nil {
			return nil, err
		}
	}
	if s.db, err = sqlite.Open(ctx, filepath.Join(dir, databaseFile), schema.Migrations()); err != nil {
		return nil, errors.Join(err, s.lock.Release())
	}
	return s, nil
}

// Close releases the folder.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.lock.Release()) }

// Backup copies the data in dir, even while it is being served, into the folder target, which Open can then use.
// Snapshots are left out.
func Backup(ctx context.Context, dir, target string) error {
	return sqlite.Backup(ctx, filepath.Join(dir, databaseFile), filepath.Join(target, databaseFile))
}

// Tx is a transaction, valid within the function that it is given to.
type Tx struct {
	sql   *sql.Tx
	store *Store

	queueChanged, outboxChanged bool
}

// Update runs fn in a transaction that is on the disk when Update returns nil, and otherwise leaves nothing.
// Each costs a disk flush, so a backlog is best stored in batches. Other writers wait meanwhile: fn must be
// quick, and must not call Update.
func (s *Store) Update(ctx context.Context, fn func(*Tx) error) error {
	tx := &Tx{store: s}
	err := s.db.Update(ctx, func(inner *sql.Tx) error {
		tx.sql = inner
		if err := fn(tx); err != nil || !tx.queueChanged {
			return err
		}
		return tx.exec(`UPDATE facts SET value = value + 1 WHERE name = 'revision'`)
	})
	if err == nil {
		s.disk.written()
	} else if sqlite.IsDiskFault(err) {
		s.disk.fail(err)
	}
	if sqlite.IsFull(err) {
		// Snapshots are only a cache, so the next attempt may have their space.
		s.snapshots(0).RemoveOldest()
	}
	if err == nil && tx.queueChanged {
		s.queueChanged.raise()
	}
	if err == nil && tx.outboxChanged {
		s.outboxChanged.raise()
	}
	return err
}

// insist repeats an update until it succeeds, its job turns out to be stale, or the context ends.
func (s *Store) insist(ctx context.Context, fn func(*Tx) error) error {
	for failures := 1; ; failures++ {
		err := s.Update(ctx, fn)
		if err == nil || errors.Is(err, errStale) || ctx.Err() != nil {
			return err
		}
		s.disk.fail(err)
		if !sleep(ctx, backoff(failures, 30*time.Second), nil) {
			return ctx.Err()
		}
	}
}

// View runs fn on one consistent state, for reading only. It never waits for a writer.
func (s *Store) View(ctx context.Context, fn func(*Tx) error) error {
	return s.db.View(ctx, func(inner *sql.Tx) error { return fn(&Tx{sql: inner, store: s}) })
}

func (s *Store) snapshots(budget int64) snapshot.Folder {
	return snapshot.Folder{Path: filepath.Join(s.dir, snapshotFolder), Budget: budget}
}
