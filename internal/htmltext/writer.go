package htmltext

import (
	"strings"
	"unicode"
)

const (
	// maxPrefixes bounds the indentation, which would otherwise multiply the text's size.
	maxPrefixes = 12
	// maxTextBytes is where a writer stops.
	maxTextBytes = 4 << 20
)

// writer lays out text, collapsing white space as a browser does.
type writer struct {
	text strings.Builder
	// prefixes begin each line: one for every open quote or list item.
	prefixes []string
	// marker replaces the last prefix on a list item's first line.
	marker string
	// breaks counts the line ends owed before the next character; shared, the prefixes open throughout them.
	breaks, shared int
	space          bool
}

func (w *writer) full() bool { return w.text.Len() > maxTextBytes }

func (w *writer) push(prefix string) { w.prefixes = append(w.prefixes, prefix) }

func (w *writer) pop() {
	w.prefixes = w.prefixes[:len(w.prefixes)-1]
	w.shared, w.marker = min(w.shared, len(w.prefixes)), ""
}

// separate makes sure of n line ends before what follows.
func (w *writer) separate(n int) { w.breaks = max(w.breaks, n) }

// words writes running text.
func (w *writer) words(text string) {
	for _, r := range text {
		switch {
		case w.full():
			return
		case r == '\u00a0':
			w.space = false
			w.verbatim(" ")
		case unicode.IsSpace(r):
			w.space = true
		case r == '\u200b', r == '\u00ad', r == '\u034f':
		default:
			w.flush()
			w.text.WriteRune(r)
		}
	}
}

// verbatim writes text with its own blanks and line ends.
func (w *writer) verbatim(text string) {
	for line := range strings.Lines(text) {
		line, ended := strings.CutSuffix(line, "\n")
		if w.full() {
			return
		}
		if line != "" {
			w.flush()
			w.text.WriteString(line)
		}
		if ended {
			w.breaks++
		}
	}
}

// flush writes the line ends or the blank that the next character is owed.
func (w *writer) flush() {
	switch {
	case w.text.Len() == 0:
		w.startLine()
	case w.breaks > 0:
		if w.space {
			w.text.WriteByte(' ') // it may be that of "-- "
		}
		for range min(w.breaks, 3) - 1 {
			w.text.WriteString("\n" + strings.Join(w.prefixes[:min(w.shared, maxPrefixes)], ""))
		}
		w.text.WriteByte('\n')
		w.startLine()
	case w.space:
		w.text.WriteByte(' ')
	}
	w.breaks, w.space, w.shared = 0, false, len(w.prefixes)
}

func (w *writer) startLine() {
	prefixes := w.prefixes[:min(len(w.prefixes), maxPrefixes)]
	if w.marker != "" {
		prefixes = prefixes[:len(prefixes)-1]
	}
	w.text.WriteString(strings.Join(prefixes, "") + w.marker)
	w.marker = ""
}

// String drops the blanks at the ends of lines, but for the one in a signature's "-- ".
func (w *writer) String() string {
	var text strings.Builder
	empty := 0
	for line := range strings.SplitSeq(w.text.String(), "\n") {
		if line != "-- " {
			line = strings.TrimRight(line, " \t")
		}
		if empty++; line != "" {
			empty = 0
		}
		if empty <= 2 {
			text.WriteString(line)
			text.WriteByte('\n')
		}
	}
	return strings.Trim(text.String(), "\n")
}
