package rules

import (
	"slices"

	"nightmail/mailgw/internal/message"
)

const (
	// maxRecipients of an answer are what Gmail, the strictest of the providers, takes for one mail.
	maxRecipients = 100
	// maxNamed on a mail are the most that Exchange, the most generous, lets anyone write to.
	maxNamed = 1000
)

// Recipients gives those who would get the answer to a mail.
func (p *Policy) Recipients(m *message.Message) (to, cc []message.Address) {
	to, cc, _ = p.recipients(m)
	return to, cc
}

// recipients takes people in the mail's order up to the cap, and counts the rest.
func (p *Policy) recipients(m *message.Message) (to, cc []message.Address, leftOut int) {
	named := slices.Concat(m.To, m.Cc)
	if !slices.ContainsFunc(named, p.IsBot) {
		return []message.Address{m.From}, nil, 0 // an answer to all would show that the bot was Bcc'd
	}
	seen := map[string]bool{}
	add := func(list []message.Address, a message.Address) []message.Address {
		if seen[a.Mailbox()] || p.IsBot(a) {
			return list
		}
		if seen[a.Mailbox()] = true; len(seen) > maxRecipients {
			return list
		}
		return append(list, a)
	}
	for _, a := range m.ReplyTo {
		if p.Allows(a) && !a.IsRobot() {
			to = add(to, a)
		}
	}
	if len(to) == 0 {
		to = add(to, m.From)
	}
	for _, a := range named {
		cc = add(cc, a)
	}
	return to, cc, max(0, len(seen)-maxRecipients)
}

// hasOthers reports whether anyone but the sender and the bot is on a mail.
func (p *Policy) hasOthers(m *message.Message) bool {
	other := func(a message.Address) bool { return !p.IsBot(a) && a.Mailbox() != m.From.Mailbox() }
	return slices.ContainsFunc(m.To, other) || slices.ContainsFunc(m.Cc, other)
}
