// Package letter writes a reply's header and MIME structure.
package letter

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"golang.org/x/net/idna"

	incoming "nightmail/mailgw/internal/message"
)

const (
	maxSubjectRunes = 400
	maxNameRunes    = 100
)

// Heading says where a reply goes. It is stored with the mail that it answers.
type Heading struct {
	Subject string             `json:"subject"`
	To      []incoming.Address `json:"to"`
	Cc      []incoming.Address `json:"cc,omitempty"`
	// Parent is the id of the mail answered, and Ancestors are its References.
	Parent    string   `json:"parent"`
	Ancestors []string `json:"ancestors,omitempty"`
}

// Letter is a reply. No field can break a header, whatever it holds.
type Letter struct {
	Heading
	ID         string
	From       incoming.Address
	Date       time.Time
	Text, HTML string
	// Reasoning, if any, is attached as a text file.
	Reasoning string
}

// NewID makes a Message-ID at the sender's domain.
func NewID(from incoming.Address) string {
	address := Envelope(from)
	return "nm." + strings.ToLower(rand.Text()) + address[strings.LastIndexByte(address, '@'):]
}

// Envelope gives an address as SMTP takes it.
func Envelope(a incoming.Address) string {
	return strings.Trim(wireAddress(incoming.Address{Address: a.Address}).String(), "<>")
}

// Recipients gives the envelope's addresses.
func (h Heading) Recipients() []string {
	var all []string
	for _, a := range slices.Concat(h.To, h.Cc) {
		all = append(all, Envelope(a))
	}
	return all
}

// Bytes encodes the letter in seven bits, but for addresses whose local part is not ASCII.
func (l Letter) Bytes() ([]byte, error) {
	var out bytes.Buffer
	create := func(h message.Header) (*message.Writer, error) { return message.CreateWriter(&out, h) }
	var err error
	if l.Reasoning == "" {
		err = l.writeBodies(create, l.header())
	} else {
		err = writeMultipart(create, l.header(), "multipart/mixed", func(w *message.Writer) error {
			if err := l.writeBodies(w.CreatePart, message.Header{}); err != nil {
				return err
			}
			var file message.Header
			file.SetContentDisposition("attachment", map[string]string{"filename": "reasoning.txt"})
			return writeText(w, file, "text/plain", l.Reasoning)
		})
	}
	return out.Bytes(), err
}

func (l Letter) header() message.Header {
	var h mail.Header
	// RFC 3834, section 5; Exchange heeds only its own field.
	h.Set("X-Auto-Response-Suppress", "All")
	h.Set("Auto-Submitted", "auto-replied")
	h.SetMsgIDList("References", l.references())
	if usableID(l.Parent) {
		h.SetMsgIDList("In-Reply-To", []string{l.Parent})
	}
	h.SetMessageID(l.ID)
	h.SetDate(l.Date)
	setSubject(&h, oneLine(l.Subject, maxSubjectRunes))
	h.SetAddressList("Cc", wireAddresses(l.Cc))
	h.SetAddressList("To", wireAddresses(l.To))
	h.SetAddressList("From", wireAddresses([]incoming.Address{l.From}))
	return h.Header
}

// setSubject also encodes ASCII that a reader would otherwise take for an encoded word (RFC 2047).
func setSubject(h *mail.Header, subject string) {
	if !strings.Contains(subject, "=?") {
		h.SetSubject(subject)
		return
	}
	var words []string
	for runes := range slices.Chunk([]rune(subject), 11) {
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(runes)))+"?=")
	}
	h.Set("Subject", strings.Join(words, " "))
}

type createEntity func(message.Header) (*message.Writer, error)

func (l Letter) writeBodies(create createEntity, header message.Header) error {
	return writeMultipart(create, header, "multipart/alternative", func(w *message.Writer) error {
		if err := writeText(w, message.Header{}, "text/plain", l.Text); err != nil {
			return err
		}
		return writeText(w, message.Header{}, "text/html", l.HTML)
	})
}

func writeMultipart(create createEntity, header message.Header, mediaType string, parts func(*message.Writer) error) error {
	header.SetContentType(mediaType, nil)
	w, err := create(header)
	if err != nil {
		return err
	}
	if err := parts(w); err != nil {
		return err
	}
	return w.Close()
}

func writeText(parent *message.Writer, header message.Header, mediaType, text string) error {
	header.SetContentType(mediaType, map[string]string{"charset": "utf-8"})
	header.Set("Content-Transfer-Encoding", "quoted-printable")
	w, err := parent.CreatePart(header)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(w, strings.ToValidUTF8(text, "\uFFFD")); err != nil {
		return err
	}
	return w.Close()
}

func wireAddresses(addresses []incoming.Address) []*mail.Address {
	var list []*mail.Address
	for _, a := range addresses {
		list = append(list, wireAddress(a))
	}
	return list
}

// wireAddress spells an international domain in ASCII, which every server takes.
func wireAddress(a incoming.Address) *mail.Address {
	address := oneLine(a.Address, 320)
	at := strings.LastIndexByte(address, '@') + 1
	if domain, err := idna.ToASCII(address[at:]); err == nil {
		address = address[:at] + domain
	}
	return &mail.Address{Name: oneLine(a.Name, maxNameRunes), Address: address}
}

func oneLine(text string, maxRunes int) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	runes := []rune(strings.Join(words, " "))
	return string(runes[:min(len(runes), maxRunes)])
}
