// Package mailbox watches an IMAP folder and hands over each mail until it is stored. It marks mail read only
// after that, and deletes nothing.
package mailbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"nightmail/mailgw/internal/fault"
	"nightmail/mailgw/internal/transport"
)

// A batch shares one fetch and, mostly, one transaction.
const (
	batchMails = 200
	batchBytes = 8 << 20
)

// Sink stores mail. It may be given a mail twice.
type Sink interface {
	Cursor(ctx context.Context) (Cursor, error)
	// Take stores a batch, and its cursor in the transaction of the last mail.
	Take(ctx context.Context, batch *Batch) error
	// TakeUrgent is offered mail out of turn, while Take runs. It stores only what should not wait.
	TakeUrgent(ctx context.Context, mails []transport.Mail)
}

// Watcher is set up by its fields, all of which are required.
type Watcher struct {
	Server transport.Server
	Folder string
	// Poll is the longest time between two looks.
	Poll time.Duration
	// MaxBytes is the size above which only a mail's header is fetched.
	MaxBytes int64
	// UrgentSubjects are the words by which a search finds mail for TakeUrgent.
	UrgentSubjects []string
	Sink           Sink
	// Explained, if set, reports whether the cause of an error is in the log already.
	Explained func(error) bool
	Logger    *slog.Logger
	Now       func() time.Time

	backlog *backlog
}

// errDropped marks the end of a connection while it had nothing to do, which servers cause routinely.
var errDropped = errors.New("the connection was closed")

// Run watches until the context ends, whatever fails meanwhile.
func (w *Watcher) Run(ctx context.Context) {
	trouble := fault.Tracker{
		Logger: w.Logger, Explained: w.Explained, Broken: "cannot take in mail; will keep trying", Mended: "taking in mail again",
	}
	for drops := 1; ; drops++ {
		began := time.Now()
		err := w.session(ctx, trouble.Worked)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > time.Minute {
			drops = 1
		}
		pause := fault.Pause(drops)
		if !errors.Is(err, errDropped) {
			pause = trouble.Failed(err)
		}
		if !fault.Sleep(ctx, pause) {
			return
		}
	}
}

func (w *Watcher) session(ctx context.Context, worked func()) error {
	client, err := transport.DialIMAP(ctx, w.Server)
	if err != nil {
		return err
	}
	defer client.Close()
	failed := func(err error) error { return fmt.Errorf("mailbox at %s: %w", w.Server.Address, err) }

	validity, err := client.Select(ctx, w.Folder, false)
	if err == nil {
		err = w.resume(ctx, client, validity)
	}
	if err != nil {
		return failed(err)
	}
	for quiet := 1; ; quiet++ {
		known := w.backlog.seen.UID
		if err := w.sweep(ctx, client); err != nil {
			return failed(err)
		}
		if w.backlog.seen.UID != known {
			quiet = 1
		}
		if len(w.backlog.entries) == 0 {
			worked()
		}
		// Some servers do not announce mail that came just before IDLE, which is likeliest right after other mail.
		pause := w.backlog.pause(w.Now(), fault.Doubling(time.Second, w.Poll, quiet))
		if err := client.Wait(ctx, pause); errors.Is(err, transport.ErrStalled) {
			return failed(err)
		} else if err != nil {
			return errDropped
		}
	}
}

// sweep takes in all that is due.
func (w *Watcher) sweep(ctx context.Context, client *transport.IMAP) error {
	urgent := newUrgentLane(w, client)
	defer urgent.stop()
	for {
		uids, err := client.Search(ctx, transport.Query{AfterUID: w.backlog.seen.UID})
		if err != nil {
			return err
		}
		w.backlog.add(uids)
		if uids = w.backlog.next(w.Now(), batchMails); len(uids) == 0 {
			return nil
		}
		batch, err := w.fetch(ctx, client, uids)
		if err != nil {
			return err
		}
		var takeErr error
		laneErr := urgent.during(ctx, uids[0], func() { takeErr = w.Sink.Take(ctx, batch) })
		if takeErr != nil {
			return fmt.Errorf("storing mail: %w", takeErr)
		}
		w.backlog.remove(batch.done)
		if err := client.MarkRead(ctx, batch.done); err != nil || laneErr != nil {
			return errors.Join(laneErr, err)
		}
	}
}

// fetch makes a batch of as many of the mails as fit in one.
func (w *Watcher) fetch(ctx context.Context, client *transport.IMAP, uids []uint32) (*Batch, error) {
	mails, err := client.Describe(ctx, uids)
	if count := fitting(mails); count < len(mails) {
		uids = uids[:slices.Index(uids, mails[count].UID)]
		mails = mails[:count]
	}
	if err == nil {
		mails, err = client.Fetch(ctx, mails, w.MaxBytes)
	}
	now := w.Now()
	if err != nil {
		for _, uid := range uids {
			if !w.backlog.postpone(uid, now) {
				w.Logger.Error("the server cannot deliver a mail; leaving it unread", "uid", uid, "error", err)
				w.backlog.remove([]uint32{uid})
			}
		}
		return nil, fmt.Errorf("fetching mail: %w", err)
	}
	for _, mail := range mails {
		if mail.Arrived.After(w.backlog.seen.Arrived) && !mail.Arrived.After(now) {
			w.backlog.seen.Arrived = mail.Arrived
		}
	}
	return &Batch{Mails: mails, backlog: w.backlog, done: uids, now: now}, nil
}

// fitting counts the leading mails that fit in a batch. The first always does.
func fitting(mails []transport.Mail) int {
	var bytes int64
	for i, mail := range mails {
		if bytes += mail.Size; bytes > batchBytes && i > 0 {
			return i
		}
	}
	return len(mails)
}
