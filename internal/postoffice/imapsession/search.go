package imapsession

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"
	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
)

// Search finds mail by any criterion of RFC 3501, section 6.4.4.
func (s *Session) Search(kind imapserver.NumKind, criteria *imap.SearchCriteria, _ *imap.SearchOptions) (*imap.SearchData, error) {
	if err := s.refresh(); err != nil {
		return nil, err
	}
	// Mail that the client has not heard of has a UID, but no sequence number yet.
	entries := s.view.entries
	if kind == imapserver.NumKindSeq {
		entries = entries[:s.view.announced]
	}
	matches := compile(criteria, entries)
	var numbers imap.SeqSet
	var uids imap.UIDSet
	var found []uint32
	for i, e := range entries {
		c := s.candidate(numbered{e, uint32(i + 1)})
		match := !e.gone && matches(c)
		if err := ignoreMissing(c.err); err != nil {
			return nil, err
		}
		if match && kind == imapserver.NumKindSeq {
			numbers.AddNum(c.number)
			found = append(found, c.number)
		} else if match {
			uids.AddNum(imap.UID(c.UID))
			found = append(found, c.UID)
		}
	}
	data := &imap.SearchData{All: uids, Count: uint32(len(found))}
	if kind == imapserver.NumKindSeq {
		data.All = numbers
	}
	if len(found) > 0 {
		data.Min, data.Max = found[0], found[len(found)-1]
	}
	return data, nil
}

// candidate reads and decodes a mail only if a criterion needs it, and then once.
type candidate struct {
	numbered
	header func() message.Header
	text   func() string
	err    error
}

func (s *Session) candidate(m numbered) *candidate {
	c := &candidate{numbered: m}
	raw := sync.OnceValue(func() (raw []byte) {
		raw, c.err = s.store.Raw(s.view.folder, m.UID)
		return raw
	})
	c.header = sync.OnceValue(func() message.Header {
		header, _ := split(raw())
		return header
	})
	c.text = sync.OnceValue(func() string { return bodyText(raw()) })
	return c
}

type test func(*candidate) bool

// compile puts first the tests that need no reading.
func compile(criteria *imap.SearchCriteria, entries []*entry) test {
	var tests []test
	addSet := func(set imap.NumSet) {
		in := membership(set, entries)
		tests = append(tests, func(c *candidate) bool { return in(c.numbered) })
	}
	for _, set := range criteria.SeqNum {
		addSet(set)
	}
	for _, set := range criteria.UID {
		addSet(set)
	}
	tests = append(tests,
		func(c *candidate) bool { return c.matchesFacts(criteria) },
		func(c *candidate) bool { return c.matchesContent(criteria) })
	for i := range criteria.Not {
		not := compile(&criteria.Not[i], entries)
		tests = append(tests, func(c *candidate) bool { return !not(c) })
	}
	for i := range criteria.Or {
		either, or := compile(&criteria.Or[i][0], entries), compile(&criteria.Or[i][1], entries)
		tests = append(tests, func(c *candidate) bool { return either(c) || or(c) })
	}
	return func(c *candidate) bool { return all(tests, func(t test) bool { return t(c) }) }
}

func (c *candidate) matchesFacts(criteria *imap.SearchCriteria) bool {
	has := func(flag imap.Flag) bool { return c.Flags.Has(string(flag)) }
	return all(criteria.Flag, has) && !slices.ContainsFunc(criteria.NotFlag, has) &&
		c.Size > criteria.Larger && (criteria.Smaller == 0 || c.Size < criteria.Smaller) &&
		dayWithin(c.Received, criteria.Since, criteria.Before)
}

func (c *candidate) matchesContent(criteria *imap.SearchCriteria) bool {
	if !criteria.SentSince.IsZero() || !criteria.SentBefore.IsZero() {
		sent, err := (&mail.Header{Header: c.header()}).Date()
		if err != nil || !dayWithin(sent, criteria.SentSince, criteria.SentBefore) {
			return false
		}
	}
	inBody := func(text string) bool { return strings.Contains(c.text(), strings.ToLower(text)) }
	return all(criteria.Header, func(field imap.SearchCriteriaHeaderField) bool { return c.inHeader(field.Key, field.Value) }) &&
		all(criteria.Body, inBody) &&
		all(criteria.Text, func(text string) bool { return c.inHeader("", text) || inBody(text) })
}

// inHeader looks in the fields of one name, or in all if name is empty.
func (c *candidate) inHeader(name, text string) bool {
	header := c.header()
	for fields := header.Fields(); fields.Next(); {
		if name == "" || strings.EqualFold(fields.Key(), name) {
			// In an unknown charset, the value comes back undecoded.
			if value, _ := fields.Text(); strings.Contains(strings.ToLower(value), strings.ToLower(text)) {
				return true
			}
		}
	}
	return false
}

// dayWithin disregards time and zone, as the RFC asks.
func dayWithin(t, since, before time.Time) bool {
	year, month, date := t.Date()
	day := time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
	return !day.Before(since) && (before.IsZero() || day.Before(before))
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
