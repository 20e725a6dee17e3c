package mailstore

import (
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"nightmail/internal/sqlite"
)

// The flags that the store itself acts on.
const (
	Seen    = `\Seen`
	Deleted = `\Deleted`
)

// Flags is a set of IMAP flags, compared without regard to letter case.
type Flags []string

// Has says whether flag is in the set.
func (f Flags) Has(flag string) bool {
	return slices.ContainsFunc(f, func(have string) bool { return strings.EqualFold(have, flag) })
}

// With returns the union.
func (f Flags) With(more Flags) Flags {
	union := slices.Clone(f)
	for _, flag := range more {
		if !union.Has(flag) {
			union = append(union, flag)
		}
	}
	return union
}

// Without returns the difference.
func (f Flags) Without(unwanted Flags) Flags {
	return slices.DeleteFunc(slices.Clone(f), unwanted.Has)
}

// Message is all about a mail in a folder but its bytes.
type Message struct {
	UID      uint32
	Size     int64
	Received time.Time
	Flags    Flags

	body int64
}

func scanMessage(rows *sql.Rows) (m Message, err error) {
	var received int64
	var flags string
	err = rows.Scan(&m.UID, &m.Size, &received, &flags, &m.body)
	m.Received, m.Flags = time.Unix(received, 0).UTC(), strings.Fields(flags)
	return m, err
}

const selectMessages = "SELECT uid, size, received, flags, body FROM messages WHERE folder = ? "

// findMessages returns those of the UIDs that still exist, in order.
func findMessages(tx *sql.Tx, folder Folder, uids []uint32) ([]Message, error) {
	list, err := json.Marshal(uids)
	if err != nil {
		return nil, err
	}
	return sqlite.Collect(tx, scanMessage, selectMessages+"AND uid IN (SELECT value FROM json_each(?)) ORDER BY uid", folder.ID, string(list))
}

// Raw returns a message's bytes.
func (s *Store) Raw(folder Folder, uid uint32) ([]byte, error) {
	return only(read(s, sqlite.Column[[]byte], "SELECT raw FROM bodies JOIN messages ON body = id WHERE folder = ? AND uid = ?", folder.ID, uid))
}

// Destination is a folder to put a mail in, and its first flags there.
type Destination struct {
	Folder Folder
	Flags  Flags
}

// Put stores one mail in several folders, durably and all or nothing, and returns its UID in each.
func (s *Store) Put(raw []byte, received time.Time, destinations ...Destination) (uids []uint32, err error) {
	err = s.write(func(tx *sql.Tx) error {
		m := Message{Size: int64(len(raw)), Received: received}
		if err := tx.QueryRow("INSERT INTO bodies (raw) VALUES (?) RETURNING id", raw).Scan(&m.body); err != nil {
			return err
		}
		for _, destination := range destinations {
			m.Flags = destination.Flags
			uid, err := insert(tx, destination.Folder, m)
			if err != nil {
				return err
			}
			uids = append(uids, uid)
		}
		return nil
	})
	return uids, err
}

func insert(tx *sql.Tx, folder Folder, m Message) (uid uint32, err error) {
	var version int64
	err = tx.QueryRow("UPDATE folders SET next_uid = next_uid + 1, version = version + 1 WHERE id = ? RETURNING next_uid - 1, version",
		folder.ID).Scan(&uid, &version)
	if err != nil {
		return 0, notFound(err)
	}
	_, err = tx.Exec("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)",
		folder.ID, uid, m.body, m.Size, m.Received.Unix(), strings.Join(m.Flags, " "), version)
	return uid, err
}

// each runs change on those of the UIDs that still exist, in one transaction.
func (s *Store) each(folder Folder, uids []uint32, change func(*sql.Tx, Message) error) error {
	if len(uids) == 0 {
		return nil
	}
	return s.write(func(tx *sql.Tx) error {
		messages, err := findMessages(tx, folder, uids)
		for i := 0; i < len(messages) && err == nil; i++ {
			err = change(tx, messages[i])
		}
		return err
	})
}

// SetFlags replaces the messages' flags by a function of the present ones.
func (s *Store) SetFlags(folder Folder, uids []uint32, change func(Flags) Flags) error {
	return s.each(folder, uids, func(tx *sql.Tx, m Message) error {
		flags := change(m.Flags)
		if slices.Equal(flags, m.Flags) {
			return nil
		}
		_, err := tx.Exec(`
			UPDATE folders SET version = version + 1 WHERE id = ?1;
			UPDATE messages SET flags = ?3, version = (SELECT version FROM folders WHERE id = ?1) WHERE folder = ?1 AND uid = ?2`,
			folder.ID, m.UID, strings.Join(flags, " "))
		return err
	})
}

// Copy copies or moves messages, and returns the old and the new UID of each.
func (s *Store) Copy(from Folder, uids []uint32, to Folder, move bool) (old, fresh []uint32, err error) {
	err = s.each(from, uids, func(tx *sql.Tx, m Message) error {
		uid, err := insert(tx, to, m)
		old, fresh = append(old, m.UID), append(fresh, uid)
		if err != nil || !move {
			return err
		}
		return remove(tx, from, m)
	})
	return old, fresh, err
}

// Expunge removes those of the messages that are flagged as deleted.
func (s *Store) Expunge(folder Folder, uids []uint32) error {
	return s.each(folder, uids, func(tx *sql.Tx, m Message) error {
		if !m.Flags.Has(Deleted) {
			return nil
		}
		return remove(tx, folder, m)
	})
}

// DropRead removes a user's mail that has been read, and came before a time.
func (s *Store) DropRead(user User, before time.Time) error {
	folders, err := s.Folders(user)
	if err != nil {
		return err
	}
	return s.write(func(tx *sql.Tx) error {
		for _, folder := range folders {
			old, err := sqlite.Collect(tx, scanMessage, selectMessages+"AND received < ?", folder.ID, before.Unix())
			for i := 0; i < len(old) && err == nil; i++ {
				if old[i].Flags.Has(Seen) {
					err = remove(tx, folder, old[i])
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func remove(tx *sql.Tx, folder Folder, m Message) error {
	_, err := tx.Exec(`
		DELETE FROM messages WHERE folder = ?1 AND uid = ?2;
		UPDATE folders SET version = version + 1, shrunk = version + 1 WHERE id = ?1`, folder.ID, m.UID)
	return err
}

// Changes is what has become of a folder since some version of it.
type Changes struct {
	Version int64
	// Messages are the new and the changed, in order of UID.
	Messages []Message
	// Complete says that Messages is the whole folder, so that any other has been removed.
	Complete bool
}

// Changes lists the whole folder for version zero. A deleted folder is an empty one.
func (s *Store) Changes(folder Folder, since int64) (changes Changes, err error) {
	err = s.view(func(tx *sql.Tx) error {
		var shrunk int64
		err := tx.QueryRow("SELECT version, shrunk FROM folders WHERE id = ?", folder.ID).Scan(&changes.Version, &shrunk)
		if errors.Is(err, sql.ErrNoRows) {
			changes.Complete = true
			return nil
		}
		if err != nil || changes.Version == since {
			return err
		}
		if changes.Complete = shrunk > since; changes.Complete {
			since = 0
		}
		// The plus makes SQLite use the index of versions, and sort afterwards.
		changes.Messages, err = sqlite.Collect(tx, scanMessage, selectMessages+"AND version > ? ORDER BY +uid", folder.ID, since)
		return err
	})
	return changes, err
}
