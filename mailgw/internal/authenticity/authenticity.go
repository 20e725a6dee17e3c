// Package authenticity decides whether a mail comes from the domain in its From field.
package authenticity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"nightmail/internal/charset"
	"nightmail/mailgw/internal/message"
)

// ErrTemporary marks a failure that a later try may not have.
var ErrTemporary = errors.New("the DKIM key could not be looked up")

// Checker knows how the receiving server records its verdict.
type Checker struct {
	// Provider names a preset, and is empty for a server that writes one field on top.
	Provider string
	// TrustedServers are authserv-ids, beside the preset's own.
	TrustedServers []string
	// Own is the receiving mailbox.
	Own message.Address
	// LookupTXT finds DKIM keys. If it is nil, mail without a verdict fails.
	LookupTXT func(ctx context.Context, name string) ([]string, error)
}

// Check returns nil for authentic mail, and otherwise says what is lacking and which setting bears on it.
func (c Checker) Check(ctx context.Context, m *message.Message) error {
	if c.Provider == "postoffice" {
		return checkLogin(m)
	}
	if c.Provider == "outlook" && c.insideExchange(m) {
		return nil
	}
	verdicts := c.verdicts(m.Header)
	if slices.ContainsFunc(verdicts, func(v verdict) bool { return v.malformed }) {
		return errors.New("the server's Authentication-Results header is malformed")
	}
	if found := checks(verdicts); len(found) > 0 {
		return judge(found, m.From.Domain())
	}
	if err := c.verifyDKIM(ctx, m); err != nil {
		return fmt.Errorf("%s, and %w", c.whyNoVerdict(m.Header), err)
	}
	return nil
}

// checks gathers the results of SPF, DKIM and DMARC. Each method counts only in the first field that has
// it, and nothing counts below a DMARC failure.
func checks(verdicts []verdict) []result {
	var found []result
	for _, v := range verdicts {
		above := found
		for _, r := range v.results {
			if r.isCheck() && !mentions(above, r.method) {
				found = append(found, r)
			}
		}
		if slices.ContainsFunc(found, func(r result) bool { return r.method == "dmarc" && r.outcome == "fail" }) {
			break
		}
	}
	return found
}

func (r result) isCheck() bool {
	return r.method == "spf" || r.method == "dkim" || r.method == "dmarc"
}

func mentions(results []result, method string) bool {
	return slices.ContainsFunc(results, func(r result) bool { return r.method == method })
}

func judge(results []result, domain string) error {
	var shown []string
	dmarc, passed := 0, false
	for _, r := range results {
		if r.method == "dmarc" {
			dmarc++
		}
		passed = passed || r.vouchesFor(domain)
		if len(shown) < 6 {
			shown = append(shown, printable(strings.TrimSuffix(r.method+"="+r.outcome+" for "+r.domain(), " for ")))
		}
	}
	switch {
	case dmarc > 1:
		return errors.New("the server's Authentication-Results header has two DMARC results")
	case passed:
		return nil
	}
	return fmt.Errorf("the server's verdict (%s) has no pass for %s; that domain needs SPF or DKIM, or else access.trust_from_header",
		strings.Join(shown, ", "), domain)
}

// domain is the one that a result speaks of. A HELO name vouches for no mail.
func (r result) domain() string {
	var identity string
	switch r.method {
	case "dmarc":
		identity = r.properties["header.from"]
	case "spf":
		identity = r.properties["smtp.mailfrom"]
	case "dkim":
		if identity = r.properties["header.d"]; identity == "" {
			identity = r.properties["header.i"]
		}
	}
	return strings.Trim(identity[strings.LastIndexByte(identity, '@')+1:], "<>")
}

func (r result) vouchesFor(domain string) bool {
	return r.outcome == "pass" && aligned(r.domain(), domain)
}

// aligned is DMARC's relaxed alignment (RFC 7489, 3.1): both have one organizational domain.
func aligned(a, b string) bool {
	return organization(a) != "" && organization(a) == organization(b)
}

func organization(domain string) string {
	ascii, err := idna.Punycode.ToASCII(strings.TrimSuffix(message.Lower(domain), "."))
	if err != nil {
		return ""
	}
	if registered, err := publicsuffix.EffectiveTLDPlusOne(ascii); err == nil {
		return registered
	}
	return ascii // a public suffix or a bare host name is aligned with itself alone
}

// printable makes a piece of a header fit for a log line.
func printable(text string) string {
	return strings.Join(strings.Fields(charset.Clean(charset.Cut(text, 120))), " ")
}
