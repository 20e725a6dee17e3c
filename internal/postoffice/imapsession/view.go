package imapsession

import (
	"cmp"
	"slices"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"

	"nightmail/internal/postoffice/mailstore"
)

// view is the selected folder as one client knows it. Sequence numbers change only when the client is told,
// so the view learns of changes in refresh and passes them on later, in announce.
type view struct {
	folder   mailstore.Folder
	readOnly bool
	version  int64

	// entries are in order of UID. The client has heard of the first announced.
	entries   []*entry
	announced int
	// pending says that some entry is gone or reflagged.
	pending bool
}

type entry struct {
	mailstore.Message
	gone, reflagged bool
}

// numbered is an entry with its sequence number.
type numbered struct {
	*entry
	number uint32
}

func (v *view) refresh(store *mailstore.Store) error {
	changes, err := store.Changes(v.folder, v.version)
	if err != nil {
		return err
	}
	v.version = changes.Version
	if changes.Complete {
		for _, e := range v.entries {
			e.gone, v.pending = true, true
		}
	}
	for _, m := range changes.Messages {
		i, known := v.find(m.UID)
		if !known {
			v.entries = append(v.entries, &entry{Message: m})
			continue
		}
		e := v.entries[i]
		e.gone = false
		if !slices.Equal(e.Flags, m.Flags) {
			e.Flags, e.reflagged, v.pending = m.Flags, true, true
		}
	}
	return nil
}

func (v *view) find(uid uint32) (int, bool) {
	return slices.BinarySearchFunc(v.entries, uid, func(e *entry, uid uint32) int { return cmp.Compare(e.UID, uid) })
}

func (v *view) announce(w *imapserver.UpdateWriter, mayExpunge bool) error {
	if v.announced < len(v.entries) {
		v.announced = len(v.entries)
		if err := w.WriteNumMessages(uint32(v.announced)); err != nil {
			return err
		}
	}
	if !v.pending {
		return nil
	}
	// From the end, so that an expunge does not renumber those still to come.
	for i, e := range slices.Backward(v.entries) {
		var err error
		if e.gone && mayExpunge {
			err = w.WriteExpunge(uint32(i + 1))
		} else if e.reflagged {
			e.reflagged = false
			err = w.WriteMessageFlags(uint32(i+1), imap.UID(e.UID), convert[imap.Flag](e.Flags))
		}
		if err != nil {
			return err
		}
	}
	isGone := func(e *entry) bool { return e.gone }
	if mayExpunge {
		v.entries = slices.DeleteFunc(v.entries, isGone)
	}
	v.announced, v.pending = len(v.entries), slices.ContainsFunc(v.entries, isGone)
	return nil
}

// pick returns the announced messages in a set that still exist.
func (v *view) pick(set imap.NumSet) []numbered {
	var picked []numbered
	in := membership(set, v.entries[:v.announced])
	for i, e := range v.entries[:v.announced] {
		if m := (numbered{e, uint32(i + 1)}); !e.gone && in(m) {
			picked = append(picked, m)
		}
	}
	return picked
}

// membership tests messages against a set, in which * is the last of the entries (RFC 3501, section 9).
func membership(set imap.NumSet, entries []*entry) func(numbered) bool {
	if len(entries) == 0 {
		return func(numbered) bool { return false }
	}
	if numbers, ok := set.(imap.SeqSet); ok {
		var fixed imap.SeqSet
		last := uint32(len(entries))
		for _, r := range numbers {
			fixed.AddRange(cmp.Or(r.Start, last), cmp.Or(r.Stop, last))
		}
		return func(m numbered) bool { return fixed.Contains(m.number) }
	}
	var fixed imap.UIDSet
	last := imap.UID(entries[len(entries)-1].UID)
	for _, r := range set.(imap.UIDSet) {
		fixed.AddRange(cmp.Or(r.Start, last), cmp.Or(r.Stop, last))
	}
	return func(m numbered) bool { return fixed.Contains(imap.UID(m.UID)) }
}

func uidsOf(messages []numbered) []uint32 {
	uids := make([]uint32, len(messages))
	for i, m := range messages {
		uids[i] = m.UID
	}
	return uids
}
