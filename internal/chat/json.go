package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// value is JSON that keeps the order of its keys, and is written as the Python of the model's training wrote it.
type value struct {
	kind string
	// text is a string's content, or another scalar's literal.
	text    string
	members []member
}

// member belongs to an object or, without a key, to an array.
type member struct {
	key string
	value
}

// The kinds of value, as an argument's type attribute names them.
const (
	kindString  = "string"
	kindNumber  = "number"
	kindBoolean = "boolean"
	kindNull    = "null"
	kindObject  = "object"
	kindArray   = "array"
)

func parseJSON(data []byte) (value, error) {
	// Valid also bounds the nesting, and with it the recursion here.
	if !json.Valid(data) {
		return value{}, errors.New("not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return readValue(decoder)
}

func readValue(decoder *json.Decoder) (value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return value{kind: kindString, text: token}, nil
	case json.Number:
		return value{kind: kindNumber, text: pythonNumber(token.String())}, nil
	case bool:
		return value{kind: kindBoolean, text: strconv.FormatBool(token)}, nil
	case json.Delim:
		if token == '{' {
			return readMembers(decoder, kindObject)
		}
		return readMembers(decoder, kindArray)
	}
	return value{kind: kindNull, text: "null"}, err
}

func readMembers(decoder *json.Decoder, kind string) (value, error) {
	v := value{kind: kind}
	positions := map[string]int{}
	for decoder.More() {
		var key, item value
		var err error
		if kind == kindObject {
			if key, err = readValue(decoder); err != nil {
				return value{}, err
			}
		}
		if item, err = readValue(decoder); err != nil {
			return value{}, err
		}
		if i, repeated := positions[key.text]; repeated && kind == kindObject {
			v.members[i].value = item
			continue
		}
		positions[key.text] = len(v.members)
		v.members = append(v.members, member{key.text, item})
	}
	_, err := decoder.Token()
	return v, err
}

// pythonNumber spells a number as Python does after reading it: 1.50 as 1.5, 1e3 as 1000.0.
func pythonNumber(literal string) string {
	if literal == "-0" {
		return "0"
	}
	x, err := strconv.ParseFloat(literal, 64)
	if err != nil || !strings.ContainsAny(literal, ".eE") {
		return literal
	}
	if size := math.Abs(x); size >= 1e16 || (size < 1e-4 && size != 0) {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

type jsonStyle uint8

const (
	sortedCompact jsonStyle = iota
	orderedSpaced
)

func (v value) append(out []byte, style jsonStyle) []byte {
	switch v.kind {
	case kindString:
		return appendQuoted(out, v.text)
	case kindArray:
		return append(v.appendMembers(append(out, '['), style), ']')
	case kindObject:
		return append(v.appendMembers(append(out, '{'), style), '}')
	}
	return append(out, v.text...)
}

func (v value) appendMembers(out []byte, style jsonStyle) []byte {
	members, comma, colon := v.members, ", ", ": "
	if style == sortedCompact {
		comma, colon = ",", ":"
		members = slices.SortedStableFunc(slices.Values(members), func(a, b member) int { return strings.Compare(a.key, b.key) })
	}
	for i, m := range members {
		if i > 0 {
			out = append(out, comma...)
		}
		if v.kind == kindObject {
			out = append(appendQuoted(out, m.key), colon...)
		}
		out = m.append(out, style)
	}
	return out
}

// appendQuoted escapes only what JSON demands; encoding/json always escapes U+2028 and U+2029 too.
func appendQuoted(out []byte, text string) []byte {
	out = append(out, '"')
	for _, b := range []byte(text) {
		if i := strings.IndexByte("\"\\\b\f\n\r\t", b); i >= 0 {
			out = append(out, '\\', `"\bfnrt`[i])
		} else if b < ' ' {
			out = fmt.Appendf(out, `\u%04x`, b)
		} else {
			out = append(out, b)
		}
	}
	return append(out, '"')
}
