package quotes

import (
	"index/suffixarray"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxKnownBytes bounds the stored text that quotes are compared with.
	maxKnownBytes = 4 << 20
	// distinctive is the length from which a match is no coincidence.
	distinctive = 16
	// cueLines of a known quote stay above an answer to it.
	cueLines = 4
)

// Unknown returns the text without its signature and without the quotes of known texts, which come oldest first.
func (b Body) Unknown(known []string) string {
	var stored *history
	answered := b.answeredQuotes()
	var pieces []string
	for start := 0; start < len(b.lines); {
		end := b.runEnd(start)
		lines := b.lines[start:end]
		if b.kinds[start] == quoted && len(known) > 0 {
			if stored == nil {
				stored = newHistory(known)
			}
			lines = stored.filter(lines)
			if len(lines) == 0 && len(answered) > 1 && answered[end] {
				lines = b.lines[max(start, end-cueLines):end]
			}
		}
		if b.kinds[start] != signature {
			pieces = appendPiece(pieces, lines)
		}
		start = end
	}
	return strings.TrimSpace(strings.Join(pieces, "\n\n"))
}

// QuotesUnknown reports whether anything is quoted but the known texts.
func (b Body) QuotesUnknown(known []string) bool {
	stored := newHistory(known)
	for start, end := range b.runs(quoted) {
		if !allBlank(stored.filter(b.lines[start:end])) {
			return true
		}
	}
	return false
}

// answeredQuotes holds the ends of the quotes that have new text below them.
func (b Body) answeredQuotes() map[int]bool {
	answered := map[int]bool{}
	for start, end := range b.runs(written) {
		if start > 0 && b.kinds[start-1] == quoted && !allBlank(b.lines[start:end]) {
			answered[start] = true
		}
	}
	return answered
}

// history finds text in stored messages however a client has wrapped, marked or formatted it.
type history struct{ index *suffixarray.Index }

func newHistory(known []string) *history {
	var all []byte
	for _, text := range slices.Backward(known) {
		all = append(append(all, essence(text[:min(len(text), max(0, maxKnownBytes-len(all)))])...), 0)
	}
	return &history{suffixarray.New(all)}
}

// essence keeps letters and digits, and leaves out the links that clients add behind words.
func essence(text string) []byte {
	if strings.Contains(text, "://") {
		text = link.ReplaceAllString(text, "")
	}
	var out []byte
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			out = utf8.AppendRune(out, unicode.ToLower(r))
		}
	}
	return out
}

func (h *history) has(text []byte) bool {
	return len(h.index.Lookup(text, 1)) > 0
}

// filter takes a quote apart into the mails in it, and keeps what is unknown of each below its heading.
func (h *history) filter(lines []string) []string {
	bare := unmark(lines)
	var kept []string
	for start := 0; start < len(lines); {
		body := start
		for body < len(lines) && (isBlank(bare[body]) || heading(bare[body:]) > 0) {
			body += max(1, heading(bare[body:]))
		}
		end := body
		for end < len(lines) && heading(bare[end:]) == 0 {
			end++
		}
		if unknown := h.unknownLines(lines[body:end], bare[body:end], strings.Join(bare[start:body], " ")); len(unknown) > 0 {
			kept = append(append(kept, lines[start:body]...), unknown...)
		}
		start = end
	}
	return kept
}

func heading(lines []string) int {
	if isBlank(lines[0]) {
		return 0
	}
	return max(attribution(lines), separator(lines), headerBlock(lines))
}

// unknownLines returns nothing if only the signature of a known mail is left.
func (h *history) unknownLines(lines, bare []string, author string) []string {
	essences := make([][]byte, len(bare))
	var worded []int
	for i, line := range bare {
		if essences[i] = essence(line); len(essences[i]) > 0 {
			worded = append(worded, i)
		}
	}
	known := make([]bool, len(bare))
	for n, i := range worded {
		// A short line, such as a "yes" typed into the quote, must match together with a neighbour.
		known[i] = (len(essences[i]) >= distinctive || n == 0) && h.has(essences[i]) ||
			n > 0 && h.has(slices.Concat(essences[worded[n-1]], essences[i])) ||
			n+1 < len(worded) && h.has(slices.Concat(essences[i], essences[worded[n+1]]))
	}
	if !slices.Contains(known, true) {
		return lines
	}
	kinds := make([]kind, len(bare))
	markSignature(bare, kinds, author[:min(len(author), longestHeading)])
	var kept []string
	for n, i := range worded {
		if known[i] || kinds[i] != written {
			continue
		}
		// The line above shows what a remark typed into the quote refers to.
		if n > 0 && known[worded[n-1]] {
			kept = append(kept, lines[worded[n-1]])
		}
		kept = append(kept, lines[i])
	}
	if kept == nil {
		return nil
	}
	return append(kept, "")
}
