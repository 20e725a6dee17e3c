// Package message reads a mail as far as a mail client would, however damaged it is.
package message

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/mail"
	"slices"
	"strings"
	"time"

	"nightmail/internal/charset"
)

// MaxBytes bounds a mail as the server stores it.
const MaxBytes = 64 << 20

// The other limits on a mail; docs/mail-rules.md lists them all.
const (
	maxHeaderBytes  = 1 << 20
	maxFields       = 5000
	maxParts        = 1000
	maxDepth        = 30
	maxTextBytes    = 2 << 20
	maxHTMLBytes    = 12 << 20
	maxHTMLTags     = 250_000
	maxSubjectBytes = 2000
	maxNameBytes    = 200
	maxReferences   = 100
)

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

	// Header has every field as it came.
	Header Header
	// Raw is the mail from its first header field on. It is nil if only the header was fetched.
	Raw []byte

	root *part
	// err is the limit that the mail is past.
	err error
}

// Parse never fails, and decodes nothing but the header. The message keeps raw, which must not change.
func Parse(raw []byte) *Message {
	if len(raw) > MaxBytes {
		return ParseOversized(raw, int64(len(raw)))
	}
	m := &Message{Raw: unwrap(raw)}
	parser := parser{data: m.Raw}
	m.root = parser.part("text/plain")
	m.err = parser.err
	m.readHeader(m.Raw)
	m.Bounce = m.bounce()
	return m
}

// ParseOversized reads the header of a mail of size bytes, more than MaxBytes, that was not fetched whole.
func ParseOversized(header []byte, size int64) *Message {
	header = unwrap(header[:min(len(header), 2*maxHeaderBytes)])
	parser := parser{data: header}
	m := &Message{
		root: newPart(parser.header(), "text/plain"),
		err:  fmt.Errorf("it has %d MiB or more, and the limit is %d MiB", size>>20, MaxBytes>>20),
	}
	m.readHeader(header[:parser.position])
	return m
}

// Read parses a mail from a file or a pipe, and holds no more of it than MaxBytes.
func Read(source io.Reader) (*Message, error) {
	// The system commits only the pages that are filled.
	raw := make([]byte, MaxBytes+1)
	n, err := io.ReadFull(source, raw)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Parse(raw[:n]), nil
	} else if err != nil {
		return nil, err
	}
	return ParseOversized(raw, int64(n)), nil
}

// unwrap undoes what saving a mail as a file may have done to it.
func unwrap(raw []byte) []byte {
	if charset.Wide(raw) != nil {
		raw = []byte(charset.Decode(raw[:min(len(raw), maxHTMLBytes)], ""))
	}
	raw = bytes.TrimLeft(raw, "\uFEFF \t\r\n")
	if bytes.IndexByte(raw[:max(0, len(raw)-1)], '\n') < 0 && bytes.IndexByte(raw, '\r') >= 0 {
		raw = bytes.ReplaceAll(raw, []byte("\r"), []byte("\n"))
	}
	if line, rest, _ := bytes.Cut(raw, []byte("\n")); bytes.HasPrefix(line, []byte("From ")) && fieldName(line) == "" {
		return rest // the separator of an mbox file
	}
	return raw
}

func (m *Message) readHeader(identity []byte) {
	m.Header = m.root.header
	label := m.root.firstCharset()
	m.Subject = charset.Cut(decodeText(m.Header.Get("subject"), label), maxSubjectBytes)
	m.Date, _ = mail.ParseDate(m.Header.Get("date")) // zero if it is unreadable

	if fields := m.Header.All("from"); len(fields) == 1 {
		if senders, sound := parseAddresses(fields[0], label); sound && len(senders) == 1 {
			m.From = senders[0]
		}
	}
	m.To, m.Cc, m.ReplyTo = m.addresses("to", label), m.addresses("cc", label), m.addresses("reply-to", label)

	if ids := parseIDs(m.Header.Get("message-id")); len(ids) > 0 {
		m.ID = ids[0]
	} else {
		m.ID = derivedID(identity)
	}
	m.References = ancestors(m.Header, m.ID)
	if len(m.References) > 0 {
		m.InReplyTo = m.References[len(m.References)-1]
	}
}

func (m *Message) addresses(name, label string) []Address {
	var all []Address
	for _, value := range m.Header.All(name) {
		list, _ := parseAddresses(value, label)
		all = append(all, list...)
	}
	return all
}

// ancestors joins References and In-Reply-To (RFC 5322, 3.6.4). A long list keeps its root and its newest ids.
func ancestors(header Header, own string) []string {
	ids := parseIDs(header.Get("references"))
	if parents := parseIDs(header.Get("in-reply-to")); len(parents) > 0 {
		ids = append(slices.DeleteFunc(ids, func(id string) bool { return id == parents[0] }), parents[0])
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == own })
	if len(ids) > maxReferences {
		ids = slices.Concat(ids[:1], ids[len(ids)-maxReferences+1:])
	}
	return ids
}

// parseIDs finds the ids among junk. Each is printable ASCII, and so safe in a reply's header.
func parseIDs(value string) []string {
	if !strings.Contains(value, "<") && strings.Contains(value, "@") {
		value = "<" + strings.Join(strings.Fields(value), "><") + ">"
	}
	var ids []string
	_, value, _ = strings.Cut(value, "<")
	for piece := range strings.SplitSeq(value, "<") {
		id, _, closed := strings.Cut(piece, ">")
		id = strings.Join(strings.Fields(id), "") // Outlook folds inside ids
		if closed && id != "" && len(id) <= 900 && !strings.ContainsFunc(id, func(r rune) bool { return r < '!' || r > '~' }) {
			ids = append(ids, id)
		}
	}
	return ids
}

// derivedID is the same whichever line ends the mail was saved with.
func derivedID(raw []byte) string {
	hash := sha256.New()
	var kept []byte
	for chunk := range slices.Chunk(raw, 64<<10) {
		kept = slices.DeleteFunc(append(kept[:0], chunk...), func(b byte) bool { return b == '\r' })
		hash.Write(kept)
	}
	return fmt.Sprintf("%x@nightmail.invalid", hash.Sum(nil)[:16])
}
