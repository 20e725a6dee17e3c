package mailbox

import (
	"slices"
	"time"

	"nightmail/mailgw/internal/fault"
	"nightmail/mailgw/internal/transport"
)

// A mail that cannot be fetched or judged is tried again for about a day.
const (
	maxTries                      = 36
	firstTryPause, longestTryWait = time.Second, time.Hour
)

// Cursor is how far a folder has been taken in.
type Cursor struct {
	// Validity is the folder's UIDVALIDITY, and zero before the first start.
	Validity uint32
	// UID is the last one of those that need no further look.
	UID uint32
	// Arrived is when the newest mail taken reached the server, or the time of the first start.
	Arrived time.Time
}

// backlog holds the mails that are known and not yet stored. The stored cursor stays below the first of them,
// so a restart finds them again; the sink recognises those that overtook them.
type backlog struct {
	// seen.UID is the highest one known.
	seen Cursor
	// floor is the highest UID at a fresh start. Of the mail up to it only a selection is wanted, so no cursor
	// may point into that range.
	floor   uint32
	entries []entry
}

type entry struct {
	uid   uint32
	tries int
	due   time.Time
}

func (b *backlog) add(uids []uint32) {
	for _, uid := range uids {
		b.entries = append(b.entries, entry{uid: uid})
		b.seen.UID = max(b.seen.UID, uid)
	}
}

// next gives the oldest mails that are due. One that has failed goes alone, so that it fails alone; one that has
// failed alone goes last.
func (b *backlog) next(now time.Time, limit int) []uint32 {
	var uids, last []uint32
	for _, e := range b.entries {
		switch {
		case e.tries > 1:
			if last == nil && !e.due.After(now) {
				last = []uint32{e.uid}
			}
		case e.tries == 1 && len(uids) == 0:
			return []uint32{e.uid}
		case e.tries == 1 || len(uids) == limit:
			return uids
		default:
			uids = append(uids, e.uid)
		}
	}
	if len(uids) == 0 {
		return last
	}
	return uids
}

// postpone reports false when a mail has had all its tries.
func (b *backlog) postpone(uid uint32, now time.Time) bool {
	e := &b.entries[slices.IndexFunc(b.entries, func(e entry) bool { return e.uid == uid })]
	if e.tries++; e.tries > 1 {
		e.due = now.Add(fault.Doubling(firstTryPause, longestTryWait, e.tries-1))
	}
	return e.tries < maxTries
}

// pause shortens a wait so that it ends when the next mail is due.
func (b *backlog) pause(now time.Time, longest time.Duration) time.Duration {
	for _, e := range b.entries {
		longest = min(longest, e.due.Sub(now))
	}
	return longest
}

func (b *backlog) remove(done []uint32) {
	b.entries = slices.DeleteFunc(b.entries, func(e entry) bool { return slices.Contains(done, e.uid) })
}

// Batch is mail to store, oldest first.
type Batch struct {
	Mails []transport.Mail

	backlog *backlog
	// done lists the UIDs that leave the backlog once the batch is stored.
	done []uint32
	now  time.Time
}

// Postpone asks for a mail to come again later, instead of being stored now. It reports false when the mail has
// waited long enough.
func (b *Batch) Postpone(mail transport.Mail) bool {
	if !b.backlog.postpone(mail.UID, b.now) {
		return false
	}
	b.done = slices.DeleteFunc(b.done, func(uid uint32) bool { return uid == mail.UID })
	return true
}

// Cursor is what to store with the batch's last mail, if ok.
func (b *Batch) Cursor() (cursor Cursor, ok bool) {
	cursor = b.backlog.seen
	for _, e := range b.backlog.entries {
		if !slices.Contains(b.done, e.uid) {
			cursor.UID = e.uid - 1
			break
		}
	}
	return cursor, cursor.UID >= b.backlog.floor
}
