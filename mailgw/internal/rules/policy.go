package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nightmail/internal/charset"
	"nightmail/mailgw/internal/authenticity"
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
	address := message.Address{Address: message.Lower(a.Address)}
	if !strings.Contains(address.Address, "@") {
		return false
	}
	forms := []string{address.Address, address.Mailbox(), "@" + address.Domain()}
	return slices.ContainsFunc(entries, func(entry string) bool {
		return slices.Contains(forms, message.Lower(strings.TrimSpace(entry)))
	})
}

func (p *Policy) authenticate(ctx context.Context, m *message.Message) error {
	if p.TrustFromHeader && p.Provider != "postoffice" {
		return nil
	}
	checker := authenticity.Checker{Provider: p.Provider, TrustedServers: p.TrustedAuthserv, Own: p.Bot, LookupTXT: p.LookupTXT}
	return checker.Check(ctx, m)
}

// bulk says why a mail counts as sent to many, and is empty for a person's mail or an allowed list's.
func (p *Policy) bulk(header message.Header) string {
	if id := listID(header.Get("list-id")); id != "" {
		if slices.ContainsFunc(p.Lists, func(allowed string) bool { return listID(allowed) == id }) {
			return ""
		}
		return fmt.Sprintf("it came through the mailing list %q, which is not on access.lists", charset.Cut(id, 200))
	}
	if header.Marked("precedence", "bulk", "list", "junk") {
		return "it is automatic mail: marked as mass mail by Precedence"
	}
	return ""
}

// listID drops a list's description (RFC 2919, 3).
func listID(field string) string {
	return message.Lower(strings.Trim(field[strings.LastIndexByte(field, '<')+1:], "> \t"))
}
