package authenticity

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightmail/mailgw/internal/message"
)

const resultsField = "authentication-results"

// verdicts picks the fields that the receiving server wrote, from top to bottom.
func (c Checker) verdicts(header message.Header) []verdict {
	if c.Provider == "proton" {
		return c.protonVerdicts(header)
	}
	top := slices.IndexFunc(header, func(f message.Field) bool { return f.Name == resultsField })
	from := slices.IndexFunc(header, func(f message.Field) bool { return f.Name == "from" })
	if top < 0 || c.Provider != "" && top > from {
		return nil // every preset's server writes above the mail's own fields
	}
	var run []verdict
	for _, field := range header[top:] {
		if field.Name == "received" || field.Name == "from" {
			break
		}
		if field.Name != resultsField {
			continue
		}
		v := parseVerdict(field.Value)
		if !c.trusts(v.server) || len(run) > 0 && !c.continues(run, v) {
			break
		}
		run = append(run, v)
	}
	return run
}

// icloudServers are in the order in which their fields stand.
var icloudServers = []string{"bimi.icloud.com", "arc.icloud.com", "dmarc.icloud.com", "dkim-verifier.icloud.com", "spf.icloud.com"}

func (c Checker) trusts(server string) bool {
	if c.Provider == "dovecot" {
		server, _, _ = strings.Cut(server, "/") // a queue id
	}
	configured := slices.ContainsFunc(c.TrustedServers, func(id string) bool { return message.Lower(strings.TrimSpace(id)) == server })
	return configured && server != "" || belongsTo(c.Provider, server)
}

func belongsTo(provider, server string) bool {
	switch provider {
	case "gmail":
		return server == "mx.google.com"
	case "outlook":
		return server == "" || server == "mx.microsoft.com"
	case "fastmail":
		return strings.HasSuffix("."+server, ".messagingengine.com")
	case "icloud":
		return slices.Contains(icloudServers, server)
	case "proton":
		return strings.HasSuffix("."+server, ".protonmail.ch")
	}
	return false
}

// continues reports whether the server that wrote a run of fields may have written the next one too.
func (c Checker) continues(run []verdict, next verdict) bool {
	last := run[len(run)-1]
	switch c.Provider {
	case "fastmail":
		return len(run) < 4 && next.server == last.server && !mentions(last.results, "spf") && !mentions(last.results, "dmarc")
	case "icloud":
		return slices.Index(icloudServers, next.server) > slices.Index(icloudServers, last.server)
	case "dovecot":
		return len(run) < 5 // one for each filter
	}
	return false
}

// protonVerdicts cannot go by position, since Bridge may reorder fields. Proton reports every check, so a
// forged field shows as a second opinion, and then each method counts with its worst result.
func (c Checker) protonVerdicts(header message.Header) []verdict {
	if slices.Contains(header.All("x-pm-origin"), "internal") {
		return nil // Proton checks nothing between its own users, so any field is the sender's
	}
	var all []verdict
	for _, field := range header.All(resultsField) {
		if v := parseVerdict(field); c.trusts(v.server) {
			all = append(all, v)
		}
	}
	merged := verdict{malformed: len(all) > 10}
	for _, method := range []string{"dmarc", "spf", "dkim"} {
		var opinions [][]result
		for _, v := range all[:min(len(all), 10)] {
			merged.malformed = merged.malformed || v.malformed
			if mentions(v.results, method) {
				opinions = append(opinions, slices.DeleteFunc(slices.Clone(v.results), func(r result) bool { return r.method != method }))
			}
		}
		// Proton reports a good signature twice; a single field may be the sender's.
		if method == "dkim" && len(opinions) < 2 {
			continue
		}
		merged.results = append(merged.results, unanimous(opinions)...)
	}
	return []verdict{merged}
}

// unanimous keeps the first opinion's results, and withdraws each pass that another opinion lacks.
func unanimous(opinions [][]result) []result {
	if len(opinions) == 0 {
		return nil
	}
	results := opinions[0][:min(len(opinions[0]), maxSignatures)]
	for i, r := range results {
		for _, other := range opinions[1:] {
			if r.outcome == "pass" && !slices.ContainsFunc(other, func(o result) bool { return o.vouchesFor(r.domain()) }) {
				results[i].outcome = "disputed"
			}
		}
	}
	return results
}

// insideExchange recognises mail between two mailboxes of the bot's own organisation, which Exchange does
// not check but marks. Mail from outside always has an SPF result, so a mark that it carried would not count.
func (c Checker) insideExchange(m *message.Message) bool {
	marks := m.Header.All("x-ms-exchange-organization-authas")
	if len(marks) != 1 || !strings.EqualFold(marks[0], "internal") || !aligned(m.From.Domain(), c.Own.Domain()) {
		return false
	}
	for _, field := range m.Header.All(resultsField) {
		v := parseVerdict(field)
		if v.malformed || slices.ContainsFunc(v.results, func(r result) bool { return r.method == "spf" || r.outcome == "fail" }) {
			return false
		}
	}
	return true
}

// checkLogin reads the field that the built-in post office puts first on every mail that it accepts.
func checkLogin(m *message.Message) error {
	if len(m.Header) > 0 && m.Header[0].Name == resultsField {
		v := parseVerdict(m.Header[0].Value)
		if v.server == "postoffice" && !v.malformed && len(v.results) == 1 {
			r := v.results[0]
			login := message.Address{Address: r.properties["smtp.auth"]}
			if r.method == "auth" && r.outcome == "pass" && login.Mailbox() == m.From.Mailbox() {
				return nil
			}
		}
	}
	return errors.New("it was not submitted to the post office under the sender's login")
}

func (c Checker) whyNoVerdict(header message.Header) string {
	fields := header.All(resultsField)
	if len(fields) == 0 {
		return "the server wrote no Authentication-Results header (have it write one, or set access.trust_from_header)"
	}
	switch server := parseVerdict(fields[0]).server; {
	case c.trusts(server):
		return "the server gave no verdict on SPF, DKIM or DMARC where provider says to look"
	case server == "":
		return `the topmost Authentication-Results header names no server (if the mailbox is Microsoft's, set provider = "outlook")`
	default:
		return fmt.Sprintf("the topmost Authentication-Results header is from %q (if that is your server, set provider or add it to access.trusted_authserv)",
			printable(server))
	}
}
