// Package sender carries the outbox's mail to the SMTP server, and its copies to Sent.
package sender

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/fault"
	"nightmail/mailgw/internal/letter"
	"nightmail/mailgw/internal/transport"
)

// filingDelay is how long a provider may take to file what it has sent.
const filingDelay = 5 * time.Second

// Options say where mail goes.
type Options struct {
	// From is the envelope's sender.
	From       string
	SMTP, IMAP transport.Server
	// SentFolder is empty for the server's own choice.
	SentFolder string
	// FilesSent says that the provider files sent mail itself.
	FilesSent bool
	Now       func() time.Time
}

// Sender implements jobs.Transport.
type Sender struct {
	options Options
	smtp    *line[*transport.SMTP]
	imap    *line[*transport.IMAP]
}

// New dials nothing yet.
func New(o Options) *Sender {
	return &Sender{
		options: o,
		smtp:    &line[*transport.SMTP]{server: o.SMTP, dial: transport.DialSMTP, now: o.Now},
		imap:    &line[*transport.IMAP]{server: o.IMAP, dial: transport.DialIMAP, now: o.Now},
	}
}

// Close ends the connections.
func (s *Sender) Close() {
	s.smtp.hangUp()
	s.imap.hangUp()
}

// Send submits a mail, unless an earlier attempt turns out to have worked.
func (s *Sender) Send(ctx context.Context, mail jobs.Outgoing, beforeDot func() error) (jobs.Delivery, error) {
	if mail.Uncertain {
		if sent, err := s.wasSent(ctx, mail); sent || err != nil {
			return jobs.Delivery{}, err
		}
	}
	var rejections []transport.Rejection
	err := s.smtp.use(ctx, func(client *transport.SMTP) (err error) {
		raw := mail.Raw
		if !client.TakesUTF8() {
			if raw, err = letter.WithoutUTF8(raw); err != nil {
				return fmt.Errorf("%w: %w", transport.ErrPermanent, err)
			}
		}
		if rejections, err = client.Send(ctx, s.options.From, mail.To, raw, beforeDot); err != nil {
			return fmt.Errorf("SMTP server %s: %w", s.options.SMTP.Address, err)
		}
		return nil
	})
	if errors.Is(err, transport.ErrPermanent) {
		return jobs.Delivery{}, rejected{err}
	}
	if err != nil {
		return jobs.Delivery{}, err
	}
	return outcome(mail, rejections)
}

// rejected is jobs.ErrRejected in the server's words.
type rejected struct{ error }

func (rejected) Is(target error) bool { return target == jobs.ErrRejected }

func outcome(mail jobs.Outgoing, rejections []transport.Rejection) (jobs.Delivery, error) {
	var delivery jobs.Delivery
	var notes []string
	for _, r := range rejections {
		notes = append(notes, fmt.Sprintf("%s %v", r.Recipient, r.Err))
		if errors.Is(r.Err, transport.ErrPermanent) {
			delivery.Rejected = append(delivery.Rejected, r.Recipient)
		} else {
			delivery.Deferred = append(delivery.Deferred, r.Recipient)
		}
	}
	delivery.Note = strings.Join(notes, "; ")
	switch len(mail.To) {
	case len(delivery.Rejected):
		return jobs.Delivery{}, rejected{errors.New(delivery.Note)}
	case len(delivery.Deferred):
		return jobs.Delivery{}, errors.New(delivery.Note)
	}
	return delivery, nil
}

// wasSent looks in Sent. Where the provider is known to file there, the look decides; elsewhere it is only a
// chance, and not worth holding the mail for.
func (s *Sender) wasSent(ctx context.Context, mail jobs.Outgoing) (found bool, err error) {
	look := func(client *transport.IMAP) (err error) {
		_, found, err = s.findCopy(ctx, client, mail)
		return err
	}
	err = s.imap.use(ctx, look)
	if !s.options.FilesSent {
		return found, nil
	}
	if err == nil && !found && fault.Sleep(ctx, filingDelay) {
		err = s.imap.use(ctx, look)
	}
	return found, errors.Join(err, ctx.Err())
}

// File appends a copy to Sent, unless one is there.
func (s *Sender) File(ctx context.Context, mail jobs.Outgoing) error {
	if s.options.FilesSent {
		return nil
	}
	return s.imap.use(ctx, func(client *transport.IMAP) error {
		folder, found, err := s.findCopy(ctx, client, mail)
		if err != nil || found {
			return err
		}
		return client.Append(ctx, folder, mail.Raw)
	})
}

func (s *Sender) findCopy(ctx context.Context, client *transport.IMAP, mail jobs.Outgoing) (folder string, found bool, err error) {
	if folder, err = client.OpenSent(ctx, s.options.SentFolder); err != nil {
		return "", false, err
	}
	queries := []transport.Query{{Header: "Message-ID", Values: []string{mail.MessageID}}}
	if mail.Uncertain {
		// A provider that replaces the Message-ID keeps the mark in References.
		queries = append(queries, transport.Query{Header: "References", Values: []string{letter.Mark(mail.MessageID)}})
	}
	for _, query := range queries {
		if uids, err := client.Search(ctx, query); err != nil || len(uids) > 0 {
			return folder, err == nil, err
		}
	}
	return folder, false, nil
}
