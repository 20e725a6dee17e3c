package markup

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var (
	kindInlineMath  = ast.NewNodeKind("InlineMath")
	kindDisplayMath = ast.NewNodeKind("DisplayMath")
)

type inlineMath struct {
	ast.BaseInline
	latex string
}

func (*inlineMath) Kind() ast.NodeKind { return kindInlineMath }

func (n *inlineMath) Dump(source []byte, level int) { ast.DumpHelper(n, source, level, nil, nil) }

// inlineMathParser reads $…$, $$…$$, \(…\) and \[…\] within one line.
type inlineMathParser struct{}

func (inlineMathParser) Trigger() []byte { return []byte{'$', '\\'} }

func (inlineMathParser) Parse(_ ast.Node, reader text.Reader, _ parser.Context) ast.Node {
	line, _ := reader.PeekLine()
	for _, pair := range [][2]string{{"$$", "$$"}, {"$", "$"}, {`\(`, `\)`}, {`\[`, `\]`}} {
		if rest, opens := bytes.CutPrefix(line, []byte(pair[0])); opens {
			latex, after, closes := cutUnescaped(rest, pair[1])
			if !closes || !isFormula(pair[0], latex, after) {
				return nil
			}
			reader.Advance(len(line) - len(after))
			return &inlineMath{latex: string(latex)}
		}
	}
	return nil
}

func cutUnescaped(line []byte, closer string) (before, after []byte, found bool) {
	for i := 0; i < len(line); i++ {
		if line[i] == closer[0] && bytes.HasPrefix(line[i:], []byte(closer)) {
			return line[:i], line[i+len(closer):], true
		}
		if line[i] == '\\' {
			i++
		}
	}
	return nil, nil, false
}

var (
	// moneyOrVariable follows the second dollar sign of "$5-$10" or "$HOME/$USER".
	moneyOrVariable = regexp.MustCompile(`^([0-9A-Z{_]|[a-z]{3})`)
	// twoWords is prose, which a formula has only inside a command.
	twoWords = regexp.MustCompile(`\pL{2} +\pL{2}|\pL{3} | \pL{3}`)
)

// isFormula tells formulas from prices, shell variables and escaped brackets.
func isFormula(opener string, latex, after []byte) bool {
	if len(bytes.TrimSpace(latex)) == 0 || bytes.ContainsRune(latex, '`') {
		return false
	}
	marked := bytes.ContainsAny(latex, `\^_=`)
	if !marked && twoWords.Match(latex) {
		return false
	}
	switch opener {
	case `\[`:
		return marked || bytes.ContainsAny(latex, "+<>/\n")
	case "$":
		opensWide, closesWide := latex[0] == ' ', latex[len(latex)-1] == ' '
		return opensWide == closesWide && !moneyOrVariable.Match(after) && (marked || !opensWide)
	}
	return true
}

type displayMath struct {
	ast.BaseBlock
	opener, closer string
	closed         bool
}

func (*displayMath) Kind() ast.NodeKind { return kindDisplayMath }

func (*displayMath) IsRaw() bool { return true }

func (n *displayMath) Dump(source []byte, level int) { ast.DumpHelper(n, source, level, nil, nil) }

// displayMathParser reads a formula on lines of its own, whose "=" and "- x" must not become headings and lists.
type displayMathParser struct{ work *meter }

var environmentStart = regexp.MustCompile(`^\\begin(\{(?:equation|align|alignat|gather|multline|eqnarray)\*?\})`)

func (displayMathParser) Trigger() []byte { return []byte{'$', '\\'} }

func (p displayMathParser) Open(_ ast.Node, reader text.Reader, _ parser.Context) (ast.Node, parser.State) {
	line, segment := reader.PeekLine()
	line = bytes.TrimSpace(line)
	n := &displayMath{}
	if match := environmentStart.FindSubmatch(line); match != nil {
		n.closer = `\end` + string(match[1])
	} else if bytes.HasPrefix(line, []byte("$$")) {
		n.opener, n.closer = "$$", "$$"
	} else if bytes.HasPrefix(line, []byte(`\[`)) {
		n.opener, n.closer = `\[`, `\]`
	} else {
		return nil, parser.NoChildren
	}
	latex, after, closed := cutUnescaped(line[len(n.opener):], n.closer)
	if n.closed = closed; !closed {
		latex, closed = p.lookAhead(line[len(n.opener):], reader.Source()[segment.Stop:], n.closer)
	}
	if !closed || len(after) > 0 || !isFormula(n.opener, latex, nil) {
		return nil, parser.NoChildren
	}
	takeLine(n, reader)
	return n, parser.NoChildren
}

// lookAhead finds the formula's end within its paragraph. Without one, what follows is more likely prose.
func (p displayMathParser) lookAhead(first, following []byte, closer string) (latex []byte, found bool) {
	latex = append(latex, first...)
	for line := range bytes.Lines(following) {
		if util.IsBlank(line) || !p.work.spend(len(line)) {
			break
		}
		before, _, closes := bytes.Cut(line, []byte(closer))
		if latex = append(latex, before...); closes {
			return latex, true
		}
	}
	return nil, false
}

func (displayMathParser) Continue(node ast.Node, reader text.Reader, _ parser.Context) parser.State {
	n := node.(*displayMath)
	line, _ := reader.PeekLine()
	if n.closed || util.IsBlank(line) {
		return parser.Close
	}
	n.closed = bytes.Contains(line, []byte(n.closer))
	takeLine(n, reader)
	return parser.Continue | parser.NoChildren
}

func takeLine(n ast.Node, reader text.Reader) {
	_, segment := reader.PeekLine()
	n.Lines().Append(segment)
	reader.AdvanceToEOL()
}

func (displayMathParser) Close(ast.Node, text.Reader, parser.Context) {}

func (displayMathParser) CanInterruptParagraph() bool { return true }

func (displayMathParser) CanAcceptIndentedLine() bool { return false }

// formula returns a block's LaTeX, if it is a formula, and any text behind it on its last line.
func (t tree) formula(block ast.Node) (latex, trailing string, ok bool) {
	switch n := block.(type) {
	case *ast.FencedCodeBlock:
		if string(n.Language(t.source)) == "math" {
			return t.lines(n), "", true
		}
	case *displayMath:
		latex = strings.TrimPrefix(strings.TrimSpace(t.lines(n)), n.opener)
		latex, trailing, _ = strings.Cut(latex, n.closer)
		return latex, trailing, true
	}
	return "", "", false
}
