package markup

import (
	"bytes"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"nightmail/internal/bytesize"
)

// Past a limit, markup is left as the text that it is. Nothing is dropped.
const (
	maxMarkdownBytes = bytesize.MiB
	maxNesting       = 24
	maxTableCells    = 50_000
	// maxWork is in bytes scanned. Each mark in a paragraph may make the parser scan all of it.
	maxWork = 50_000_000
)

// tree is parsed Markdown.
type tree struct {
	root   ast.Node
	source []byte
}

func parse(markdown string) tree {
	source := []byte(markdown)
	if len(source) > maxMarkdownBytes {
		root, block := ast.NewDocument(), ast.NewCodeBlock()
		block.Lines().Append(text.NewSegment(0, len(source)))
		root.AppendChild(root, block)
		return tree{root, source}
	}
	return tree{newParser().Parse(text.NewReader(source)), source}
}

// newParser leaves out raw HTML, so that Vec<T> is text, and link definitions, which would swallow "[1]: Knuth".
func newParser() parser.Parser {
	work := new(meter)
	blocks := []parser.BlockParser{
		parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(), shallow{parser.NewListParser()},
		parser.NewListItemParser(), parser.NewCodeBlockParser(), parser.NewATXHeadingParser(), parser.NewFencedCodeBlockParser(),
		displayMathParser{work}, shallow{parser.NewBlockquoteParser()}, parser.NewParagraphParser(),
	}
	inlines := []parser.InlineParser{
		parser.NewCodeSpanParser(), inlineMathParser{}, extension.NewTaskCheckBoxParser(), parser.NewLinkParser(),
		lineBreakParser{}, parser.NewAutoLinkParser(), emphasisParser{},
	}
	tables := &smallTables{ParagraphTransformer: extension.NewTableParagraphTransformer()}
	options := []parser.Option{parser.WithParagraphTransformers(util.Prioritized(tables, 0))}
	for i, block := range blocks {
		options = append(options, parser.WithBlockParsers(util.Prioritized(block, i)))
	}
	for i, inline := range inlines {
		options = append(options, parser.WithInlineParsers(util.Prioritized(metered{inline, work}, i)))
	}
	return parser.NewParser(options...)
}

// shallow opens no container past maxNesting.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > maxNesting {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// meter counts a document's work.
type meter int

func (m *meter) spend(work int) bool {
	if int(*m)+work > maxWork {
		return false
	}
	*m += meter(work)
	return true
}

// metered parses only while the meter allows.
type metered struct {
	parser.InlineParser
	work *meter
}

func (m metered) Parse(parent ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	lines := parent.Lines()
	if !m.work.spend(lines.At(lines.Len()-1).Stop - lines.At(0).Start) {
		return nil
	}
	return m.InlineParser.Parse(parent, reader, pc)
}

func (m metered) CloseBlock(parent ast.Node, reader text.Reader, pc parser.Context) {
	if closer, ok := m.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, reader, pc)
	}
}

// smallTables counts cells beforehand, since the parser pads every row to the width of the first.
type smallTables struct {
	parser.ParagraphTransformer
	cells int
}

func (s *smallTables) Transform(paragraph *ast.Paragraph, reader text.Reader, pc parser.Context) {
	lines, bars := paragraph.Lines(), 0
	for i := range lines.Len() {
		line := lines.At(i)
		bars = max(bars, bytes.Count(line.Value(reader.Source()), []byte("|")))
	}
	if cells := (bars + 1) * lines.Len(); bars > 0 && s.cells+cells <= maxTableCells {
		s.cells += cells
		s.ParagraphTransformer.Transform(paragraph, reader, pc)
	}
}

// lineBreakParser reads <br>, the only way to break a line in a table.
type lineBreakParser struct{}

func (lineBreakParser) Trigger() []byte { return []byte{'<'} }

func (lineBreakParser) Parse(_ ast.Node, reader text.Reader, _ parser.Context) ast.Node {
	line, _ := reader.PeekLine()
	for _, tag := range []string{"<br>", "<br/>", "<br />"} {
		if len(line) >= len(tag) && strings.EqualFold(string(line[:len(tag)]), tag) {
			reader.Advance(len(tag))
			return ast.NewString([]byte("\n"))
		}
	}
	return nil
}

// lines is a block's source.
func (t tree) lines(block ast.Node) string {
	return strings.TrimRight(string(block.Lines().Value(t.source)), "\n")
}

func children(parent ast.Node) []ast.Node {
	var nodes []ast.Node
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		nodes = append(nodes, n)
	}
	return nodes
}
