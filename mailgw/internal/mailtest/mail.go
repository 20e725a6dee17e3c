package mailtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/emersion/go-message/mail"
)

// Mail is one that a person writes. It goes to the bot unless To is set.
type Mail struct {
	// ID is without angle brackets.
	ID, From, To, Cc, Subject, Body string
	// References end with the parent.
	References []string
	// Header holds further lines, each ending in a line break.
	Header string
}

// String gives the mail as its writer submits it.
func (m Mail) String() string {
	var out strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "%s: %s\n", name, value)
		}
	}
	field("From", m.From)
	field("To", cmp.Or(m.To, Username))
	field("Cc", m.Cc)
	field("Subject", m.Subject)
	field("Message-ID", "<"+m.ID+">")
	if len(m.References) > 0 {
		field("In-Reply-To", "<"+m.References[len(m.References)-1]+">")
		field("References", "<"+strings.Join(m.References, ">\n <")+">")
	}
	return strings.ReplaceAll(out.String()+m.Header+"\n"+m.Body+"\n", "\n", "\r\n")
}

// Delivered gives the mail as mx.example.net stores it, having found it authentic.
func (m Mail) Delivered() string {
	_, domain, _ := strings.Cut(strings.TrimSuffix(m.From, ">"), "@")
	return "Authentication-Results: mx.example.net; dmarc=pass header.from=" + domain + "\r\n" + m.String()
}

// Chain gives the References of a reply to the mail.
func (m Mail) Chain() []string { return append(append([]string{}, m.References...), m.ID) }

// Received is a mail as a client shows it.
type Received struct {
	Mail
	Fields mail.Header
	// Parts holds the decoded parts by media type, and attachments by name.
	Parts map[string]string
}

// Read decodes a mail. Its Body is the plain text.
func Read(raw []byte) (Received, error) {
	reader, err := mail.CreateReader(bytes.NewReader(raw))
	if err != nil {
		return Received{}, err
	}
	r := Received{Fields: reader.Header, Parts: map[string]string{}}
	r.ID, _ = r.Fields.MessageID()
	r.Subject, _ = r.Fields.Subject()
	r.References, _ = r.Fields.MsgIDList("References")
	r.From, r.To, r.Cc = r.addresses("From"), r.addresses("To"), r.addresses("Cc")
	for {
		part, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			r.Body = r.Parts["text/plain"]
			return r, nil
		}
		if err != nil {
			return r, err
		}
		name, _, _ := strings.Cut(cmp.Or(part.Header.Get("Content-Type"), "text/plain"), ";")
		if attachment, ok := part.Header.(*mail.AttachmentHeader); ok {
			name, _ = attachment.Filename()
		}
		content, err := io.ReadAll(part.Body)
		if err != nil {
			return r, err
		}
		r.Parts[name] = strings.ReplaceAll(string(content), "\r\n", "\n")
	}
}

func (r Received) addresses(field string) string {
	list, _ := r.Fields.AddressList(field)
	var all []string
	for _, address := range list {
		all = append(all, address.Address)
	}
	return strings.Join(all, ", ")
}

// Quoted gives the text as a client quotes it below a reply.
func (r Received) Quoted() string {
	return "\n\nOn Fri, 25 Dec 2026 at 09:00, " + r.From + " wrote:\n> " + strings.ReplaceAll(strings.TrimSpace(r.Body), "\n", "\n> ")
}
