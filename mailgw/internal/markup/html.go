package markup

import (
	"fmt"
	"html"
	"strings"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"

	"nightmail/mailgw/internal/markup/tex"
)

// Styles are inline, since mail clients drop style sheets. They set no text colour and tint only with translucent
// grey, so they suit a light page and a dark one alike.
const (
	pageStart = `<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"></head>
<body><div style="max-width:720px;font-family:-apple-system,'Segoe UI',Roboto,Helvetica,Arial,sans-serif;font-size:15px;line-height:1.5;overflow-wrap:break-word">
`
	pageEnd = "</div></body></html>\n"

	tint      = "background-color:rgba(128,128,128,0.14);"
	rule      = "solid #999;"
	monospace = "font-family:ui-monospace,Menlo,Consolas,monospace;font-size:13px;"
	spaced    = "margin:0 0 12px;"
	scrolls   = "overflow-x:auto;"

	codeStyle        = monospace + tint + "padding:1px 4px;border-radius:3px"
	codeBlockStyle   = monospace + tint + spaced + scrolls + "padding:10px 12px;border-radius:6px;line-height:1.4;tab-size:4"
	mathStyle        = "font-family:Cambria,'STIX Two Text','Times New Roman',serif;font-size:1.12em"
	displayMathStyle = spaced + "padding-left:20px;" + mathStyle
	quoteStyle       = spaced + "padding-left:12px;border-left:3px " + rule
	cellStyle        = "padding:5px 10px;vertical-align:top;border:1px " + rule
	noteStyle        = spaced + tint + "padding:8px 12px;border-radius:6px;font-size:14px"
	quoteHeaderStyle = "margin:24px 0 4px;font-size:14px;opacity:0.75"
	questionStyle    = quoteStyle + "font-size:14px;opacity:0.75"
	footerStyle      = "margin:20px 0 0;padding-top:8px;border-top:1px " + rule + "font-size:12px;opacity:0.75"
)

type htmlWriter struct {
	tree
	strings.Builder
}

// element writes a tag, given with any attributes but its style, around what content writes.
func (w *htmlWriter) element(tag, style string, content func()) {
	name, _, _ := strings.Cut(tag, " ")
	fmt.Fprintf(w, `<%s style="%s">`, tag, style)
	content()
	fmt.Fprintf(w, "</%s>\n", name)
}

func (w *htmlWriter) plain(tag, style, text string) {
	if text != "" {
		w.element(tag+` dir="auto"`, style, func() { w.WriteString(escapeLines(text)) })
	}
}

func (w *htmlWriter) leaf(tag, style string, block ast.Node) {
	_, content := w.inline(block)
	w.element(tag+` dir="auto"`, style, func() { w.WriteString(content) })
}

func (w *htmlWriter) container(tag, style string, block ast.Node) {
	w.element(tag, style, func() { w.blocks(block) })
}

func (w *htmlWriter) blocks(parent ast.Node) {
	for _, block := range children(parent) {
		w.block(block)
	}
}

func (w *htmlWriter) block(block ast.Node) {
	if latex, trailing, ok := w.formula(block); ok {
		_, content := tex.Render(latex)
		w.element("div", displayMathStyle, func() { w.WriteString(content + html.EscapeString(trailing)) })
		return
	}
	switch n := block.(type) {
	case *ast.Heading:
		sizes := []int{21, 18, 16, 15, 15, 15}
		w.leaf(fmt.Sprint("h", n.Level), fmt.Sprintf("margin:20px 0 8px;line-height:1.3;font-size:%dpx", sizes[n.Level-1]), n)
	case *ast.Paragraph:
		w.leaf("p", spaced, n)
	case *ast.TextBlock:
		_, content := w.inline(n)
		w.WriteString(content)
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		w.element("pre", codeBlockStyle, func() { w.WriteString("\n" + html.EscapeString(w.lines(n))) })
	case *ast.Blockquote:
		w.container("blockquote", quoteStyle, n)
	case *ast.List:
		w.list(n)
	case *ast.ListItem:
		w.container("li", "margin:2px 0", n)
	case *ast.ThematicBreak:
		w.WriteString(`<hr style="margin:16px 0;border:0;border-top:1px ` + rule + "\">\n")
	case *extast.Table:
		w.element("div", spaced+scrolls, func() { w.container("table", "border-collapse:collapse;font-size:14px", n) })
	case *extast.TableHeader:
		w.container("tr", tint, n)
	case *extast.TableRow:
		w.container("tr", "", n)
	case *extast.TableCell:
		w.cell(n)
	}
}

func (w *htmlWriter) list(n *ast.List) {
	tag, margin := "ul", spaced
	if n.IsOrdered() {
		tag = fmt.Sprintf(`ol start="%d"`, n.Start)
	}
	if n.Parent().Kind() == ast.KindListItem {
		margin = "margin:0;"
	}
	w.container(tag+` dir="auto"`, margin+"padding:0 0 0 28px;padding-inline:28px 0", n)
}

func (w *htmlWriter) cell(n *extast.TableCell) {
	tag, align := "td", "start"
	if n.Parent().Kind() == extast.KindTableHeader {
		tag = "th"
	}
	if n.Alignment != extast.AlignNone {
		align = n.Alignment.String()
	}
	w.leaf(tag, cellStyle+"text-align:"+align, n)
}
