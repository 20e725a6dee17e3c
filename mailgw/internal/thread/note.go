package thread

import (
	"encoding/json"
	"fmt"
	"slices"

	"nightmail/mailgw/internal/letter"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/rules"
)

const noteVersion = 1

// Note is the reading of a mail that is stored with it, so that every later prompt words the mail alike.
type Note struct {
	Version int             `json:"version"`
	From    message.Address `json:"from"`
	// Reply says where the answer goes.
	Reply letter.Heading `json:"reply"`
	// Topic is the subject without prefixes and tags, Text what the person newly wrote, and Body what the model reads.
	Topic  string   `json:"topic,omitempty"`
	Text   string   `json:"text,omitempty"`
	Body   string   `json:"body,omitempty"`
	Images [][]byte `json:"images,omitempty"`
	// Remarks are sentences for the sender, such as which attachments were skipped.
	Remarks  []string `json:"remarks,omitempty"`
	Continue bool     `json:"continue,omitempty"`
}

// NewNote keeps what a decision says of a mail.
func NewNote(m *message.Message, d rules.Decision) Note {
	note := Note{
		Version: noteVersion, From: m.From,
		Reply: letter.Heading{Subject: d.Subject, To: d.To, Cc: d.Cc, Parent: m.ID, Ancestors: letter.Ancestors(m)},
		Topic: d.Topic, Text: d.Text, Body: d.Body, Images: d.Images, Continue: d.Continue,
	}
	if d.LeftOut > 0 {
		note.Remarks = append(note.Remarks, fmt.Sprintf("An answer goes to at most %d people, so it leaves out the last %d on the mail.",
			len(d.To)+len(d.Cc), d.LeftOut))
	}
	for _, file := range d.Attachments {
		if !file.Read {
			note.Remarks = append(note.Remarks, fmt.Sprintf("Skipped %s: %s.", file.Name, file.Why))
		} else if file.Why != "" {
			note.Remarks = append(note.Remarks, fmt.Sprintf("Read only part of %s: %s.", file.Name, file.Why))
		}
	}
	return note
}

// Readers are those who get the answer, and the asker, who chooses them.
func (n Note) Readers() Audience {
	return NewAudience([]message.Address{n.From}, n.Reply.To, n.Reply.Cc)
}

// Encode gives the stored form.
func (n Note) Encode() ([]byte, error) { return json.Marshal(n) }

func decodeNote(details []byte) (note Note, err error) {
	if err := json.Unmarshal(details, &note); err != nil {
		return Note{}, fmt.Errorf("a stored mail's details are damaged: %w", err)
	}
	if note.Version > noteVersion {
		return Note{}, fmt.Errorf("a mail was stored by a later nightmail (format %d); upgrade", note.Version)
	}
	return note, nil
}

// Audience is a sorted set of mailboxes.
type Audience []string

// NewAudience unites lists of addresses.
func NewAudience(lists ...[]message.Address) Audience {
	var all Audience
	for _, address := range slices.Concat(lists...) {
		all = append(all, address.Mailbox())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Includes reports whether all the readers are in the audience.
func (a Audience) Includes(readers Audience) bool {
	return !slices.ContainsFunc(readers, func(reader string) bool {
		_, found := slices.BinarySearch(a, reader)
		return !found
	})
}
