package message

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"strings"
)

// decodeBase64 skips what is not a digit (RFC 2045, 6.8). It needs no padding, goes on after padding, and
// stops at the plain footer that a list or gateway adds.
func decodeBase64(encoded []byte) []byte {
	out := make([]byte, len(encoded)/4*3+3)
	if n, err := base64.StdEncoding.Decode(out, encoded); err == nil {
		return out[:n]
	}
	out = out[:0]
	bits, count := 0, 0
	for line := range bytes.Lines(encoded) {
		if line = bytes.TrimSpace(line); isProse(line) {
			if len(out) == 0 {
				return encoded // the label was wrong
			}
			break
		}
		for _, c := range line {
			if c == '=' {
				count = 0
			} else if value := base64Value(c); value >= 0 {
				if bits, count = bits<<6|value, count+6; count >= 8 {
					count -= 8
					out = append(out, byte(bits>>count))
				}
			}
		}
	}
	return out
}

func base64Value(c byte) int {
	switch {
	case c >= 'A' && c <= 'Z':
		return int(c - 'A')
	case c >= 'a' && c <= 'z':
		return int(c-'a') + 26
	case c >= '0' && c <= '9':
		return int(c-'0') + 52
	case c == '+':
		return 62
	case c == '/':
		return 63
	}
	return -1
}

// isProse tells a rule, or words of a language's length, from base64 with stray blanks.
func isProse(line []byte) bool {
	blanks := bytes.Count(line, []byte(" "))
	return bytes.HasPrefix(line, []byte("--")) || bytes.HasPrefix(line, []byte("__")) || blanks >= 2 && len(line) < 9*(blanks+1)
}

// decodeQuotedPrintable keeps an = that begins no escape, as RFC 2045, 6.7 suggests. It also keeps blanks
// at the ends of lines, which format=flowed and signatures depend on.
func decodeQuotedPrintable(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for i := 0; i < len(encoded); i++ {
		if encoded[i] != '=' {
			out = append(out, encoded[i])
			continue
		}
		rest := encoded[i+1:]
		if escaped, err := hex.AppendDecode(out, rest[:min(2, len(rest))]); err == nil && len(rest) >= 2 {
			out, i = escaped, i+2
		} else if after := bytes.TrimLeft(rest, " \t\r"); len(after) == 0 || after[0] == '\n' {
			i += len(rest) - len(after) + 1
		} else {
			out = append(out, '=')
		}
	}
	return out
}

// decodeUU reads what uuencode writes: below "begin", lines of a length and digits of six bits, counted from blank.
func decodeUU(encoded []byte) []byte {
	var out []byte
	for line := range bytes.Lines(encoded) {
		if line = bytes.TrimRight(line, "\r\n"); len(line) == 0 || bytes.HasPrefix(line, []byte("begin ")) {
			continue
		}
		if string(line) == "end" {
			break
		}
		end, bits, count := len(out)+int(line[0]-' ')&63, 0, 0
		for _, c := range line[1:] {
			if bits, count = bits<<6|int(c-' ')&63, count+6; count >= 8 && len(out) < end {
				count -= 8
				out = append(out, byte(bits>>count))
			}
		}
	}
	return out
}

// unflow joins the lines of format=flowed text (RFC 3676). Quoted lines come out behind "> ".
func unflow(text string, deleteSpace bool) string {
	var out strings.Builder
	open := -1 // the quote depth of the paragraph that the last line left open
	for line := range strings.SplitSeq(text, "\n") {
		unquoted := strings.TrimLeft(line, ">")
		depth := len(line) - len(unquoted)
		line = strings.TrimPrefix(unquoted, " ")
		if open >= 0 && (depth != open || line == "-- " || line == "") {
			out.WriteByte('\n')
			open = -1
		}
		if open < 0 && depth > 0 {
			out.WriteString(strings.Repeat(">", depth) + " ")
		}
		if !strings.HasSuffix(line, " ") || line == "-- " {
			out.WriteString(line + "\n")
			open = -1
			continue
		}
		if open = depth; deleteSpace {
			line = line[:len(line)-1]
		}
		out.WriteString(line)
	}
	return out.String()
}
