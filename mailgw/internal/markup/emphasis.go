package markup

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// emphasisParser reads *, _ and ~~. It departs from CommonMark where that would change an answer's meaning:
// 2*3*4, __init__ and 5~10 stay as written, and bold works next to Chinese or Japanese punctuation.
type emphasisParser struct{}

func (emphasisParser) Trigger() []byte { return []byte{'*', '_', '~'} }

func (p emphasisParser) Parse(_ ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	before := reader.PrecendingCharacter()
	line, segment := reader.PeekLine()
	run := parser.ScanDelimiter(line, before, 1, p)
	if run == nil {
		return nil
	}
	if run.Char == '~' {
		run.Processor = strikeProcessor{}
	}
	after, _ := utf8.DecodeRune(line[run.Length:])
	switch {
	case run.Char == '~' && run.Length != 2, run.Char == '_' && run.Length != 1,
		run.Char == '*' && isOperand(before, ")]") && isOperand(after, "(["):
		run.CanOpen, run.CanClose = false, false
	case run.Char == '*' && run.Length == 2 && (isUnspaced(before) || isUnspaced(after)):
		run.CanOpen, run.CanClose = !unicode.IsSpace(after), !unicode.IsSpace(before)
	}
	run.Segment = segment.WithStop(segment.Start + run.Length)
	reader.Advance(run.Length)
	pc.PushDelimiter(run)
	return run
}

func isOperand(r rune, brackets string) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(brackets, r))
}

// isUnspaced says whether r belongs to a script that sets no space beside punctuation.
func isUnspaced(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul)
}

func (emphasisParser) IsDelimiter(b byte) bool { return b == '*' || b == '_' || b == '~' }

func (emphasisParser) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	return opener.Char == closer.Char
}

func (emphasisParser) OnMatch(level int) ast.Node { return ast.NewEmphasis(level) }

// strikeProcessor makes the node for a pair of ~~.
type strikeProcessor struct{ emphasisParser }

func (strikeProcessor) OnMatch(int) ast.Node { return extast.NewStrikethrough() }
