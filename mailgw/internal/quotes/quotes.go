// Package quotes tells what a person newly wrote from the quotes and signatures around it. When it is unsure,
// it keeps text.
package quotes

import (
	"regexp"
	"slices"
	"strings"
)

type kind uint8

const (
	written kind = iota
	quoted
	// signature is certainly one, and is dropped.
	signature
	// boilerplate is probably a signature, disclaimer or banner. It is not new text, but the model gets it.
	boilerplate
)

// Body is a mail's text with each line's kind.
type Body struct {
	lines []string
	kinds []kind
}

// Origin is what the header says about a text.
type Origin struct {
	// Sender is the author's name.
	Sender string
	// Reply is set for replies and forwards. In other mail, what looks like a quote was pasted in.
	Reply bool
}

// Split sorts a text's lines.
func Split(text string, origin Origin) Body {
	lines := strings.Split(unglue(text), "\n")
	b := Body{lines: lines, kinds: make([]kind, len(lines))}
	b.markQuotes(origin.Reply)
	for start, end := range b.runs(written) {
		markSignature(b.lines[start:end], b.kinds[start:end], origin.Sender)
	}
	markBanner(b.lines, b.kinds)
	return b
}

// New returns what the person wrote, answers between quotes included.
func (b Body) New() string {
	var pieces []string
	for start, end := range b.runs(written) {
		pieces = appendPiece(pieces, b.lines[start:end])
	}
	return strings.TrimSpace(strings.Join(pieces, "\n\n"))
}

// runs yields the bounds of each stretch of lines of one kind.
func (b Body) runs(of kind) func(func(start, end int) bool) {
	return func(yield func(start, end int) bool) {
		for start := 0; start < len(b.kinds); {
			end := b.runEnd(start)
			if b.kinds[start] == of && !yield(start, end) {
				return
			}
			start = end
		}
	}
}

func (b Body) runEnd(start int) int {
	end := start
	for end < len(b.kinds) && b.kinds[end] == b.kinds[start] {
		end++
	}
	return end
}

func appendPiece(pieces, lines []string) []string {
	for len(lines) > 0 && isBlank(lines[0]) {
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return pieces
	}
	return append(pieces, strings.TrimRight(strings.Join(lines, "\n"), " \t\n\u00a0"))
}

func (b Body) markQuotes(reply bool) {
	for i := 0; i < len(b.lines); {
		end := i + 1
		switch line := b.lines[i]; {
		case isBlank(line):
			if i > 0 && b.kinds[i-1] == quoted {
				b.kinds[i] = quoted
			}
		case strings.HasPrefix(line, "```"):
			end = b.fenceEnd(i)
		case isMarked(line):
			end = b.markedEnd(i)
			if reply && !isCode(b.lines[i:end]) || i > 0 && b.kinds[i-1] == quoted || attribution(unmark(b.lines[i:min(end, i+3)])) > 0 {
				fill(b.kinds[i:end], quoted)
				reply = true
			}
		default:
			if quoteEnd := b.introduced(i, reply); quoteEnd > i {
				end, reply = quoteEnd, true
				fill(b.kinds[i:end], quoted)
			}
		}
		i = end
	}
}

// introduced returns the end of the quote that an attribution or header at line i begins, or else i.
func (b Body) introduced(i int, reply bool) int {
	rest := b.lines[i:]
	if n := attribution(rest); n > 0 {
		if marksFollow(rest[n:]) {
			return i + n // whatever stands above the marked lines was typed there
		}
		if end := b.oddlyMarkedEnd(i + n); end > 0 {
			return end
		}
		// In a new mail it was pasted in, and the question may be below it.
		return b.quoteEnd(i, n, reply || hasAddress.MatchString(strings.Join(rest[:n], "")) && asks(b.lines[max(0, i-30):i]))
	}
	switch {
	case separator(rest) > 0:
		return b.quoteEnd(i, 1+attribution(rest[1:]), true) // Proton writes both
	case reply && headerBlock(rest) > 0:
		return len(b.lines)
	case isBareAttribution(rest[0]):
		return b.quoteEnd(i, 1, false)
	}
	return i
}

// quoteEnd gives the end of the quote below a heading of n lines at i. If the quote has no marks and the
// heading is not certain, that is i.
func (b Body) quoteEnd(i, n int, certain bool) int {
	switch next := b.skipBlank(i + n); {
	case next < len(b.lines) && isMarked(b.lines[next]):
		return b.markedEnd(next)
	case certain:
		return b.unmarkedEnd(next)
	}
	return i
}

