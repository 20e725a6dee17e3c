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
	// Derived are other people's jobs that drew on those messages. They lose their output; one whose answer
	// has not gone out starts again.
	Derived int
}

// Forget removes the mail from an address and everything made from it: the person's jobs, the prompts, answers,
// replies and snapshots that drew on it, and our mail to that person alone. None of it stays readable in the
// data folder. What others wrote is kept, quotations included.
func (s *Store) Forget(ctx context.Context, address string) (Forgotten, error) {
	var forgotten Forgotten
	var derived []int64
	err := s.Update(ctx, func(tx *Tx) (err error) {
		if derived, err = tx.withdrawDerived(address); err == nil {
			forgotten, err = tx.removeOwn(address)
		}
		return err
	})
	if err != nil {
		return Forgotten{}, err
	}
	forgotten.Derived = len(derived)
	err = errors.Join(s.sweepSnapshots(ctx, derived), s.db.Scrub(ctx))
	if err != nil {
		err = fmt.Errorf("the mail is removed, but traces may remain; run this again: %w", err)
	}
	return forgotten, err
}

// withdrawDerived resets other people's jobs that drew on mail from the address, and returns them.
func (tx *Tx) withdrawDerived(address string) ([]int64, error) {
	// A running job without a prompt is having it worded just now, perhaps from that mail.
	derived, err := tx.numbers(`SELECT id FROM jobs WHERE sender != ?1 AND (
		id IN (SELECT job FROM sources WHERE message IN (SELECT id FROM messages WHERE sender = ?1))
		OR state = 'running' AND id NOT IN (SELECT job FROM prompts)
			AND thread IN (SELECT thread FROM messages WHERE sender = ?1 AND thread != 0))`, address)
	for i := 0; err == nil && i < len(derived); i++ {
		// Whoever has not had the answer yet is still owed one.
		err = errors.Join(tx.reset(derived[i]), tx.execEach([]string{
			`UPDATE jobs SET state = 'queued', finished = 0 WHERE id = ?1
				AND EXISTS (SELECT 1 FROM outbox WHERE job = ?1 AND kind = 'answer' AND state = 'pending')`,
			`DELETE FROM outbox WHERE job = ? AND kind = 'answer'`,
		}, derived[i]))
	}
	return derived, err
}

func (tx *Tx) removeOwn(address string) (gone Forgotten, err error) {
	tx.queueChanged = true
	err = tx.sql.QueryRow(`SELECT (SELECT count(*) FROM messages WHERE sender = ?1), (SELECT count(*) FROM jobs WHERE sender = ?1)`,
		address).Scan(&gone.Messages, &gone.Jobs)
	if err != nil {
		return gone, err
	}
	return gone, tx.execEach([]string{
		`DELETE FROM outbox WHERE job IN (SELECT id FROM jobs WHERE sender = ?1) OR recipients = json_array(?1)
			OR json_array_length(recipients) = 1 AND recipients ->> 0 GLOB replace(?1, '@', '+*@')`,
		`UPDATE messages SET job = 0 WHERE job IN (SELECT id FROM jobs WHERE sender = ?)`,
		`DELETE FROM jobs WHERE sender = ?`,
		`DELETE FROM messages WHERE sender = ?`,
	}, address)
}

// sweepSnapshots deletes the snapshots of the given jobs, and of any that is gone or has no prompt.
func (s *Store) sweepSnapshots(ctx context.Context, jobs []int64) error {
	return s.snapshots(0).Remove(func(owner snapshot.Owner) bool {
		kept := owner.Job == 0
		if !kept && !slices.Contains(jobs, owner.Job) {
			_ = s.View(context.WithoutCancel(ctx), func(tx *Tx) error { // In doubt it goes: it is only a cache.
				return tx.sql.QueryRow(`SELECT direct OR id IN (SELECT job FROM prompts) FROM jobs WHERE id = ?`, owner.Job).Scan(&kept)
			})
		}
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
	return errors.Join(err, s.sweepSnapshots(ctx, nil))
}
