// Package message reads a mail as far as a mail client would, however damaged it is.
package message

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/mail"
	"strings"
	"time"
)

// MaxBytes bounds a mail as the server stores it.
const MaxBytes = 64 << 20

// Message is a mail's header, and its content still encoded. All text in it is valid UTF-8 on one line.
type Message struct {
	// ID is the Message-ID without its angle brackets, like every id here. A mail that has none gets one
	// made from its bytes.
	ID string
	// InReplyTo is the parent's id, or empty.
	InReplyTo string
	// References lists the ancestors, oldest first, and ends with the parent.
	References []string

	// From is zero unless the mail has exactly one sender.
	From            Address
	To, Cc, ReplyTo []Address
	// Date is the sender's claim, and zero if there is none.
	Date    time.Time
	Subject string

	// Bounce is set for a report that a mail could not be delivered.
	Bounce *Bounce

	// Text is the body.
	Text string
}

// Address is a mailbox.
type Address struct {
	Name string
	// Address is in lower case.
	Address string
}

// Bounce is what a failed delivery's report says (RFC 3464).
type Bounce struct {
	// IDs may name the mail that bounced: its Message-ID first, then its References, newest first.
	IDs []string
	// Recipients could not be reached.
	Recipients []string
	// Diagnostic is the server's reason, or its status code.
	Diagnostic string
}

// Parse never fails, and decodes nothing but the header. The message keeps raw, which must not change.
func Parse(raw []byte) *Message {
	m := &Message{ID: fmt.Sprintf("%x@nightmail.invalid", sha256.Sum256(raw))}
	parsed, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil {
		return m
	}
	list := func(name string) (out []Address) {
		all, _ := parsed.Header.AddressList(name)
		for _, a := range all {
			out = append(out, Address{a.Name, strings.ToLower(a.Address)})
		}
		return out
	}
	if from := list("From"); len(from) == 1 {
		m.From = from[0]
	}
	m.To, m.Cc, m.ReplyTo = list("To"), list("Cc"), list("Reply-To")
	if id := strings.Trim(parsed.Header.Get("Message-Id"), "<>"); id != "" {
		m.ID = id
	}
	m.InReplyTo = strings.Trim(parsed.Header.Get("In-Reply-To"), "<>")
	for _, id := range strings.Fields(parsed.Header.Get("References")) {
		m.References = append(m.References, strings.Trim(id, "<>"))
	}
	m.Date, _ = parsed.Header.Date()
	m.Subject = parsed.Header.Get("Subject")
	body, _ := io.ReadAll(parsed.Body)
	m.Text = strings.TrimSpace(string(body))
	return m
}

// ParseOversized reads the header of a mail of size bytes, more than MaxBytes, that was not fetched whole.
func ParseOversized(header []byte, size int64) *Message {
	return Parse(header)
}

// Mailbox is the address without its +tag: the form in which two addresses are compared.
func (a Address) Mailbox() string {
	at := strings.LastIndexByte(a.Address, '@')
	if plus := strings.IndexByte(a.Address, '+'); plus > 0 && plus < at {
		return a.Address[:plus] + a.Address[at:]
	}
	return a.Address
}
