package jobs

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrRejected marks a mail that the server will never take. Any other error from a Transport may clear.
var ErrRejected = errors.New("rejected")

// Transport carries the outbox's mail. Send and File are called from different goroutines.
type Transport interface {
	// Send hands a mail to the server. It calls beforeDot just before the point from which the server may
	// have it, and gives up if that fails. An Uncertain mail that it finds in Sent is not sent again.
	// With a nil error the mail is delivered to everyone that the Delivery does not name.
	Send(ctx context.Context, mail Outgoing, beforeDot func() error) (Delivery, error)

	// File puts a copy of a sent mail into Sent, if the provider does not. It may be called again after a crash.
	File(ctx context.Context, mail Outgoing) error
}

// Delivery names the recipients that did not get a mail that others got.
type Delivery struct {
	// Deferred are tried again, and Rejected are not.
	Deferred, Rejected []string
	// Note is what the server said about them.
	Note string
}

const (
	// giveUpAfter is how long a mail is retried, as RFC 5321 section 4.5.4.1 asks. Time that the machine spent
	// off or asleep would count, so it must have had leastAttempts too.
	giveUpAfter   = 5 * 24 * time.Hour
	leastAttempts = 100
	longestRetry  = 10 * time.Minute
	// sendGrace lets a mail in hand finish when the service stops, rather than become uncertain.
	sendGrace = 3 * time.Second
)

// RunOutbox sends and files queued mail until the context ends. It retries with back-off for five days.
func (s *Store) RunOutbox(ctx context.Context, transport Transport) {
	sender := courier{store: s, transport: transport, state: mailPending,
		server: newFault(s.log, "cannot send mail; it is kept and will be retried", "mail is being sent again")}
	filer := courier{store: s, transport: transport, state: mailUnfiled,
		server: newFault(s.log, "cannot file a copy in Sent; it will be retried", "copies are being filed again")}
	var group sync.WaitGroup
	group.Go(func() { sender.run(ctx, sender.send) })
	group.Go(func() { filer.run(ctx, filer.file) })
	group.Wait()
}

// courier moves the mail in one state on to the next.
type courier struct {
	store     *Store
	transport Transport
	state     string
	server    fault
}

// parcel is an outgoing mail with its record of attempts.
type parcel struct {
	Outgoing
	id       int64
	attempts int
	failing  time.Time
}

func (c *courier) run(ctx context.Context, attempt func(context.Context, parcel) error) {
	inHand, cancel := outlive(ctx, sendGrace)
	defer cancel()
	for failures := 0; ctx.Err() == nil; {
		changed := c.store.outboxChanged.next()
		mail, wait, err := c.take(ctx)
		if err == nil && wait == 0 {
			err = attempt(inHand, mail)
		}
		switch {
		case err != nil && ctx.Err() == nil:
			failures++
			c.store.disk.fail(err)
			sleep(ctx, backoff(failures, time.Minute), nil)
		case err == nil:
			failures = 0
			sleep(ctx, wait, changed)
		}
	}
}

// take gives the most pressing mail that is due, or how long to wait for one. It records the attempt and the
// time of the next beforehand, so that a mail that crashes the process does not hold up the others.
func (c *courier) take(ctx context.Context) (mail parcel, wait time.Duration, err error) {
	now, wait := c.store.now(), 3*c.store.poll
	err = c.store.View(ctx, func(tx *Tx) error {
		for _, kind := range []Kind{KindCommand, KindAnswer, KindFailure, KindRefusal, KindReceipt} {
			var due time.Time
			exists, err := found(tx.sql.QueryRow(`SELECT id, due FROM outbox WHERE state = ? AND kind = ? ORDER BY due, id LIMIT 1`,
				c.state, kind).Scan(&mail.id, asTime{&due}))
			if exists {
				wait = min(wait, max(due.Sub(now), 0))
			}
			if err != nil || wait == 0 {
				return err
			}
		}
		return nil
	})
	if err != nil || wait > 0 {
		return parcel{}, wait, err
	}
	err = c.store.Update(ctx, func(tx *Tx) error {
		exists, err := found(tx.sql.QueryRow(`SELECT kind, thread, job, message_id, remaining, uncertain, attempts + 1, failing, raw
			FROM outbox JOIN outbox_bodies ON mail = id WHERE id = ? AND state = ?`, mail.id, c.state).
			Scan(&mail.Kind, &mail.Thread, &mail.Job, &mail.MessageID, asJSON{&mail.To}, &mail.Uncertain,
				&mail.attempts, asTime{&mail.failing}, &mail.Raw))
		if !exists {
			wait = time.Millisecond // It was withdrawn meanwhile.
			return err
		}
		if mail.failing.IsZero() {
			mail.failing = now
		}
		return tx.exec(`UPDATE outbox SET attempts = ?, failing = ?, due = ? WHERE id = ?`,
			mail.attempts, millis(mail.failing), millis(now.Add(backoff(mail.attempts, longestRetry))), mail.id)
	})
	return mail, wait, err
}

