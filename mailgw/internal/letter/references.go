package letter

import (
	"slices"
	"strings"

	incoming "nightmail/mailgw/internal/message"
)

const (
	// markPrefix turns a reply's Message-ID into its mark. Some providers replace the Message-ID; the mark
	// stands in References, which they keep, and so comes back in every answer to the reply.
	markPrefix = "ref."
	// maxAncestors keeps References short: the thread's first mail and the newest (RFC 5537, 3.4.4).
	maxAncestors = 20
	maxIDBytes   = 900
)

// Ancestors shortens a mail's References to those worth storing and sending.
func Ancestors(m *incoming.Message) []string {
	ids := slices.DeleteFunc(slices.Clone(m.References), func(id string) bool { return id == m.ID || !usableID(id) })
	if len(ids) > maxAncestors {
		ids = append(ids[:1], ids[len(ids)-maxAncestors+1:]...)
	}
	return ids
}

// references ends with the parent, as RFC 5322, 3.6.4 asks.
func (l Letter) references() []string {
	ids := slices.Concat(l.Ancestors, []string{markPrefix + l.ID, l.Parent})
	return slices.DeleteFunc(ids, func(id string) bool { return !usableID(id) })
}

// Mark gives the id that stands for a reply in its own References.
func Mark(id string) string { return markPrefix + id }

// Unmark gives the Message-ID that an id may be the mark of, and other ids unchanged.
func Unmark(id string) string {
	if strings.HasPrefix(id, markPrefix+"nm.") {
		return strings.TrimPrefix(id, markPrefix)
	}
	return id
}

// RenamedParent gives the Message-ID that a mail's parent had when the bot wrote it, supposing that a provider
// renamed it: References then ends with the mark, the question and the new name. It is empty otherwise.
func RenamedParent(m *incoming.Message) string {
	if at := len(m.References) - 3; at >= 0 && Unmark(m.References[at]) != m.References[at] {
		return Unmark(m.References[at])
	}
	return ""
}

// usableID leaves out what cannot stand in a header, and the id made up for a mail that had none.
func usableID(id string) bool {
	unfit := func(r rune) bool { return r <= ' ' || r > '~' || r == '<' || r == '>' }
	return id != "" && len(id) <= maxIDBytes && !strings.ContainsFunc(id, unfit) && !strings.HasSuffix(id, "@nightmail.invalid")
}
