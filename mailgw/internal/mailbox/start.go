package mailbox

import (
	"context"
	"slices"
	"time"

	"nightmail/mailgw/internal/transport"
)

const day = 24 * time.Hour

// resume makes sure that the backlog is about the folder as it is now.
func (w *Watcher) resume(ctx context.Context, client *transport.IMAP, validity uint32) error {
	if w.backlog != nil && w.backlog.seen.Validity == validity {
		return nil
	}
	stored, err := w.Sink.Cursor(ctx)
	if err != nil {
		return err
	}
	if stored.Validity == validity {
		w.backlog = &backlog{seen: stored}
		return nil
	}
	fresh, err := w.startAfresh(ctx, client, validity, stored)
	if err != nil {
		return err
	}
	if len(fresh.entries) == 0 {
		if err := w.Sink.Take(ctx, &Batch{backlog: fresh}); err != nil {
			return err
		}
	}
	w.backlog = fresh
	return nil
}

// startAfresh selects mail by date where UIDs say nothing. At the first start that is the unread mail of the last
// day. After a change of UIDVALIDITY it also is whatever came since the last mail taken, read or not.
func (w *Watcher) startAfresh(ctx context.Context, client *transport.IMAP, validity uint32, old Cursor) (*backlog, error) {
	fresh := &backlog{seen: Cursor{Validity: validity, Arrived: w.Now()}}
	all, err := client.Search(ctx, transport.Query{})
	if err != nil {
		return nil, err
	}
	if len(all) > 0 {
		fresh.floor = slices.Max(all)
	}
	var wanted []uint32
	if old.Validity != 0 {
		w.Logger.Warn("the mailbox's UIDs have changed; recent mail is recognised by its content", "folder", w.Folder)
		fresh.seen.Arrived = old.Arrived
		// A migration can give old mail a new arrival time, but not a new Date.
		if wanted, err = arrivedAfter(ctx, client, transport.Query{Since: old.Arrived, SentSince: old.Arrived}); err != nil {
			return nil, err
		}
	}
	unread, err := arrivedAfter(ctx, client, transport.Query{Since: fresh.seen.Arrived.Add(-day), Unread: true})
	if err != nil {
		return nil, err
	}
	wanted = slices.Compact(slices.Sorted(slices.Values(append(wanted, unread...))))
	fresh.add(slices.DeleteFunc(wanted, func(uid uint32) bool { return uid > fresh.floor }))
	fresh.seen.UID = fresh.floor
	return fresh, nil
}

// arrivedAfter is a search that takes query.Since to the second.
func arrivedAfter(ctx context.Context, client *transport.IMAP, query transport.Query) ([]uint32, error) {
	candidates, err := client.Search(ctx, query)
	if err != nil {
		return nil, err
	}
	var uids []uint32
	for chunk := range slices.Chunk(candidates, batchMails) {
		mails, err := client.Describe(ctx, chunk)
		if err != nil {
			return nil, err
		}
		for _, mail := range mails {
			if mail.Arrived.After(query.Since) {
				uids = append(uids, mail.UID)
			}
		}
	}
	return uids, nil
}
