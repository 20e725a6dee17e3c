// Package intake decides what becomes of each mail, and stores the mail together with all that follows from it.
package intake

import (
	"context"
	"log/slog"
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
	return in.take(ctx, batch.Mails, batch.Postpone, func(tx *jobs.Tx) error {
		if cursor, ok := batch.Cursor(); ok {
			return tx.SetCursor(in.Mailbox, jobs.Cursor{UIDValidity: cursor.Validity, UID: cursor.UID, Arrived: cursor.Arrived})
		}
		return nil
	})
}

// take judges mail outside any transaction, since a document takes seconds to read, and stores in one as many
// mails as do not depend on each other, since each costs a disk flush. The last one ends with finish.
func (in *Intake) take(ctx context.Context, mails []transport.Mail, postpone func(transport.Mail) bool, finish func(*jobs.Tx) error) error {
	var unstored, stored []*item
	for _, mail := range mails {
		it := newItem(mail, in.Writer.Now())
		if slices.ContainsFunc(unstored, it.follows) {
			if err := in.store(ctx, unstored, nil); err != nil {
				return err
			}
			unstored, stored = nil, append(stored, unstored...)
		}
		if err := in.judge(ctx, it); err != nil {
			return err
		}
		if it.seen || it.decision.Temporary && postpone(mail) {
			continue
		}
		unstored = append(unstored, it)
	}
	return in.store(ctx, unstored, func(tx *jobs.Tx) error {
		if err := in.sendReceipts(tx, append(stored, unstored...)); err != nil {
			return err
		}
		return finish(tx)
	})
}

// TakeUrgent obeys the commands that may overtake other mail.
func (in *Intake) TakeUrgent(ctx context.Context, mails []transport.Mail) error {
	var commands []*item
	for _, mail := range mails {
		it := newItem(mail, in.Writer.Now())
		if err := in.judge(ctx, it); err != nil {
			return err
		}
		if it.early = true; it.decision.Action == rules.Command && slices.Contains(command.ReadOnly(), it.decision.Command) {
			commands = append(commands, it)
		}
	}
	if len(commands) == 0 {
		return nil
	}
	return in.store(ctx, commands, nil)
}

func (in *Intake) store(ctx context.Context, items []*item, last func(*jobs.Tx) error) error {
	err := in.Store.Update(ctx, func(tx *jobs.Tx) error {
		for _, it := range items {
			if err := in.record(tx, it); err != nil {
				return err
			}
		}
		if last == nil {
			return nil
		}
		return last(tx)
	})
	for _, it := range items {
		if err == nil && !it.seen {
			in.log(it)
		}
	}
	return err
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

// sendReceipts plans the queue once for all new jobs.
func (in *Intake) sendReceipts(tx *jobs.Tx, items []*item) error {
	receipts := map[int64]reply.Receipt{}
	for _, it := range items {
		if it.job != 0 {
			// Mails that made one job together get one receipt.
			earlier, has := receipts[it.job]
			receipts[it.job] = reply.Receipt{Question: it.note, Joined: it.joined && (!has || earlier.Joined), Withheld: it.withheld}
		}
	}
	if !in.Receipts || len(receipts) == 0 {
		return nil
	}
	status, err := tx.Status("", 0)
	if err != nil {
		return err
	}
	for _, job := range status.Jobs {
		if receipt, ok := receipts[job.ID]; ok {
			mail, err := in.Writer.Receipt(receipt, job)
			if err != nil {
				return err
			}
			if err := tx.Send(mail); err != nil {
				return err
			}
		}
	}
	return nil
}
