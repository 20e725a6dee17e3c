package tokenizer

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The released tokenizer cuts long text before it encodes, and the cuts change the ids.
const (
	maxPartRunes = 400_000
	maxRunRunes  = 25_000
)

// longTextParts cuts every maxPartRunes, and within each part after maxRunRunes spaces or non-spaces in a row.
func longTextParts(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, runes, run, inSpace := 0, 0, 0, false
		for i, r := range text {
			// Python's isspace also takes the four ASCII separators.
			if isSpace := unicode.IsSpace(r) || (r >= 0x1c && r <= 0x1f); isSpace != inSpace {
				run, inSpace = 0, isSpace
			}
			if run == maxRunRunes || (runes > 0 && runes%maxPartRunes == 0) {
				if !yield(text[start:i]) {
					return
				}
				start, run = i, 0
			}
			run++
			runes++
		}
		yield(text[start:])
	}
}

// class is a set of the character classes that K3's splitting pattern uses. They overlap.
type class uint8

const (
	han     class = 1 << iota
	upper         // may begin a word: capitals, caseless letters and marks, but not Han
	lower         // may end a word: small letters, caseless letters and marks, but not Han
	number        // \p{N}
	space         // \s
	newline       // \r and \n
	symbol        // neither letter, number nor space
)

func classify(r rune) class {
	var c class
	if r >= 0x2e80 && unicode.Is(unicode.Han, r) {
		c = han
	}
	switch {
	case unicode.IsLower(r):
		c |= lower
	case unicode.IsUpper(r), unicode.IsTitle(r):
		c |= upper
	case r == '\r', r == '\n':
		c |= space | newline
	case unicode.IsSpace(r):
		c |= space
	case unicode.IsLetter(r):
		c |= upper | lower
	case unicode.IsNumber(r):
		c |= number
	case r >= 0x300 && unicode.IsMark(r):
		c |= upper | lower | symbol
	default:
		c |= symbol
	}
	if c&han != 0 {
		c &^= upper | lower
	}
	return c
}

// classAt returns the class and width of the character at offset i; at the end of the text, zeros.
func classAt(text string, i int) (class, int) {
	if i == len(text) {
		return 0, 0
	}
	r, width := utf8.DecodeRuneInString(text[i:])
	return classify(r), width
}

// skip returns the end of the run of characters in set that starts at offset i.
func skip(text string, i int, set class) int {
	for {
		c, width := classAt(text, i)
		if c&set == 0 {
			return i
		}
		i += width
	}
}

// pieceLength matches K3's splitting pattern at the start of text. The tests hold it to the pattern itself.
func pieceLength(text string) int {
	first, width := classAt(text, 0)
	if first&han != 0 {
		return skip(text, 0, han)
	}
	if end := wordLength(text, first, width); end > 0 {
		return end + contractionLength(text[end:])
	}
	if first&number != 0 {
		return numberLength(text)
	}
	start := 0
	if text[0] == ' ' {
		start = 1
	}
	if end := skip(text, start, symbol); end > start {
		return skip(text, end, newline)
	}
	return spaceLength(text)
}

// wordLength matches a word and the one symbol or space that may lead it, or returns 0.
func wordLength(text string, first class, width int) int {
	lead := 0
	if first&(symbol|space) != 0 && first&newline == 0 {
		lead = width
	}
	if end := lowerWordEnd(text, lead); end > 0 {
		return end
	}
	if lead > 0 && first&lower != 0 {
		return lead // A mark that leads no such word is one itself.
	}
	if end := skip(text, lead, upper); end > lead {
		return end
	}
	return 0
}

// lowerWordEnd matches upper* lower+ at offset i, or returns 0.
func lowerWordEnd(text string, i int) int {
	backtrackTo := 0
	for {
		c, width := classAt(text, i)
		if c&upper == 0 {
			if c&lower != 0 {
				return skip(text, i, lower)
			}
			return backtrackTo
		}
		i += width
		if c&lower != 0 {
			backtrackTo = i
		}
	}
}

func contractionLength(text string) int {
	if !strings.HasPrefix(text, "'") {
		return 0
	}
	// The long s folds to s, but is a byte longer.
	for _, ending := range [...]string{"'s", "'ſ", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		if len(text) >= len(ending) && strings.EqualFold(text[:len(ending)], ending) {
			return len(ending)
		}
	}
	return 0
}

func numberLength(text string) int {
	end := 0
	for range 3 {
		if c, width := classAt(text, end); c&number != 0 {
			end += width
		}
	}
	return end
}

// spaceLength takes white space up to its last line break, or else leaves its last character to lead what follows.
func spaceLength(text string) int {
	end := skip(text, 0, space)
	if i := strings.LastIndexAny(text[:end], "\r\n"); i >= 0 {
		return i + 1
	}
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > last {
		return end - last
	}
	return end
}
