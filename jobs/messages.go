package jobs

import (
	"database/sql"
	"slices"
	"strings"
	"time"

	"nightmail/internal/sqlite"
)

// Cursor is how far a mailbox has been taken in. It is zero before the first mail.
type Cursor struct {
	UIDValidity, UID uint32
	// Arrived is when the mail at UID reached the server: where to go on from if the UIDs change.
	Arrived time.Time
}

// Cursor gives a mailbox's cursor.
func (tx *Tx) Cursor(mailbox string) (cursor Cursor, err error) {
	_, err = found(tx.sql.QueryRow(`SELECT uid_validity, uid, arrived FROM cursors WHERE mailbox = ?`, mailbox).
		Scan(&cursor.UIDValidity, &cursor.UID, asTime{&cursor.Arrived}))
	return cursor, err
}

// SetCursor belongs in the transaction that stores the mail up to it.
func (tx *Tx) SetCursor(mailbox string, cursor Cursor) error {
	return tx.exec(`INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?)`,
		mailbox, cursor.UIDValidity, cursor.UID, millis(cursor.Arrived))
}

// Message is a received mail and the decision about it.
// Addresses are compared as they are, so the caller gives them in one canonical form.
type Message struct {
	ID int64 `json:"id"`
	// Thread and Job are zero for none.
	Thread int64 `json:"thread,omitzero"`
	Job    int64 `json:"job,omitzero"`

	MessageID string `json:"message_id"`
	From      string `json:"from"`
	Subject   string `json:"subject"`
	// Audience is everyone who was on the mail.
	Audience []string `json:"audience,omitempty"`
	// Received defaults to now.
	Received time.Time `json:"received"`
	Action   string    `json:"action"`
	Reason   string    `json:"reason"`

	// Digest identifies the mail for Seen, and Raw is its bytes. They are stored, but not listed.
	Digest []byte `json:"-"`
	Raw    []byte `json:"-"`
	// Details is the client's own reading of the mail. Only Tx.Thread loads it.
	Details []byte `json:"-"`
}

// Seen reports whether a mail with this digest is stored.
func (tx *Tx) Seen(digest []byte) (seen bool, err error) {
	err = tx.sql.QueryRow(`SELECT EXISTS (SELECT 1 FROM messages WHERE digest = ?)`, digest).Scan(&seen)
	return seen, err
}

// NewThread gives the number of a new thread.
func (tx *Tx) NewThread() (int64, error) { return tx.insert(`INSERT INTO threads DEFAULT VALUES`) }

// AddMessage stores a mail and returns its number.
func (tx *Tx) AddMessage(m Message) (int64, error) {
	if m.Received.IsZero() {
		m.Received = tx.store.now()
	}
	id, err := tx.insert(`INSERT INTO messages
		(thread, job, digest, message_id, sender, subject, audience, received, action, reason)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		m.Thread, m.Job, m.Digest, m.MessageID, m.From, m.Subject, asJSON{m.Audience}, millis(m.Received), m.Action, m.Reason)
	if err != nil {
		return 0, err
	}
	return id, tx.exec(`INSERT INTO bodies VALUES (?, ?, ?)`, id, m.Details, m.Raw)
}

// Reference is what a Message-ID is known as. It is zero for an unknown one.
type Reference struct {
	Thread, Job int64
	// Ours is the kind of outgoing mail, and empty for a received one.
	Ours Kind
}

// Lookup finds a Message-ID among our own mail, or else the first received mail that has it and is in a thread.
func (tx *Tx) Lookup(messageID string) (ref Reference, err error) {
	if messageID != "" {
		_, err = found(tx.sql.QueryRow(`
			SELECT thread, job, kind FROM outbox WHERE message_id = ?1 UNION ALL
			SELECT * FROM (SELECT thread, job, '' FROM messages WHERE message_id = ?1 AND thread != 0 ORDER BY id LIMIT 1)
			LIMIT 1`, messageID).Scan(&ref.Thread, &ref.Job, &ref.Ours))
	}
	return ref, err
}

// Filter chooses messages. A zero field chooses all.
type Filter struct {
	Thread, Job int64
	From        string
	Actions     []string
	Since       time.Time
}

func (f Filter) where() (clause string, args []any) {
	terms := []string{"1"}
	add := func(set bool, term string, arg any) {
		if set {
			terms, args = append(terms, term), append(args, arg)
		}
	}
	add(f.Thread != 0, "thread = ?", f.Thread)
	add(f.Job != 0, "job = ?", f.Job)
	add(f.From != "", "sender = ?", f.From)
	add(len(f.Actions) > 0, "action IN (SELECT value FROM json_each(?))", asJSON{f.Actions})
	add(!f.Since.IsZero(), "received >= ?", millis(f.Since))
	return " WHERE " + strings.Join(terms, " AND "), args
}

// Count counts the chosen messages, stopping at limit so that a cap costs the same under any backlog.
func (tx *Tx) Count(filter Filter, limit int) (count int, err error) {
	where, args := filter.where()
	err = tx.sql.QueryRow(`SELECT count(*) FROM (SELECT 1 FROM messages`+where+` LIMIT ?)`, append(args, limit)...).Scan(&count)
	return count, err
}

// Messages gives the newest of the chosen messages up to a limit, oldest first.
func (tx *Tx) Messages(filter Filter, limit int) ([]Message, error) {
	where, args := filter.where()
	messages, err := sqlite.Collect(tx.sql, scanMessage,
		`SELECT `+messageColumns+`, NULL FROM messages`+where+` ORDER BY id DESC LIMIT ?`, append(args, limit)...)
	slices.Reverse(messages)
	return messages, err
}

// Thread gives a thread's messages with their details, oldest first.
func (tx *Tx) Thread(thread int64) ([]Message, error) {
	return sqlite.Collect(tx.sql, scanMessage, `SELECT `+messageColumns+`, details
		FROM messages JOIN bodies ON message = id WHERE thread = ?1 AND ?1 != 0 ORDER BY id`, thread)
}

const messageColumns = `id, thread, job, message_id, sender, subject, audience, received, action, reason`

func scanMessage(rows *sql.Rows) (m Message, err error) {
	err = rows.Scan(&m.ID, &m.Thread, &m.Job, &m.MessageID, &m.From, &m.Subject, asJSON{&m.Audience},
		asTime{&m.Received}, &m.Action, &m.Reason, &m.Details)
	return m, err
}
