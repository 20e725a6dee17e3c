package htmltext

import (
	"slices"
	"strconv"
	"strings"
)

// maxSpan bounds the empty cells that one colspan adds.
const maxSpan = 20

// table writes data row by row, and a table that only lays out a page as the blocks in it.
func (c *converter) table(n *node, s scope) {
	if s.signature || n.attribute("role") == "presentation" || holdsLayout(n) {
		c.children(n, s)
		return
	}
	var rows [][]*node
	var captions []*node
	collectRows(n, &rows, &captions)
	if len(rows) < 2 || !slices.ContainsFunc(rows, func(row []*node) bool { return len(row) > 1 }) {
		c.children(n, s)
		return
	}
	c.document.HasTable = true
	c.children(&node{children: captions}, s)
	for _, row := range rows {
		c.separate(1)
		c.verbatim("|")
		for _, cell := range row {
			span, _ := strconv.Atoi(cell.attribute("colspan"))
			c.verbatim(" " + c.cell(cell, s) + strings.Repeat(" |", min(max(span, 1), maxSpan)))
		}
	}
}

func (c *converter) cell(n *node, s scope) string {
	outer := c.writer
	c.writer = &writer{}
	c.children(n, s)
	text := c.String()
	c.writer = outer
	return strings.Join(strings.Fields(text), " ")
}

// holdsLayout looks for what does not fit on a row's one line.
func holdsLayout(n *node) bool {
	return slices.ContainsFunc(n.children, func(child *node) bool {
		return child.tag == "table" || child.tag == "pre" || child.tag == "blockquote" || holdsLayout(child)
	})
}

// collectRows finds a table's cells. Whatever stands outside them goes before the table, as in a browser.
func collectRows(n *node, rows *[][]*node, captions *[]*node) {
	for _, child := range n.children {
		switch {
		case child.hidden():
		case child.tag == "tr":
			*rows = append(*rows, nil)
			collectRows(child, rows, captions)
		case child.tag == "thead", child.tag == "tbody", child.tag == "tfoot":
			collectRows(child, rows, captions)
		case (child.tag == "td" || child.tag == "th") && len(*rows) > 0:
			last := &(*rows)[len(*rows)-1]
			*last = append(*last, child)
		default:
			*captions = append(*captions, child)
		}
	}
}
