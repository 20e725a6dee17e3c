package message

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightmail/internal/charset"
)

// Header is a mail's fields from top to bottom.
type Header []Field

// Field has its name in lower case, and its value unfolded but not decoded.
type Field struct{ Name, Value string }

// Get returns the topmost value of a field, whose name is given in lower case.
func (h Header) Get(name string) string {
	for _, field := range h {
		if field.Name == name {
			return field.Value
		}
	}
	return ""
}

// All returns every value of a field.
func (h Header) All(name string) []string {
	var values []string
	for _, field := range h {
		if field.Name == name {
			values = append(values, field.Value)
		}
	}
	return values
}

// Keyword returns a field's first word in lower case, without comments or parameters.
func (h Header) Keyword(name string) string { return keyword(h.Get(name)) }

// Marked reports whether any of a field's values has one of the keywords.
func (h Header) Marked(name string, keywords ...string) bool {
	return slices.ContainsFunc(h.All(name), func(value string) bool { return slices.Contains(keywords, keyword(value)) })
}

// affirms reports whether any of a field's values is other than "no".
func (h Header) affirms(name string) bool {
	return slices.ContainsFunc(h.All(name), func(value string) bool { return keyword(value) != "" && keyword(value) != "no" })
}

func keyword(value string) string {
	for strings.HasPrefix(value, "(") {
		_, value, _ = strings.Cut(value, ")")
		value = strings.TrimSpace(value)
	}
	if end := strings.IndexAny(value, "; \t(,"); end >= 0 {
		value = value[:end]
	}
	return strings.ToLower(strings.Trim(value, `"'`))
}

// fieldName is empty for a line that begins no field.
func fieldName(line []byte) string {
	name, _, found := bytes.Cut(line[:min(len(line), 200)], []byte(":"))
	name = bytes.TrimRight(name, " \t")
	if !found || bytes.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' }) {
		return ""
	}
	return strings.ToLower(string(name))
}

var encodedWord = regexp.MustCompile(`=\?([^?\s*]*)(?:\*[\w-]*)?\?([bBqQ])\?([^?]*)\?=`)

// decodeText makes one line of a value with encoded words (RFC 2047) or raw bytes in the label's charset.
// Neighbouring words are decoded together, since mailers cut characters in half between them.
func decodeText(value, label string) string {
	value = value[:min(len(value), 8*maxSubjectBytes)]
	var text strings.Builder
	var pending []byte
	pendingLabel, position := "", 0
	for i, match := range encodedWord.FindAllStringSubmatchIndex(value, -1) {
		between, wordLabel := value[position:match[0]], strings.ToLower(value[match[2]:match[3]])
		adjacent := i > 0 && strings.TrimSpace(between) == ""
		if !adjacent || wordLabel != pendingLabel {
			text.WriteString(charset.Decode(pending, pendingLabel))
			pending, pendingLabel = nil, wordLabel
		}
		if !adjacent {
			text.WriteString(charset.Decode([]byte(between), label))
		}
		if word := value[match[6]:match[7]]; strings.EqualFold(value[match[4]:match[5]], "b") {
			pending = append(pending, decodeBase64([]byte(word))...)
		} else {
			pending = append(pending, decodeQuotedPrintable([]byte(strings.ReplaceAll(word, "_", "=20")))...)
		}
		position = match[1]
	}
	text.WriteString(charset.Decode(pending, pendingLabel))
	text.WriteString(charset.Decode([]byte(value[position:]), label))
	return oneLine(text.String())
}

// oneLine also drops the marks that turn the direction of text, with which a name can pose as another.
func oneLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if r >= '\u202a' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069' || r == '\u200e' || r == '\u200f' || r == '\u200b' {
			return -1
		}
		return r
	}, text)
	return strings.Join(strings.Fields(text), " ")
}

// parameters are those of a Content-Type or Content-Disposition, by their names in lower case.
type parameters map[string]string

// parameter takes a quoted value, or an unquoted one up to the semicolon, blanks included.
var parameter = regexp.MustCompile(`([\w*.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))`)

func parseParameters(value string) parameters {
	found := parameters{}
	for _, match := range parameter.FindAllStringSubmatch(value[:min(len(value), 4096)], -1) {
		if name := strings.ToLower(match[1]); found[name] == "" {
			found[name] = unescape(match[2]) + strings.Trim(match[3], "\" \t")
		}
	}
	return found
}

// unescape leaves the lone backslashes of a Windows path alone.
func unescape(quoted string) string {
	return strings.ReplaceAll(strings.ReplaceAll(quoted, `\"`, `"`), `\\`, `\`)
}

// word returns a parameter that is a single word, in lower case.
func (p parameters) word(name string) string {
	word, _, _ := strings.Cut(p[name], " ")
	return strings.ToLower(word)
}

// text decodes a parameter, in the sections and charset of RFC 2231 or in encoded words.
func (p parameters) text(name string) string {
	joined, label := "", ""
	for i := 0; ; i++ {
		key := name + "*" + strconv.Itoa(i)
		section, encoded := p[key+"*"]
		if i == 0 && !encoded {
			section, encoded = p[name+"*"]
		}
		if !encoded && p[key] == "" {
			break
		}
		if pieces := strings.SplitN(section, "'", 3); i == 0 && len(pieces) == 3 {
			label, section = pieces[0], pieces[2]
		}
		if unescaped, err := url.PathUnescape(section); err == nil {
			section = unescaped
		}
		joined += section + p[key]
	}
	if joined == "" {
		joined = p[name]
	}
	return decodeText(joined, label)
}
