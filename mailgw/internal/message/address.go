package message

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"nightmail/internal/charset"
)

// Address is a mailbox.
type Address struct {
	Name string
	// Address is in lower case.
	Address string
}

// Mailbox is the address without its +tag: the form in which two addresses are compared.
func (a Address) Mailbox() string {
	at := strings.LastIndexByte(a.Address, '@')
	if plus := strings.IndexByte(a.Address, '+'); plus > 0 && plus < at {
		return a.Address[:plus] + a.Address[at:]
	}
	return a.Address
}

// Domain is what follows the @.
func (a Address) Domain() string {
	return a.Address[strings.LastIndexByte(a.Address, '@')+1:]
}

// Lower changes the case of ASCII letters only. strings.ToLower would turn the İ of a look-alike domain into i.
func Lower(text string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToLower(r)
		}
		return r
	}, text)
}

// An entry is the text between two commas of an address list.
type entry struct {
	// phrase is what stands outside angle brackets and comments; bare, the same with its quotation marks.
	phrase, bare, comment []byte
	bracketed             []string
}

// parseAddresses reads a list (RFC 5322, 3.4) and passes over what it cannot read. It is sound if nothing
// that might be an address was passed over.
func parseAddresses(value, label string) (list []Address, sound bool) {
	sound = true
	// lead is the "Baker" of an unquoted "Baker, Bob <bob@example.com>".
	lead := ""
	for value != "" {
		var e entry
		value = e.read(value)
		name, candidates := lead+string(e.phrase), e.bracketed
		if len(candidates) == 0 {
			if !strings.Contains(name, "@") {
				if strings.TrimSpace(string(e.phrase)) != "" {
					lead = string(e.phrase) + ","
				}
				continue
			}
			name, candidates = string(e.comment), strings.Fields(string(e.bare))
		}
		for _, candidate := range candidates {
			if address, ok := cleanAddress(candidate); ok {
				list = append(list, Address{charset.Cut(decodeText(name, label), maxNameBytes), address})
			} else if strings.Contains(candidate, "@") {
				sound = false
			}
			name = ""
		}
		lead = ""
	}
	return list, sound
}

// read takes one entry off the list and returns the rest.
func (e *entry) read(list string) string {
	for list != "" {
		inner, rest, closed := enclosed(list)
		switch c := list[0]; {
		case c == '"' && closed:
			e.phrase, e.bare = append(e.phrase, unescape(inner)...), append(e.bare, list[:len(inner)+2]...)
		case c == '(' && closed:
			e.comment = append(e.comment, inner...)
		case c == '<' && closed:
			e.bracketed = append(e.bracketed, inner)
		case c == ',', c == ';':
			return rest
		case c == ':' && len(e.bracketed) == 0 && !strings.Contains(string(e.bare), "@"):
			e.phrase, e.bare = nil, nil // the name of a group
		case c == ':':
			return rest
		case c == '@' && len(e.bracketed) > 0:
			e.bracketed = append(e.bracketed, "@") // a second address, without its comma
		default:
			e.phrase, e.bare = append(e.phrase, c), append(e.bare, c)
		}
		list = rest
	}
	return ""
}

// enclosed reads the quoted string, comment or angle brackets that text begins with. If there are none, or
// they are not closed soon, rest is all but the first byte.
func enclosed(text string) (inner, rest string, closed bool) {
	kind := strings.IndexByte(`"(<`, text[0])
	for i, depth := 1, 1; kind >= 0 && i < min(len(text), 400); i++ {
		switch text[i] {
		case '\\':
			i++
		case `")>`[kind]:
			if depth--; depth == 0 {
				return text[1:i], text[i+1:], true
			}
		case text[0]:
			depth++
		}
	}
	return "", text[1:], false
}

// cleanAddress accepts only what is safe to put in a header or an SMTP command without quoting.
func cleanAddress(text string) (string, bool) {
	text = strings.TrimPrefix(Lower(strings.Trim(text, " \t<>")), "mailto:")
	if strings.HasPrefix(text, "'") {
		text = strings.Trim(text, "'") // Outlook
	}
	local, domain, _ := strings.Cut(text, "@")
	if len(local) > 2 && local[0] == '"' && local[len(local)-1] == '"' {
		local = local[1 : len(local)-1]
	}
	domain = strings.TrimSuffix(domain, ".")
	ok := len(text) <= 254 && isAtom(local, ".!#$%&'*+-/=?^_`{|}~") && isAtom(domain, ".-_")
	return local + "@" + domain, ok
}

func isAtom(text, punctuation string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !strings.ContainsRune(punctuation, r)
	})
}
