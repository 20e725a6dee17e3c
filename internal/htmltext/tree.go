package htmltext

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	// maxTokens bounds a document's tags and runs of text.
	maxTokens = 500_000
	// maxDepth flattens what lies deeper.
	maxDepth = 200
)

var errTooLarge = errors.New("its HTML has too many elements")

// A node is an element or, without a tag, text.
type node struct {
	tag, text  string
	attributes []html.Attribute
	children   []*node
}

func (n *node) attribute(key string) string {
	for _, a := range n.attributes {
		if a.Key == key {
			return a.Val
		}
	}
	return ""
}

// parse builds a tree in linear time and memory. html.Parse does not: it copies every open formatting
// element into each new paragraph.
func parse(source string) (*node, error) {
	open := []*node{{tag: "root"}}
	tokens := html.NewTokenizer(strings.NewReader(source))
	for count := 0; tokens.Next() != html.ErrorToken; count++ {
		if count > maxTokens {
			return nil, errTooLarge
		}
		switch token := tokens.Token(); token.Type {
		case html.TextToken:
			parent := open[len(open)-1]
			parent.children = append(parent.children, &node{text: token.Data})
		case html.StartTagToken, html.SelfClosingTagToken:
			open = closeImplied(open, token.Data)
			element, parent := &node{tag: token.Data, attributes: token.Attr}, open[len(open)-1]
			parent.children = append(parent.children, element)
			if token.Type == html.SelfClosingTagToken {
				tokens.NextIsNotRawText()
			} else if !isVoid(token.Data) && len(open) < maxDepth {
				open = append(open, element)
			}
		case html.EndTagToken:
			open = closeNearest(open, []string{token.Data}, "table")
		}
	}
	return open[0], nil
}

// closeImplied ends the elements whose end tags may be left out before a tag.
func closeImplied(open []*node, tag string) []*node {
	switch tag {
	case "li":
		return closeNearest(open, []string{"li"}, "ul", "ol", "table")
	case "dt", "dd":
		return closeNearest(open, []string{"dt", "dd"}, "dl", "table")
	case "td", "th":
		return closeNearest(open, []string{"td", "th"}, "table")
	case "tr":
		return closeNearest(open, []string{"tr"}, "table")
	}
	if isBlock(tag) || isParagraph(tag) {
		return closeNearest(open, []string{"p"}, "table")
	}
	return open
}

// closeNearest ends the innermost element with one of the tags, unless a barrier lies in between.
func closeNearest(open []*node, tags []string, barriers ...string) []*node {
	for i := len(open) - 1; i > 0; i-- {
		if slices.Contains(tags, open[i].tag) {
			return open[:i]
		}
		if slices.Contains(barriers, open[i].tag) {
			break
		}
	}
	return open
}

func isVoid(tag string) bool {
	switch tag {
	case "br", "hr", "img", "meta", "link", "input", "area", "base", "col", "embed", "source", "track", "wbr":
		return true
	}
	return false
}

// isBlock tells the elements that stand on lines of their own.
func isBlock(tag string) bool {
	switch tag {
	case "div", "tr", "td", "th", "li", "dt", "dd", "caption", "center", "section", "article", "header",
		"footer", "main", "nav", "aside", "address", "figure", "figcaption", "form", "details", "summary":
		return true
	}
	return false
}

// isParagraph tells the elements that stand between empty lines.
func isParagraph(tag string) bool {
	switch tag {
	case "p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "dl", "table", "blockquote", "pre", "hr":
		return true
	}
	return false
}

var (
	hidingStyle = regexp.MustCompile(`(^|;)(display:none|visibility:hidden|mso-hide:all|opacity:0(\.0*)?)(!important)?(;|$)`)
	noHeight    = regexp.MustCompile(`(^|;)(max-)?height:0(px)?(!important)?(;|$)`)
	noFontSize  = regexp.MustCompile(`(^|;)font-size:0(px|pt|em)?(!important)?(;|$)`)
)

func (n *node) style() string {
	return strings.ToLower(strings.Join(strings.Fields(n.attribute("style")), ""))
}

// hidden tells what a reader does not see.
func (n *node) hidden() bool {
	switch n.tag {
	case "style", "script", "title", "template", "xml", "svg", "iframe", "noembed", "noframes":
		return true
	}
	if slices.ContainsFunc(n.attributes, func(a html.Attribute) bool { return a.Key == "hidden" }) {
		return true
	}
	style := n.style()
	if !strings.Contains(style, ":0") && !strings.Contains(style, "none") && !strings.Contains(style, "hid") {
		return false
	}
	// Layouts set a font size of zero around elements that set their own.
	onlyText := !slices.ContainsFunc(n.children, func(child *node) bool { return child.tag != "" })
	return hidingStyle.MatchString(style) || onlyText && noFontSize.MatchString(style) ||
		strings.Contains(style, "overflow:hidden") && noHeight.MatchString(style)
}

// isSignature knows the marks of Gmail, Outlook, Thunderbird, Apple Mail and Proton.
func (n *node) isSignature() bool {
	names := strings.ToLower(n.attribute("class") + " " + n.attribute("id"))
	return strings.Contains(names, "signature") && !strings.Contains(names, "beginningofsignature")
}
