package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightmail/mailgw/internal/authenticity"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/quotes"
)

// Decide judges a mail. It fails only when the context ends. The body is decoded only for a sender who is
// accepted, and attachments, which may take seconds, only for an answer or context.
func Decide(ctx context.Context, m *message.Message, p *Policy, thread Thread) (Decision, error) {
	if reason := p.screen(m, thread); reason != "" {
		return Decision{Action: Ignore, Reason: reason}, nil
	}
	if err := p.authenticate(ctx, m); err != nil {
		return Decision{
			Action: Ignore, Reason: "the sender is not proven: " + err.Error(), Temporary: errors.Is(err, authenticity.ErrTemporary),
		}, ctx.Err()
	}
	return newReading(m, p, thread).decide(ctx), ctx.Err()
}

// screen gives the reason to ignore a mail for its header alone.
func (p *Policy) screen(m *message.Message, thread Thread) string {
	switch automatic := m.Automatic(); {
	case automatic != "":
		return "it is automatic mail: " + automatic
	case len(m.Header) == 0:
		if _, limit := m.Content(); limit != nil {
			return "it is past a limit: " + limit.Error()
		}
		return "it has no header, so it is not a mail"
	case m.From.Address == "":
		return "it does not have exactly one sender in From"
	case p.IsBot(m.From):
		return "it is the bot's own mail"
	case !p.Allows(m.From) && !thread.Joined:
		return m.From.Address + " is not on access.allow"
	}
	return p.bulk(m.Header)
}

// A reading is an authentic mail on its way to a decision.
type reading struct {
	mail   *message.Message
	policy *Policy
	thread Thread

	subject subject
	// isReply is also set for a forward.
	isReply bool
	content message.Content
	// limit is the one that the mail is past.
	limit error
	body  quotes.Body
	text  string
}

func newReading(m *message.Message, p *Policy, thread Thread) *reading {
	r := &reading{mail: m, policy: p, thread: thread, subject: parseSubject(m.Subject, m.InReplyTo != "")}
	r.isReply = m.InReplyTo != "" || r.subject.prefixed
	if r.content, r.limit = m.Content(); r.content.Encrypted {
		r.content = message.Content{Encrypted: true}
	}
	r.content.Files = withoutLogos(r.content.Files, m.From.Name)
	r.body = quotes.Split(r.content.Text, quotes.Origin{Sender: m.From.Name, Reply: r.isReply})
	r.text = r.body.New()
	return r
}

func (r *reading) decide(ctx context.Context) Decision {
	if len(r.text) < 500 && outlookReaction.MatchString(r.text) {
		return Decision{Action: Ignore, Reason: "it is automatic mail: an emoji reaction"}
	}
	d := Decision{
		Subject: r.subject.reply, Topic: r.subject.topic, Text: r.text, To: []message.Address{r.mail.From},
		Effort: r.subject.effort, Quick: r.subject.quick, Deadline: r.subject.deadline,
	}
	if c, inText := r.command(); c.name != "" {
		d.Action, d.Reason = Command, "it is the command "+c.name
		d.Command, d.Argument, d.InThread = c.name, c.argument, inText && c.argument == ""
		return d
	}
	d.Action, d.Reason = r.turn()
	if reason, refusal := r.obstacle(); d.Action == Answer && reason != "" {
		d.Action, d.Reason, d.Refusal = Refuse, reason, refusal
		return d
	}
	r.compose(ctx, &d)
	if d.Action == Answer && !r.hasMatter(d) {
		d.Action, d.Reason, d.Refusal = Refuse, "there is nothing to answer", nothingToAnswer(d.Attachments)
		return d
	}
	d.Continue = d.Action == Answer && r.isReply && r.plainText() == "continue"
	d.To, d.Cc, d.LeftOut = r.policy.recipients(r.mail)
	return d
}

// hasMatter looks for more than a signature, a business card and what the thread already holds.
func (r *reading) hasMatter(d Decision) bool {
	newTopic := d.Topic != "" && (!r.isReply || !r.thread.Answered)
	readFile := slices.ContainsFunc(r.content.Files, isDeliberate) && slices.ContainsFunc(d.Attachments, func(a Attachment) bool { return a.Read })
	return r.text != "" || newTopic || readFile || r.body.QuotesUnknown(r.thread.Known)
}

