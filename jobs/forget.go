package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nightmail/jobs/internal/snapshot"
)

// Forgotten counts what Forget removed.
type Forgotten struct {
	// Messages and Jobs are the person's own.
	Messages, Jobs int
	// Derived are other people's jobs that drew on those messages. They lose their output; an unfinished one
	// starts again.
	Derived int
}

// Forget removes the mail from an address and everything made from it: the person's jobs, the prompts, answers,
// replies and snapshots that drew on it, and our mail to that person alone. None of it stays readable in the
// data folder. What others wrote is kept, quotations included.
func (s *Store) Forget(ctx context.Context, address string) (Forgotten, error) {
	var forgotten Forgotten
	err := s.Update(ctx, func(tx *Tx) (err error) {
		forgotten, err = tx.forget(address)
		return err
	})
	if err != nil {
		return Forgotten{}, err
	}
	err = errors.Join(s.sweepSnapshots(ctx), s.db.Scrub(ctx))
	if err != nil {
		err = fmt.Errorf("the mail is removed, but traces may remain; run this again: %w", err)
	}
	return forgotten, err
}

func (tx *Tx) forget(address string) (Forgotten, error) {
	tx.queueChanged = true
	messages, messagesErr := tx.numbers(`SELECT id FROM messages WHERE sender = ?`, address)
	own, ownErr := tx.numbers(`SELECT id FROM jobs WHERE sender = ?`, address)
	derived, derivedErr := tx.numbers(`SELECT DISTINCT job FROM sources JOIN jobs ON id = job
		WHERE sender != ?1 AND message IN (SELECT id FROM messages WHERE sender = ?1)`, address)
	// These may be having their prompts worded just now, from the mail as it was.
	wording, wordingErr := tx.numbers(`SELECT id FROM jobs WHERE finished = 0 AND state = 'running' AND NOT direct
		AND id NOT IN (SELECT job FROM prompts) AND thread IN (SELECT thread FROM messages WHERE sender = ?)`, address)
	if err := errors.Join(messagesErr, ownErr, derivedErr, wordingErr); err != nil {
		return Forgotten{}, err
	}
	for _, id := range slices.Concat(derived, wording) {
		if err := tx.reset(id); err != nil {
			return Forgotten{}, err
		}
	}
	affected := slices.Concat(own, derived)
	if err := tx.exec(`DELETE FROM outbox WHERE job IN (SELECT value FROM json_each(?1))
		OR recipients = json_array(?2)
		OR json_array_length(recipients) = 1 AND recipients ->> 0 GLOB replace(?2, '@', '+*@')`, asJSON{affected}, address); err != nil {
		return Forgotten{}, err
	}
	return Forgotten{len(messages), len(own), len(derived)}, tx.execEach([]string{
		`UPDATE messages SET job = 0 WHERE job IN (SELECT id FROM jobs WHERE sender = ?)`,
		`DELETE FROM jobs WHERE sender = ?`,
		`DELETE FROM messages WHERE sender = ?`,
	}, address)
}

// sweepSnapshots deletes the snapshots of jobs that are gone or have been reset.
func (s *Store) sweepSnapshots(ctx context.Context) error {
	return s.snapshots(0).Remove(func(owner snapshot.Owner) bool {
		if owner.Job == 0 {
			return false
		}
		kept := false
		_ = s.View(context.WithoutCancel(ctx), func(tx *Tx) error { // In doubt it goes: it is only a cache.
			return tx.sql.QueryRow(`SELECT direct OR id IN (SELECT job FROM prompts) FROM jobs WHERE id = ?`, owner.Job).Scan(&kept)
		})
		return !kept
	})
}

// prune removes the threads, and whatever is in none, in which nothing has happened since the cutoff and nothing
// is left to do. A thread goes whole or not at all, as its later turns draw on its earlier ones.
func (s *Store) prune(ctx context.Context, cutoff time.Time) error {
	const live = `(SELECT thread FROM messages WHERE received >= ?1 AND thread != 0
		UNION SELECT thread FROM jobs WHERE (finished = 0 OR finished >= ?1) AND thread != 0
		UNION SELECT thread FROM outbox WHERE (state IN ('pending', 'unfiled') OR created >= ?1) AND thread != 0)`
	err := s.Update(ctx, func(tx *Tx) error {
		return tx.execEach([]string{
			`DELETE FROM messages WHERE received < ?1 AND thread NOT IN ` + live,
			`DELETE FROM jobs WHERE finished != 0 AND finished < ?1 AND thread NOT IN ` + live,
			`DELETE FROM outbox WHERE created < ?1 AND state NOT IN ('pending', 'unfiled') AND thread NOT IN ` + live,
			`DELETE FROM threads WHERE id NOT IN ` + live,
		}, millis(cutoff))
	})
	return errors.Join(err, s.sweepSnapshots(ctx))
}
