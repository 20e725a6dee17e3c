package authenticity

import (
	"strings"

	"nightmail/mailgw/internal/message"
)

// A verdict is one Authentication-Results field (RFC 8601, 2.2), all in lower case.
type verdict struct {
	// server is the authserv-id. Microsoft writes none.
	server  string
	results []result
	// malformed marks a field that a sender may have written into, through an address that it repeats.
	malformed bool
}

// A result is one check: method=outcome, with properties such as header.d.
type result struct {
	method, outcome string
	properties      map[string]string
}

func parseVerdict(field string) verdict {
	s := scanner{text: message.Lower(field)}
	var v verdict
	for first := true; s.text != ""; first = false {
		r := result{properties: map[string]string{}}
		for s.skip(); s.text != "" && !s.take(';'); s.skip() {
			key := s.word("=")
			if s.skip(); s.take('/') { // a method's version
				s.skip()
				s.word("=")
				s.skip()
			}
			if !s.take('=') {
				if first && v.server == "" && r.method == "" {
					v.server = key
				}
				continue
			}
			s.skip()
			value := s.word("")
			if _, repeated := r.properties[key]; repeated && isIdentity(key) {
				s.malformed = true
			}
			if r.method == "" {
				r.method, _, _ = strings.Cut(key, "/")
				r.outcome = value
			} else {
				r.properties[key] = value
			}
		}
		if r.method != "" {
			v.results = append(v.results, r)
		}
	}
	v.malformed = s.malformed
	return v
}

func isIdentity(property string) bool {
	return property == "header.from" || property == "header.d" || property == "header.i" || property == "smtp.mailfrom"
}

type scanner struct {
	text      string
	malformed bool
}

func (s *scanner) take(c byte) bool {
	found := s.text != "" && s.text[0] == c
	if found {
		s.text = s.text[1:]
	}
	return found
}

// skip passes over blanks and comments. Servers copy the envelope's sender into a comment unescaped, where
// a quoted local part can close it; that leaves the comment with half a pair of quotation marks.
func (s *scanner) skip() {
	for s.text = strings.TrimLeft(s.text, " \t"); s.take('('); s.text = strings.TrimLeft(s.text, " \t") {
		depth, inQuotes := 1, false
		for ; depth > 0 && s.text != ""; s.text = s.text[1:] {
			switch s.text[0] {
			case '\\':
				s.text = s.text[min(1, len(s.text)-1):]
			case '"':
				inQuotes = !inQuotes
			case '(':
				depth++
			case ')':
				depth--
			}
		}
		s.malformed = s.malformed || depth > 0 || inQuotes
	}
}

// word reads up to a blank, semicolon, comment or one of the further stops, and takes quoted strings whole.
func (s *scanner) word(stops string) string {
	var word strings.Builder
	inQuotes := false
	for ; s.text != ""; s.text = s.text[1:] {
		switch c := s.text[0]; {
		case c == '"':
			inQuotes = !inQuotes
		case inQuotes && c == '\\' && len(s.text) > 1:
			s.text = s.text[1:]
			word.WriteByte(s.text[0])
		case !inQuotes && (strings.IndexByte(" \t;(", c) >= 0 || strings.IndexByte(stops, c) >= 0):
			return word.String()
		default:
			s.malformed = s.malformed || c == ')' && !inQuotes
			word.WriteByte(c)
		}
	}
	s.malformed = s.malformed || inQuotes
	return word.String()
}
