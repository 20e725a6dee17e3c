package jobs

import (
	"errors"
	"time"
)

// Kind is what an outgoing mail is for.
type Kind string

// The kinds, in the order in which waiting mail is sent.
const (
	KindCommand Kind = "command"
	KindAnswer  Kind = "answer"
	KindFailure Kind = "failure"
	KindRefusal Kind = "refusal"
	// KindReceipt is withdrawn if its job ends before it has gone out.
	KindReceipt Kind = "receipt"
)

// The states of an outgoing mail. An unfiled one is sent, but has no copy in Sent yet.
const (
	mailPending = "pending"
	mailUnfiled = "unfiled"
	mailSent    = "sent"
	mailFailed  = "failed"
	mailBounced = "bounced"
)

// Outgoing is a finished mail. Every attempt sends the same bytes.
type Outgoing struct {
	// The worker sets Kind, Thread and Job on what a Client gives it.
	Kind        Kind
	Thread, Job int64
	MessageID   string
	// To is the envelope's recipients. A Transport is given those who have not had the mail yet.
	To  []string
	Raw []byte
	// NotBefore, if set, holds the mail back.
	NotBefore time.Time
	// Uncertain tells a Transport that the server may have taken the mail in an earlier attempt.
	Uncertain bool
}

// Send queues a mail.
func (tx *Tx) Send(mail Outgoing) error {
	if err := mail.check(); err != nil {
		return err
	}
	tx.outboxChanged = true
	id, err := tx.insert(`INSERT INTO outbox (kind, thread, job, message_id, recipients, remaining, created, due)
		VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, max(?6, ?7))`,
		mail.Kind, mail.Thread, mail.Job, mail.MessageID, asJSON{mail.To}, tx.now(), millis(mail.NotBefore))
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO outbox_bodies VALUES (?, ?)`, id, mail.Raw)
}

func (mail Outgoing) check() error {
	if mail.Kind == "" || len(mail.To) == 0 || len(mail.Raw) == 0 {
		return errors.New("an outgoing mail needs a kind, a recipient and its bytes")
	}
	return nil
}

// RecordBounce notes that our mail with this Message-ID came back. An unknown one changes nothing.
func (tx *Tx) RecordBounce(messageID, reason string) error {
	return tx.exec(`UPDATE outbox SET state = ?, note = ? WHERE message_id = ? AND message_id != '' AND state != ?`,
		mailBounced, reason, messageID, mailPending)
}

// resend makes a job's answer due now. After a bounce it is not known who had it, so it goes to everyone.
func (tx *Tx) resend(job int64) error {
	tx.outboxChanged = true
	exists, err := tx.change(`UPDATE outbox SET state = 'pending', due = ?, attempts = 0, failing = 0,
		remaining = iif(state = 'bounced', recipients, remaining) WHERE job = ? AND kind = 'answer'`, tx.now(), job)
	if err == nil && !exists {
		return refuse(ErrState, "the answer to job %d is no longer stored", job)
	}
	return err
}
