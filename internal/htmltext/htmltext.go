// Package htmltext turns HTML into the text that its reader sees, with lists, tables, links, quotes and code
// in the manner of Markdown. Nothing is escaped: the text is for a model, and is never rendered.
package htmltext

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"nightmail/internal/charset"
)

// Document is converted HTML.
type Document struct {
	Text string
	// HasTable says that Text holds a table of data, not merely one for layout.
	HasTable bool
	// Images describes the pictures taken from the mail's own parts, by Content-ID.
	Images map[string]Image
}

// Image is how a picture is used.
type Image struct {
	// Decorative marks one that is in a signature, is a link, is called a logo, or is shown as small as an icon.
	Decorative bool
	// Follows is the text just before it.
	Follows string
}

var metaCharset = regexp.MustCompile(`(?i)<meta[^>]+charset=["']?([\w-]+)`)

// Convert reads a document in the charset of its label, or else of its meta element.
func Convert(data []byte, label string) (Document, error) {
	if label == "" {
		if match := metaCharset.FindSubmatch(data[:min(len(data), 2048)]); match != nil {
			label = string(match[1])
		}
	}
	root, err := parse(charset.Decode(data, label))
	if err != nil {
		return Document{}, err
	}
	c := converter{writer: &writer{}, document: Document{Images: map[string]Image{}}}
	c.children(root, scope{})
	if c.full() {
		return Document{}, fmt.Errorf("its HTML has more than %d MiB of text", maxTextBytes>>20)
	}
	c.document.Text = charset.Clean(c.String())
	return c.document, nil
}

type converter struct {
	*writer
	document Document
}

// scope is what the enclosing elements mean for a node.
type scope struct {
	preformatted, code, link, signature, item bool
	// number is the next item's, in an ordered list.
	number *int
}

func (c *converter) children(n *node, s scope) {
	for _, child := range n.children {
		switch {
		case child.tag == "" && s.preformatted:
			c.verbatim(strings.ReplaceAll(child.text, "\u00a0", " "))
		case child.tag == "":
			c.words(child.text)
		case !child.hidden():
			c.element(child, s)
		}
	}
}

func (c *converter) element(n *node, s scope) {
	if !s.signature && n.isSignature() {
		s.signature = true
		if isBlock(n.tag) && !strings.HasSuffix(c.text.String(), "--") {
			c.separate(2)
		}
	}
	s.preformatted = s.preformatted || strings.Contains(n.style(), "white-space:pre")
	gap := spacing(n, s)
	c.separate(gap)
	switch n.tag {
	case "br":
		c.breaks++
	case "hr":
		c.verbatim(strings.Repeat("_", 32))
	case "img":
		c.image(n, s)
	case "a":
		c.link(n, s)
	case "h1", "h2", "h3", "h4", "h5", "h6":
		c.words(strings.Repeat("#", int(n.tag[1]-'0')) + " ")
		c.children(n, s)
	case "blockquote":
		c.quote(n, s)
	case "ul", "ol":
		c.list(n, s)
	case "li":
		c.item(n, s)
	case "pre":
		c.preformatted(n, s)
	case "table":
		c.table(n, s)
	case "sup":
		c.enclose(n, s, "^", "")
	case "s", "del", "strike":
		c.enclose(n, s, "~~", "~~")
	default:
		c.children(n, s)
	}
	c.separate(gap)
}

// spacing gives the line ends around an element. Outlook makes each line a paragraph without margins.
func spacing(n *node, s scope) int {
	switch {
	case isBlock(n.tag), isParagraph(n.tag) && s.item, n.tag == "p" && strings.Contains(n.attribute("class"), "Mso"):
		return 1
	case isParagraph(n.tag):
		return 2
	}
	return 0
}

func (c *converter) enclose(n *node, s scope, before, after string) {
	c.verbatim(before)
	c.children(n, s)
	c.verbatim(after)
}

func (c *converter) quote(n *node, s scope) {
	// Gmail's button for indenting writes a blockquote without a border.
	if style := n.style(); strings.Contains(style, "border:none") && !strings.Contains(style, "border-left") {
		c.push("  ")
	} else {
		c.push("> ")
	}
	c.children(n, s)
	c.pop()
}

func (c *converter) list(n *node, s scope) {
	s.number = nil
	if n.tag == "ol" {
		start, err := strconv.Atoi(n.attribute("start"))
		if err != nil {
			start = 1
		}
		s.number = &start
	}
	c.children(n, s)
}

func (c *converter) item(n *node, s scope) {
	c.push("  ")
	c.marker = "- "
	if s.number != nil {
		c.marker = strconv.Itoa(*s.number) + ". "
		*s.number++
	}
	s.item = true
	c.children(n, s)
	c.pop()
}

func (c *converter) preformatted(n *node, s scope) {
	s.preformatted = true
	// Thunderbird puts signatures and quoted plain text in pre.
	if s.code || s.signature || strings.Contains(n.attribute("class"), "moz-") {
		c.children(n, s)
		return
	}
	s.code = true
	if len(n.children) > 0 {
		n.children[0].text = strings.TrimPrefix(n.children[0].text, "\n")
	}
	c.verbatim("```\n")
	c.children(n, s)
	c.separate(1)
	c.verbatim("```")
}

func (c *converter) link(n *node, s scope) {
	target := strings.Join(strings.Fields(n.attribute("href")), "")
	start, nested := c.text.Len(), s.link
	s.link = s.link || target != ""
	c.children(n, s)
	scheme, address, _ := strings.Cut(target, ":")
	switch strings.ToLower(scheme) {
	case "http", "https", "ftp", "mailto":
		shown := c.text.String()[start:]
		if !nested && shown != "" && !strings.Contains(shown, strings.Trim(address, "/")) {
			c.words(" (" + target + ")")
		}
	}
}

func (c *converter) image(n *node, s scope) {
	source := n.attribute("src")
	if len(source) < 4 || !strings.EqualFold(source[:4], "cid:") {
		// Gmail and Outlook send emoji as pictures whose alternative text is the character.
		if alt := n.attribute("alt"); alt != "" && len([]rune(alt)) <= 2 {
			c.words(alt)
		}
		return
	}
	id, err := url.PathUnescape(source[4:])
	if _, seen := c.document.Images[id]; seen || err != nil {
		return
	}
	icon := func(key string) bool {
		pixels, err := strconv.Atoi(strings.TrimSuffix(n.attribute(key), "px"))
		return err == nil && pixels <= 64
	}
	before := c.text.String()
	c.document.Images[id] = Image{
		Decorative: s.signature || s.link || icon("width") && icon("height") ||
			strings.Contains(strings.ToLower(n.attribute("alt")), "logo"),
		Follows: before[max(0, len(before)-600):],
	}
}
