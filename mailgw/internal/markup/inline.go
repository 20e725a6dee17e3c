package markup

import (
	"html"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"

	"nightmail/mailgw/internal/markup/tex"
)

var (
	escapeOrEntity = regexp.MustCompile(`\\[[:punct:]]|&#?\w{1,32};`)
	safeLink       = regexp.MustCompile(`(?i)^(https?://|mailto:)`)
	// bareLink ends before closing punctuation, and takes brackets only in pairs.
	bareLink = regexp.MustCompile(`https?://(?:[\w\-.~:/?#@!$&*+,;=%]|\([\w\-.,%]*\))*(?:[\w/=#\-]|\([\w\-.,%]*\))`)
)

// inlineWriter renders a block's content both ways at once.
type inlineWriter struct {
	source     []byte
	text, html strings.Builder
	// run is text not yet written: the parser cuts it into pieces, even inside an address.
	run             strings.Builder
	inLink, inTable bool
}

func (t tree) inline(block ast.Node) (text, html string) {
	w := &inlineWriter{source: t.source, inTable: block.Kind() == extast.KindTableCell}
	w.children(block)
	return w.text.String(), w.html.String()
}

func (w *inlineWriter) children(parent ast.Node) {
	for _, child := range children(parent) {
		n, isText := child.(*ast.Text)
		if !isText {
			w.flush()
			w.node(child)
			continue
		}
		w.run.Write(n.Value(w.source))
		// A model means its line breaks: poems and addresses have no other mark.
		if n.SoftLineBreak() || n.HardLineBreak() {
			w.run.WriteByte('\n')
		}
	}
	w.flush()
}

func (w *inlineWriter) flush() {
	run := unescape(w.run.String())
	w.run.Reset()
	w.text.WriteString(run)
	done := 0
	if !w.inLink {
		for _, link := range bareLink.FindAllStringIndex(run, -1) {
			address := run[link[0]:link[1]]
			w.html.WriteString(escapeLines(run[done:link[0]]) + anchor(address, html.EscapeString(address)))
			done = link[1]
		}
	}
	w.html.WriteString(escapeLines(run[done:]))
}

func unescape(text string) string {
	return clean(escapeOrEntity.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '\\' {
			return match[1:]
		}
		return html.UnescapeString(match)
	}))
}

func (w *inlineWriter) both(text, html string) {
	w.text.WriteString(text)
	w.html.WriteString(html)
}

func (w *inlineWriter) node(node ast.Node) {
	switch n := node.(type) {
	case *ast.String:
		w.both(string(n.Value), escapeLines(string(n.Value)))
	case *ast.CodeSpan:
		w.code(n)
	case *ast.Emphasis:
		if n.Level == 1 {
			w.wrap(n, "", "em")
		} else {
			w.wrap(n, "", "strong")
		}
	case *extast.Strikethrough:
		w.wrap(n, "~~", "del")
	case *extast.TaskCheckBox:
		if n.IsChecked {
			w.both("[x] ", "☑ ")
		} else {
			w.both("[ ] ", "☐ ")
		}
	case *inlineMath:
		text, html := tex.Render(n.latex)
		w.both(text, `<span style="`+mathStyle+`">`+html+"</span>")
	case *ast.AutoLink:
		w.run.Write(n.Label(w.source))
	case *ast.Link:
		w.link(n, "", n.Destination)
	case *ast.Image:
		w.link(n, "Image: ", n.Destination)
	}
}

func (w *inlineWriter) wrap(n ast.Node, mark, tag string) {
	w.both(mark, "<"+tag+">")
	w.children(n)
	w.both(mark, "</"+tag+">")
}

func (w *inlineWriter) code(n ast.Node) {
	var source []byte
	for _, line := range children(n) {
		source = append(source, line.(*ast.Text).Value(w.source)...)
	}
	code := strings.ReplaceAll(string(source), "\n", " ")
	if w.inTable {
		code = strings.ReplaceAll(code, `\|`, "|")
	}
	w.both("`"+code+"`", `<code style="`+codeStyle+`">`+html.EscapeString(code)+"</code>")
}

func (w *inlineWriter) link(n ast.Node, prefix string, destination []byte) {
	if w.inLink {
		w.children(n)
		return
	}
	label := &inlineWriter{source: w.source, inLink: true, inTable: w.inTable}
	label.both(prefix, prefix)
	label.children(n)
	text, content, address := label.text.String(), label.html.String(), oneLine(unescape(string(destination)))
	shown := " (" + address + ")"
	if text == address || "mailto:"+text == address {
		shown = ""
	}
	switch {
	case !safeLink.MatchString(address):
		// Most likely this was no link at all, but something like handlers[i](x).
		w.both("["+text+"]("+address+")", "["+content+"]("+html.EscapeString(address)+")")
	case strings.TrimSpace(text) == "":
		w.both(address, anchor(address, html.EscapeString(address)))
	case strings.Contains(text, "://"):
		// A label that looks like an address must not hide another.
		w.both(text+shown, anchor(address, content+html.EscapeString(shown)))
	default:
		w.both(text+shown, anchor(address, content))
	}
}

func anchor(address, content string) string {
	return `<a href="` + html.EscapeString(string(util.URLEscape([]byte(address), false))) + `">` + content + "</a>"
}