// oddlyMarkedEnd finds the end of a quote marked with "|" or an indented ">", and is 0 if there is none. A
// table's row ends in "|" too.
func (b Body) oddlyMarkedEnd(start int) (end int) {
	for i := b.skipBlank(start); i < len(b.lines); i++ {
		line := strings.TrimSpace(b.lines[i])
		if isRow := len(line) > 1 && strings.HasSuffix(line, "|"); isRow || strings.IndexAny(line, "|>") != 0 {
			break
		}
		end = i + 1
	}
	return end
}

func (b Body) skipBlank(i int) int {
	for i < len(b.lines) && isBlank(b.lines[i]) {
		i++
	}
	return i
}

// marksFollow reports whether marked lines come before any other heading.
func marksFollow(lines []string) bool {
	for i, line := range lines {
		if isMarked(line) || heading(lines[i:]) > 0 || isBareAttribution(line) {
			return isMarked(line) && attribution(unmark(lines[i:min(len(lines), i+3)])) == 0
		}
	}
	return false
}

// unmarkedEnd finds the end of a quote without marks: the mail's end, unless mutt has written one.
func (b Body) unmarkedEnd(start int) int {
	for i := start; i < len(b.lines); i++ {
		if strings.HasPrefix(b.lines[i], "----- End forwarded message") {
			return i + 1
		}
	}
	return len(b.lines)
}

func (b Body) markedEnd(start int) int {
	for start < len(b.lines) && isMarked(b.lines[start]) {
		start++
	}
	return start
}

// fenceEnd passes over a block of code, if it is closed.
func (b Body) fenceEnd(start int) int {
	for i := start + 1; i < len(b.lines); i++ {
		if strings.HasPrefix(b.lines[i], "```") {
			return i + 1
		}
	}
	return start + 1
}

// isCode tells Python's prompt, a comparison, and a line that an mbox file has escaped.
func isCode(marked []string) bool {
	for _, line := range marked {
		if !strings.HasPrefix(line, ">>> ") && !strings.HasPrefix(line, ">=") && !strings.HasPrefix(line, ">From ") {
			return false
		}
	}
	return true
}

func isMarked(line string) bool {
	return (strings.HasPrefix(line, ">") || strings.HasPrefix(line, " >")) && !isGroupWise(line)
}

func unmark(lines []string) []string {
	bare := make([]string, len(lines))
	for i, line := range lines {
		bare[i] = strings.TrimLeft(line, "> \t")
	}
	return bare
}

func isBlank(line string) bool {
	return strings.TrimLeft(line, " \t\u00a0\u3000\u200b\ufffc") == ""
}

func allBlank(lines []string) bool {
	return !slices.ContainsFunc(lines, func(line string) bool { return !isBlank(line) })
}

func fill(kinds []kind, with kind) {
	for i := range kinds {
		kinds[i] = with
	}
}

var (
	gluedAttribution = regexp.MustCompile(`^(.*\S)[ \x{a0}]{2,}((?:On|Am|Le|El|Em|Il) \pL+,? .{8,40}\d:\d\d:\d\d.{1,200}:\s*)$`)
	gluedQuote       = regexp.MustCompile(`^(\s+On \pL+, .{8,40}\d:\d\d.{1,200}> wrote:)\s{2,}(\S.*)$`)
	gluedStock       = regexp.MustCompile(`^(.*\S)(Sent from my (?:Samsung )?Galaxy(?: smartphone\.)?)$`)
	gluedSeparator   = regexp.MustCompile(`^(.*?)(-{5,} ?[\pL ]{4,40}?-{5,})(.*)$`)
)

// unglue restores the line ends that Yahoo's and Samsung's plain text lacks before a quote.
func unglue(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		bare, match := strings.TrimSuffix(line, "\n"), []string(nil)
		switch {
		case isMarked(line):
		case strings.Contains(line, "-----"):
			if match = gluedSeparator.FindStringSubmatch(bare); match != nil && separator(match[2:3]) == 0 {
				match = nil
			}
		case strings.Contains(line, "> wrote:  ") && !endsInColon(bare):
			match = gluedQuote.FindStringSubmatch(bare)
		case strings.Contains(line, "Sent from my "):
			match = gluedStock.FindStringSubmatch(bare)
		case strings.Count(line, ":") >= 3 && strings.HasSuffix(strings.TrimSpace(line), ":"):
			match = gluedAttribution.FindStringSubmatch(bare)
		}
		if match != nil {
			line = strings.Trim(strings.Join(match[1:], "\n"), "\n") + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}
