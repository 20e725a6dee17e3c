// Package reply words the mail that the bot sends.
package reply

import (
	"strings"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/letter"
	"nightmail/mailgw/internal/markup"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/thread"
)

// maxQuoteRunes bounds the question as it is quoted below a reply.
const maxQuoteRunes = 4000

// Writer makes finished mail.
type Writer struct {
	From message.Address
	// Zone is the one in which times are told.
	Zone *time.Location
	Now  func() time.Time
}

// Notice writes Markdown to the sender of a mail alone.
func (w Writer) Notice(kind jobs.Kind, to thread.Note, markdown string) (jobs.Outgoing, error) {
	return w.notice(kind, to, markup.Document{Markdown: markdown})
}

func (w Writer) notice(kind jobs.Kind, to thread.Note, document markup.Document) (jobs.Outgoing, error) {
	heading := to.Reply
	heading.To, heading.Cc = []message.Address{to.From}, nil
	return w.write(kind, heading, document, "")
}

func (w Writer) write(kind jobs.Kind, heading letter.Heading, document markup.Document, reasoning string) (jobs.Outgoing, error) {
	l := letter.Letter{Heading: heading, ID: letter.NewID(w.From), From: w.From, Date: w.Now().In(w.Zone), Reasoning: reasoning}
	l.Text, l.HTML = markup.Render(document)
	raw, err := l.Bytes()
	return jobs.Outgoing{Kind: kind, MessageID: l.ID, To: heading.Recipients(), Raw: raw}, err
}

// quote puts the questions below a document, under a line that mail clients know as the start of a quote.
func (w Writer) quote(document *markup.Document, questions ...thread.Mail) {
	var texts []string
	for _, question := range questions {
		if question.Text != "" {
			texts = append(texts, question.Text)
		}
	}
	newest := questions[len(questions)-1]
	if len(texts) == 0 {
		texts = []string{newest.Topic}
	}
	author := newest.From.Address
	if newest.From.Name != "" {
		author = newest.From.Name + " <" + author + ">"
	}
	document.QuoteHeader = "On " + newest.Received.In(w.Zone).Format("Mon, 2 Jan 2006 at 15:04") + ", " + author + " wrote:"
	document.Quote = shorten(strings.Join(texts, "\n\n"), maxQuoteRunes)
}