func (c *courier) hopeless(mail parcel) bool {
	return mail.attempts >= leastAttempts && c.store.now().Sub(mail.failing) >= giveUpAfter
}

func (c *courier) send(ctx context.Context, mail parcel) error {
	delivery, err := c.transport.Send(ctx, mail.Outgoing, func() error {
		return c.store.Update(ctx, func(tx *Tx) error {
			exists, err := tx.change(`UPDATE outbox SET uncertain = 1 WHERE id = ?`, mail.id)
			if err == nil && !exists {
				return errWithdrawn
			}
			return err
		})
	})
	if errors.Is(err, errWithdrawn) || err != nil && ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return c.sendFailed(ctx, mail, err)
	}
	c.server.clear()
	if len(delivery.Rejected) > 0 {
		c.store.log.Warn("some recipients were refused", "job", mail.Job, "recipients", delivery.Rejected, "reply", delivery.Note)
	}
	if len(delivery.Deferred) == 0 {
		return c.record(ctx, `UPDATE outbox SET state = 'unfiled', uncertain = 0, attempts = 0, failing = 0, due = ?,
			note = ? WHERE id = ?`, millis(c.store.now()), delivery.Note, mail.id)
	}
	state := mailPending
	if c.hopeless(mail) {
		state = mailFailed
	}
	return c.record(ctx, `UPDATE outbox SET state = ?, uncertain = 0, remaining = ?, note = ? WHERE id = ?`,
		state, asJSON{delivery.Deferred}, delivery.Note, mail.id)
}

var errWithdrawn = errors.New("the mail was withdrawn")

func (c *courier) sendFailed(ctx context.Context, mail parcel, cause error) error {
	if errors.Is(cause, ErrRejected) || c.hopeless(mail) {
		c.store.log.Error("gave up on a mail; 'nightmail show' prints a job's answer and 'nightmail retry' sends it again",
			"job", mail.Job, "kind", mail.Kind, "error", cause)
		return c.record(ctx, `UPDATE outbox SET state = 'failed', uncertain = 0, note = ? WHERE id = ?`, cause.Error(), mail.id)
	}
	c.complain(cause, "job", mail.Job)
	return c.record(ctx, `UPDATE outbox SET note = ?, due = ? WHERE id = ?`, cause.Error(), c.nextAttempt(mail), mail.id)
}

// complain is silent about what may follow from a full disk, which the built-in post office shares.
func (c *courier) complain(err error, args ...any) {
	if !c.store.BlameDisk(err) {
		c.server.fail(err, args...)
	}
}

func (c *courier) nextAttempt(mail parcel) int64 {
	return millis(c.store.now().Add(backoff(mail.attempts, longestRetry)))
}

func (c *courier) file(ctx context.Context, mail parcel) error {
	switch err := c.transport.File(ctx, mail.Outgoing); {
	case err == nil:
		c.server.clear()
	case ctx.Err() != nil:
		return nil
	default:
		if c.complain(err); !errors.Is(err, ErrRejected) && !c.hopeless(mail) {
			return c.record(ctx, `UPDATE outbox SET due = ? WHERE id = ? AND state = 'unfiled'`, c.nextAttempt(mail), mail.id)
		}
	}
	// Only an answer is ever sent again. Other mail may list people's subjects, so its text is not kept.
	return c.record(ctx, `UPDATE outbox SET state = 'sent' WHERE id = ?1 AND state = 'unfiled';
		DELETE FROM outbox_bodies WHERE mail = ?1 AND ?2`, mail.id, mail.Kind != KindAnswer)
}

// record stores an attempt's outcome. It insists, since a success that is not recorded would be repeated.
func (c *courier) record(ctx context.Context, query string, args ...any) error {
	return c.store.insist(ctx, func(tx *Tx) error {
		tx.outboxChanged = true
		return tx.exec(query, args...)
	})
}
