package rules

import (
	"context"
	"strings"

	"nightmail/mailgw/internal/message"
)

// Decide judges a mail. It fails only when the context ends.
func Decide(ctx context.Context, m *message.Message, p *Policy, thread Thread) (Decision, error) {
	if !p.Allows(m.From) {
		return Decision{Action: Ignore, Reason: "the sender is not on access.allow"}, nil
	}
	d := Decision{Action: Answer, Subject: "Re: " + strings.TrimPrefix(m.Subject, "Re: "), Text: m.Text, Prompt: m.Text}
	d.To, d.Cc = p.Recipients(m)
	if m.Subject == "status" {
		d.Action, d.Command, d.Cc = Command, "status", nil
	}
	return d, ctx.Err()
}