// command finds the mail's command, if it has one, and says whether that stands in its text.
func (r *reading) command() (c command, inText bool) {
	if !r.policy.Allows(r.mail.From) {
		return command{}, false
	}
	// A bare "now" or "help" in a reply is conversation.
	if c, ok := parseCommand(r.plainText()); ok && r.isReply && (c.name == "cancel" || c.explicit || c.argument != "") {
		return c, true
	}
	c, ok := parseCommand(r.subject.bare)
	if !ok || r.thread.RepliesToBot && r.onlyThanks() {
		return command{}, false
	}
	readable := r.limit == nil && !r.content.Encrypted
	slight := isShortLine(r.text, r.names()...)
	if r.thread.Answered && r.subject.prefixed && c.argument == "" {
		slight, _ = pleasantry(r.text, r.names()...) // "Re: help" may well follow up a question
	}
	if c.explicit || slight && readable && !slices.ContainsFunc(r.content.Files, isDeliberate) {
		return c, false
	}
	return command{}, false
}

// isDeliberate tells a file that the sender chose from those that a client adds to every mail.
func isDeliberate(file message.File) bool {
	name := strings.ToLower(file.Name)
	return name != "winmail.dat" && !strings.HasSuffix(name, ".vcf") && file.MediaType != "application/pgp-keys"
}

// plainText is a short text in lower case, without the bot's name, "please" or a full stop.
func (r *reading) plainText() string {
	if len(r.text) > 80 {
		return ""
	}
	names := namesOf(r.policy.Bot)
	return strings.TrimRight(strings.Join(slices.DeleteFunc(strings.Fields(strings.ToLower(r.text)), func(word string) bool {
		word = strings.Trim(word, "@,:.!")
		return word == "please" || slices.Contains(names, word)
	}), " "), ",.!")
}

func (r *reading) names() []string {
	return append(namesOf(r.policy.Bot), r.mail.From.Name)
}

func (r *reading) onlyThanks() bool {
	only, thanks := pleasantry(r.text, r.names()...)
	// The pictures in the quoted history come along with every reply.
	return only && thanks && !slices.ContainsFunc(r.content.Files, func(f message.File) bool { return isDeliberate(f) && !f.Embedded })
}

// turn says whether the bot speaks or listens.
func (r *reading) turn() (Action, string) {
	switch {
	case !r.policy.Allows(r.mail.From):
		return Context, r.mail.From.Address + " is not on access.allow, but writes in a thread that the bot is in"
	case r.onlyThanks() && (r.thread.Answered || r.thread.RepliesToBot):
		return Context, "it only says thanks"
	case !r.policy.hasOthers(r.mail):
		return Answer, "it is to the bot alone"
	case !r.thread.Joined:
		return Answer, "it brings the bot into the thread"
	case r.thread.RepliesToBot:
		return Answer, "it replies to the bot"
	case addresses(r.text, r.policy.Bot):
		return Answer, "it addresses the bot"
	}
	return Context, "it is among others in the thread, and does not address the bot"
}

// obstacle says to the owner and to the sender why a mail cannot be answered.
func (r *reading) obstacle() (reason, refusal string) {
	switch named := len(r.mail.To) + len(r.mail.Cc); {
	case r.limit != nil:
		return "it is past a limit: " + r.limit.Error(),
			fmt.Sprintf("I could not read your mail: %v. Please send a smaller or simpler one.", r.limit)
	case r.content.Encrypted:
		return "it is encrypted",
			"Your mail is encrypted, and I have no key to read it. Please send it again without encryption; signing it is fine."
	case named > maxNamed:
		return fmt.Sprintf("it is past a limit: it has %d recipients, and %d are allowed", named, maxNamed),
			fmt.Sprintf("Your mail went to %d people, and the limit is %d. Please ask again with fewer on To and Cc.", named, maxNamed)
	}
	return "", ""
}

func nothingToAnswer(attachments []Attachment) string {
	refusal := "I found nothing to answer in your mail. Please write your question in its text or its subject."
	for _, a := range attachments[:min(len(attachments), 10)] {
		refusal += fmt.Sprintf(" I skipped %q: %s.", a.Name, a.Why)
	}
	return refusal
}
