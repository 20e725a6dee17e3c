// Package markup turns the model's Markdown into the two bodies of a reply: plain text, and HTML for mail clients.
//
// Every tag in the HTML is written here. HTML in the Markdown is shown as text, an image becomes a link, and a
// link leads only to the web or to a mail address.
package markup

import (
	"html"
	"strings"
	"unicode"
)

// Document is a reply's content, in the order shown. All but Markdown is plain text, and any part may be empty.
type Document struct {
	Markdown string
	// Notes are remarks by the program, such as which attachments were skipped.
	Notes []string
	// QuoteHeader introduces the Quote, as in "On Monday, Alice wrote:".
	QuoteHeader string
	Quote       string
	Footer      string
}

// Render returns both bodies, with LF line ends. Its time grows at most linearly with the document.
func Render(d Document) (text, html string) {
	d.Markdown, d.Quote = clean(d.Markdown), strings.Trim(clean(d.Quote), "\n")
	d.QuoteHeader, d.Footer = oneLine(d.QuoteHeader), oneLine(d.Footer)
	answer := parse(d.Markdown)
	return d.text(answer), d.html(answer)
}

func (d Document) text(answer tree) string {
	parts := []string{answer.text()}
	for _, note := range d.Notes {
		parts = append(parts, oneLine(note))
	}
	if d.Quote != "" {
		parts = append(parts, strings.TrimLeft(d.QuoteHeader+"\n", "\n")+prefixLines(d.Quote, "> ", "> "))
	}
	if d.Footer != "" {
		parts = append(parts, "-- \n"+d.Footer)
	}
	return joinFilled(parts, "\n\n") + "\n"
}

func (d Document) html(answer tree) string {
	w := &htmlWriter{tree: answer}
	w.WriteString(pageStart)
	w.blocks(answer.root)
	for _, note := range d.Notes {
		w.plain("p", noteStyle, oneLine(note))
	}
	if d.Quote != "" {
		w.plain("p", quoteHeaderStyle, d.QuoteHeader)
		w.plain(`blockquote type="cite"`, questionStyle, d.Quote)
	}
	w.plain("p", footerStyle, d.Footer)
	w.WriteString(pageEnd)
	return w.String()
}

// clean gives valid UTF-8 whose only control characters are LF and tab.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r == '\ufeff', unicode.IsControl(r) && r != '\n' && r != '\t':
			return -1
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

func oneLine(text string) string { return strings.Join(strings.Fields(clean(text)), " ") }

// escapeLines is text as HTML, with its line breaks and indentation.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		content := strings.TrimLeft(line, " ")
		if indent := len(line) - len(content); indent > 1 || i > 0 {
			line = strings.Repeat("\u00a0", indent) + content
		}
		lines[i] = html.EscapeString(line)
	}
	return strings.Join(lines, "<br>\n")
}
