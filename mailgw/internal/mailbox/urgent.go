package mailbox

import (
	"context"
	"slices"
	"time"

	"nightmail/mailgw/internal/transport"
)

const (
	urgentInterval = 700 * time.Millisecond
	// urgentBytes is more than any command needs, with a signature and a quoted answer.
	urgentBytes = 512 << 10
)

// urgentLane lets mail such as "status" overtake a long backlog or a slow document. It uses the connection while
// the sink is busy.
type urgentLane struct {
	watcher *Watcher
	client  *transport.IMAP
	ticker  *time.Ticker
	// searched is the highest UID that needs no further search.
	searched uint32
}

func newUrgentLane(w *Watcher, client *transport.IMAP) *urgentLane {
	return &urgentLane{watcher: w, client: client, ticker: time.NewTicker(urgentInterval)}
}

func (l *urgentLane) stop() { l.ticker.Stop() }

// during runs work to its end, and meanwhile looks for urgent mail behind the given UID.
func (l *urgentLane) during(ctx context.Context, uid uint32, work func()) error {
	l.searched = max(l.searched, uid)
	known, floor := l.watcher.backlog.seen.UID, l.watcher.backlog.floor
	var selected []uint32
	for _, e := range l.watcher.backlog.entries {
		if e.uid > l.searched && e.uid <= floor {
			selected = append(selected, e.uid)
		}
	}
	unwanted := func(uid uint32) bool {
		_, found := slices.BinarySearch(selected, uid)
		return uid <= floor && !found
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return nil
		case <-l.ticker.C:
			if err := l.look(ctx, unwanted); err != nil {
				<-done
				return err
			}
			l.searched = max(l.searched, known)
		}
	}
}

func (l *urgentLane) look(ctx context.Context, unwanted func(uid uint32) bool) error {
	if err := l.client.Refresh(ctx); err != nil {
		return err
	}
	uids, err := l.client.Search(ctx, transport.Query{AfterUID: l.searched, Header: "Subject", Values: l.watcher.UrgentSubjects})
	if err != nil || len(uids) == 0 {
		return err
	}
	l.searched = slices.Max(uids)
	uids = slices.DeleteFunc(uids, unwanted)
	mails, err := l.client.Describe(ctx, uids[max(0, len(uids)-batchMails):])
	if err != nil {
		return err
	}
	mails = slices.DeleteFunc(mails, func(mail transport.Mail) bool { return mail.Size > urgentBytes })
	if mails, err = l.client.Fetch(ctx, mails[:fitting(mails)], urgentBytes); err != nil {
		return err
	}
	l.watcher.Sink.TakeUrgent(ctx, mails)
	return nil
}
