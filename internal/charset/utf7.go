package charset

import (
	"strings"
	"unicode/utf16"
)

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// decodeUTF7 reads RFC 2152, which older Exchange servers still write.
func decodeUTF7(data []byte) string {
	var text strings.Builder
	for rest := string(data); rest != ""; {
		plain, shifted, found := strings.Cut(rest, "+")
		text.WriteString(plain)
		rest = strings.TrimLeft(shifted, base64Digits)
		digits := shifted[:len(shifted)-len(rest)]
		if found && digits == "" {
			text.WriteByte('+')
		}
		var units []uint16
		bits, count := 0, 0
		for _, digit := range digits {
			bits, count = bits<<6|strings.IndexRune(base64Digits, digit), count+6
			if count >= 16 {
				count -= 16
				units = append(units, uint16(bits>>count))
			}
		}
		text.WriteString(string(utf16.Decode(units)))
		rest = strings.TrimPrefix(rest, "-")
	}
	return text.String()
}
