package config

import (
	"errors"
	"fmt"
	"net/mail"
	"strings"
)

// Access says who may ask. Every entry is in lower case.
type Access struct {
	// Allow and Admins hold addresses and @domains.
	Allow  []string `toml:"allow"`
	Admins []string `toml:"admins"`
	// Lists holds the List-Ids of mailing lists whose mail is not ignored.
	Lists           []string `toml:"lists"`
	TrustedAuthserv []string `toml:"trusted_authserv"`
	// TrustFromHeader turns the check of authenticity off.
	TrustFromHeader bool `toml:"trust_from_header" default:"false"`
	// DailyLimit caps one person's questions in 24 hours, and separately their commands.
	DailyLimit int `toml:"daily_limit" default:"200" min:"1"`
}

func (a *Access) finish(string) error {
	for _, ids := range [][]string{a.Lists, a.TrustedAuthserv} {
		for i, id := range ids {
			ids[i] = strings.ToLower(id)
		}
	}
	return errors.Join(tidySenders("access.allow", a.Allow), tidySenders("access.admins", a.Admins))
}

func (a *Access) checkServe() error {
	if len(a.Allow) == 0 {
		return errors.New(`access.allow is empty, so nobody may ask: under [access], write allow = ["you@example.org", "@your-domain.example"]`)
	}
	return nil
}

func tidySenders(name string, entries []string) error {
	for i, entry := range entries {
		tidy, err := tidySender(strings.ToLower(entry))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		entries[i] = tidy
	}
	return nil
}

func tidySender(entry string) (string, error) {
	if strings.Contains(entry, "*") {
		return "", fmt.Errorf(`%q: there are no wildcards; write "@example.com" for everyone at a domain`, entry)
	}
	if parsed, err := mail.ParseAddress(entry); err == nil {
		return parsed.Address, nil
	}
	if _, err := mail.ParseAddress("anyone" + entry); err == nil && strings.HasPrefix(entry, "@") {
		return entry, nil
	}
	return "", fmt.Errorf(`%q is neither an address nor a domain: write each in its own quotes, like ["alice@example.org", "@example.com"]`, entry)
}
