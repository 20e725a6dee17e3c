// Package charset turns text into UTF-8, whether its label is right, wrong or missing.
package charset

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Decode returns valid UTF-8 with LF line ends, and no other control character but tabs.
func Decode(data []byte, label string) string {
	return Clean(decode(data, strings.ToLower(strings.Trim(label, "\"' \t"))))
}

func decode(data []byte, label string) string {
	if wide := Wide(data); wide != nil {
		return convert(wide, data)
	}
	if rest, ok := bytes.CutPrefix(data, []byte("\uFEFF")); ok {
		return repair(rest)
	}
	if strings.HasSuffix(label, "utf-7") {
		return decodeUTF7(data)
	}
	if label == "iso-2022-kr" {
		return convert(korean.EUCKR, unshift(data))
	}
	valid, invalid := countUTF8(data)
	labelled := lookup(label)
	_, singleByte := labelled.(*charmap.Charmap)
	// Real text in a single-byte charset is next to never valid UTF-8 as well.
	if labelled != nil && (!singleByte || valid == 0 || invalid > 0) {
		text := convert(labelled, data)
		if valid == 0 || invalid > 0 || !strings.ContainsRune(text, utf8.RuneError) {
			return text
		}
	}
	switch {
	case valid+invalid == 0 && bytes.Contains(data, []byte("\x1b$B")):
		return convert(japanese.ISO2022JP, data)
	case invalid <= valid/2:
		return repair(data)
	}
	return convert(guess(data), data)
}

// unshift turns ISO-2022-KR into EUC-KR, which sets the high bit where the other shifts out (RFC 1557).
func unshift(data []byte) []byte {
	var out []byte
	shifted := false
	for _, b := range bytes.ReplaceAll(data, []byte("\x1b$)C"), nil) {
		switch {
		case b == 0x0e, b == 0x0f:
			shifted = b == 0x0e
		case shifted && b > ' ':
			out = append(out, b|0x80)
		default:
			out = append(out, b)
		}
	}
	return out
}

// lookup gives the widest charset that goes by a label. It is nil for ASCII and UTF-8, which are the
// labels that programs put on anything.
func lookup(label string) encoding.Encoding {
	switch label {
	case "", "us-ascii", "ascii", "ansi_x3.4-1968", "utf-8", "utf8":
		return nil
	case "gb2312", "gbk", "cp936", "euc-cn":
		return simplifiedchinese.GB18030
	case "hz-gb-2312":
		return simplifiedchinese.HZGB2312
	case "cp932":
		return japanese.ShiftJIS
	case "iso-2022-jp-1", "iso-2022-jp-2", "iso-2022-jp-3", "cp50220", "cp50221":
		return japanese.ISO2022JP
	case "cp949":
		return korean.EUCKR
	case "cp950":
		return traditionalchinese.Big5
	}
	if found, err := htmlindex.Get(label); err == nil && found != encoding.Replacement {
		return found
	}
	found, _ := ianaindex.IANA.Encoding(label) // nil for a name that it does not know
	return found
}

// Wide recognises UTF-16 and UTF-32, by a byte order mark or by the zeros in mostly Latin text.
func Wide(data []byte) encoding.Encoding {
	switch head := string(data[:min(len(data), 4)]); {
	case head == "\xff\xfe\x00\x00", head == "\x00\x00\xfe\xff":
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case strings.HasPrefix(head, "\xff\xfe"), strings.HasPrefix(head, "\xfe\xff"):
		return utf16.UTF16(utf16.LittleEndian, utf16.UseBOM)
	}
	sample := data[:min(len(data), 1024)]
	var zeros [2]int
	for i, b := range sample {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch enough := max(2, len(sample)/5); {
	case zeros[1] >= enough && zeros[0] <= zeros[1]/16:
		return utf16.UTF16(utf16.LittleEndian, utf16.IgnoreBOM)
	case zeros[0] >= enough && zeros[1] <= zeros[0]/16:
		return utf16.UTF16(utf16.BigEndian, utf16.IgnoreBOM)
	}
	return nil
}

func convert(from encoding.Encoding, data []byte) string {
	text, err := from.NewDecoder().Bytes(data)
	if err != nil {
		return repair(data)
	}
	return string(text)
}

// countUTF8 counts the characters of several bytes, and the bytes that are part of no character.
func countUTF8(data []byte) (valid, invalid int) {
	for i := 0; i < len(data); {
		if data[i] < utf8.RuneSelf {
			i++
			continue
		}
		_, size := utf8.DecodeRune(data[i:])
		if size > 1 {
			valid++
		} else {
			invalid++
		}
		i += size
	}
	return valid, invalid
}

// repair reads UTF-8 in which stray bytes are Windows-1252, as when a gateway adds a footer.
func repair(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var text strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		text.WriteRune(r)
		data = data[size:]
	}
	return text.String()
}

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// Clean makes text valid UTF-8, ends its lines with LF, and drops byte order marks, control characters and
// a terminal's colour codes.
func Clean(text string) string {
	if strings.Contains(text, "\x1b[") {
		text = colourCode.ReplaceAllString(text, "")
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\r\n", "\n"), "\r\n", "\n")
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n', r == '\r', r == '\f', r == '\v', r == '\u2028', r == '\u2029':
			return '\n'
		case r == '\uFEFF', r != '\t' && unicode.IsControl(r):
			return -1
		}
		return r
	}, text)
}

// Cut shortens text to at most limit bytes, between characters.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
