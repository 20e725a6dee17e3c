// Package intake decides what becomes of each mail, and stores the mail together with all that follows from it.
package intake

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"

	"nightmail/internal/llm"
	"nightmail/internal/timetable"
	"nightmail/jobs"
	"nightmail/mailgw/internal/answer"
	"nightmail/mailgw/internal/command"
	"nightmail/mailgw/internal/mailbox"
	"nightmail/mailgw/internal/reply"
	"nightmail/mailgw/internal/rules"
	"nightmail/mailgw/internal/transport"
)

// Intake implements mailbox.Sink.
type Intake struct {
	Store *jobs.Store
	// Mailbox names the cursor.
	Mailbox string
	Policy  *rules.Policy
	// Local or Remote may be nil. They are only asked to count tokens.
	Local, Remote llm.Model
	Answers       *answer.Client
	Writer        reply.Writer
	Deadlines     timetable.Rule
	Receipts      bool
	// SenderLimit caps a person's questions in a day, and separately their commands.
	SenderLimit int
	Logger      *slog.Logger

	// lastTroubled is the highest UID whose trouble has been logged.
	lastTroubled uint32
}

// Cursor gives what Take last stored.
func (in *Intake) Cursor(ctx context.Context) (cursor mailbox.Cursor, err error) {
	err = in.Store.View(ctx, func(tx *jobs.Tx) error {
		stored, err := tx.Cursor(in.Mailbox)
		cursor = mailbox.Cursor{Validity: stored.UIDValidity, UID: stored.UID, Arrived: stored.Arrived}
		return err
	})
	return cursor, err
}

// Take stores a batch and its cursor.
func (in *Intake) Take(ctx context.Context, batch *mailbox.Batch) error {
	run := &run{Intake: in, postpone: batch.Postpone}
	return run.take(ctx, batch.Mails, func(tx *jobs.Tx) error {
		if cursor, ok := batch.Cursor(); ok {
			return tx.SetCursor(in.Mailbox, jobs.Cursor{UIDValidity: cursor.Validity, UID: cursor.UID, Arrived: cursor.Arrived})
		}
		return nil
	})
}

// TakeUrgent obeys the commands that may overtake other mail. What fails here is left to its turn.
func (in *Intake) TakeUrgent(ctx context.Context, mails []transport.Mail) {
	for _, mail := range mails {
		it := &item{mail: mail, received: in.Writer.Now(), early: true}
		_ = contain(func() error {
			it.parse()
			if err := in.judge(ctx, it); err != nil || !slices.Contains(command.ReadOnly(), it.decision.Command) {
				return err
			}
			return in.store(ctx, []*item{it}, nil)
		})
	}
}

// store records the items in one transaction, which last ends. If it fails, the items are as they were.
func (in *Intake) store(ctx context.Context, items []*item, last func(*jobs.Tx) error) error {
	before := make([]item, len(items))
	for i, it := range items {
		before[i] = *it
	}
	err := in.Store.Update(ctx, func(tx *jobs.Tx) error {
		for _, it := range items {
			if err := contain(func() error { return in.record(tx, it) }); err != nil {
				return err
			}
		}
		if last == nil {
			return nil
		}
		return last(tx)
	})
	for i, it := range items {
		if err != nil {
			*it = before[i]
		} else if !it.seen {
			in.log(it)
		}
	}
	return err
}

// contain turns a panic into an error. Otherwise one mail would end the service at every start.
func contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a fault in nightmail; please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

func (in *Intake) log(it *item) {
	from := it.message.From.Address
	switch {
	case it.bounced:
		in.Logger.Warn("a reply bounced", "recipients", it.message.Bounce.Recipients, "diagnostic", it.message.Bounce.Diagnostic)
	case it.capped:
		in.Logger.Warn("a daily limit is reached", "from", from, "reason", it.decision.Reason)
	default:
		in.Logger.Debug("mail taken in", "from", from, "action", it.decision.Action, "reason", it.decision.Reason, "job", it.job)
	}
}
