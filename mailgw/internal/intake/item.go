package intake

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/letter"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/rules"
	"nightmail/mailgw/internal/thread"
	"nightmail/mailgw/internal/transport"
)

// item is a mail on its way into the store.
type item struct {
	mail      transport.Mail
	message   *message.Message
	ancestors []string
	received  time.Time
	// A mail that is acted on is known by its content, so that two deliveries of it count once. An ignored one is
	// known by its exact bytes, so that a copy through a list, or a forged one, does not shut out the real one.
	content, exact []byte
	// early marks a command that overtook other mail.
	early bool

	// These are set by judge.
	seen     bool
	place    thread.Place
	audience thread.Audience
	decision rules.Decision
	note     thread.Note
	spec     jobs.Spec
	// withheld counts the turns kept from the prompt for privacy, and repeats the sender's earlier same replies.
	withheld, repeats int
	// room is what a prompt could hold besides this mail, in tokens.
	room int

	// These are set by record.
	job                     int64
	joined, capped, bounced bool
}

// parse reads the header.
func (it *item) parse() {
	mail := it.mail
	if mail.Oversize {
		it.message = message.ParseOversized(mail.Raw, mail.Size)
	} else {
		it.message = message.Parse(mail.Raw)
	}
	it.ancestors = letter.Ancestors(it.message)

	exact, content := sha256.Sum256(mail.Raw), sha256.New()
	m := it.message
	fmt.Fprintf(content, "%q %q %q %q %q\n", m.ID, m.From.Address, m.Subject, m.To, m.Cc)
	_, body, found := bytes.Cut(mail.Raw, []byte("\r\n\r\n"))
	if !found {
		_, body, _ = bytes.Cut(mail.Raw, []byte("\n\n"))
	}
	content.Write(body)
	it.exact, it.content = exact[:], content.Sum(nil)
}

// follows reports whether the mail may be in the thread of an earlier one, which must then be stored first.
func (it *item) follows(earlier *item) bool {
	return earlier.decision.Action != rules.Ignore && slices.ContainsFunc(it.ancestors, func(id string) bool {
		return id == earlier.message.ID || slices.Contains(earlier.ancestors, id)
	})
}

func (it *item) checkSeen(tx *jobs.Tx) (err error) {
	if it.seen, err = tx.Seen(it.exact); err != nil || it.seen {
		return err
	}
	it.seen, err = tx.Seen(it.content)
	return err
}

func (it *item) refuse(reason, refusal string) {
	it.decision.Action, it.decision.Reason, it.decision.Refusal = rules.Refuse, reason, refusal
}

func (it *item) ignore(reason string) {
	it.decision = rules.Decision{Action: rules.Ignore, Reason: reason}
}
