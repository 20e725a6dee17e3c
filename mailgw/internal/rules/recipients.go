package rules

import (
	"slices"

	"nightmail/mailgw/internal/message"
)

// maxRecipients is what Gmail, the strictest of the providers, takes for one mail.
const maxRecipients = 100

// Recipients gives those who would get the answer to a mail. For a mail to too many, that is its sender.
func (p *Policy) Recipients(m *message.Message) (to, cc []message.Address) {
	if to, cc = p.everyone(m); len(to)+len(cc) > maxRecipients {
		return []message.Address{m.From}, nil
	}
	return to, cc
}

func (p *Policy) everyone(m *message.Message) (to, cc []message.Address) {
	named := slices.Concat(m.To, m.Cc)
	if !slices.ContainsFunc(named, p.IsBot) {
		return []message.Address{m.From}, nil // an answer to all would show that the bot was Bcc'd
	}
	seen := map[string]bool{}
	add := func(list []message.Address, a message.Address) []message.Address {
		if seen[a.Mailbox()] || p.IsBot(a) {
			return list
		}
		seen[a.Mailbox()] = true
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
	return to, cc
}

// hasOthers reports whether anyone but the sender and the bot is on a mail.
func (p *Policy) hasOthers(m *message.Message) bool {
	other := func(a message.Address) bool { return !p.IsBot(a) && a.Mailbox() != m.From.Mailbox() }
	return slices.ContainsFunc(m.To, other) || slices.ContainsFunc(m.Cc, other)
}
