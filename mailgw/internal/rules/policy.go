package rules

import (
	"context"
	"slices"
	"strings"

	"nightmail/mailgw/internal/message"
)

// Policy is the owner's settings. Addresses, domains and ids in it may be in any letter case.
type Policy struct {
	// Bot is the bot's own address; people call it by Bot.Name.
	Bot message.Address
	// Allow and Admins hold addresses and @domains. An admin may also ask.
	Allow, Admins []string
	// Lists holds the List-Ids of the mailing lists whose posts are not ignored.
	Lists []string

	// Provider says how verdicts are read: gmail, outlook, fastmail, icloud, proton, dovecot, postoffice,
	// or empty for the topmost header.
	Provider string
	// TrustedAuthserv holds the receiving server's ids, beside those that the provider is known to use.
	TrustedAuthserv []string
	// TrustFromHeader turns the check of authenticity off.
	TrustFromHeader bool
	// LookupTXT finds DKIM keys for mail that has no verdict. If it is nil, such mail is ignored.
	LookupTXT func(ctx context.Context, name string) ([]string, error)

	// Images says that the model sees images.
	Images bool
}

// Allows reports whether an address may ask.
func (p *Policy) Allows(a message.Address) bool {
	return listed(p.Allow, a) || p.IsAdmin(a)
}

// IsAdmin reports whether an address may see and change everyone's jobs.
func (p *Policy) IsAdmin(a message.Address) bool {
	return listed(p.Admins, a)
}

// IsBot reports whether an address is the bot's own, with or without a +tag.
func (p *Policy) IsBot(a message.Address) bool {
	return listed([]string{p.Bot.Address}, a)
}

func listed(entries []string, a message.Address) bool {
	at := strings.LastIndexByte(a.Address, '@')
	if at < 0 {
		return false
	}
	return slices.ContainsFunc(entries, func(entry string) bool {
		entry = strings.ToLower(strings.TrimSpace(entry))
		return entry == a.Address || entry == a.Mailbox() || entry == a.Address[at:]
	})
}

// Recipients gives those who would get the answer to a mail.
func (p *Policy) Recipients(m *message.Message) (to, cc []message.Address) {
	for _, a := range slices.Concat(m.To, m.Cc) {
		if !p.IsBot(a) && a.Address != m.From.Address {
			cc = append(cc, a)
		}
	}
	return []message.Address{m.From}, cc
}
