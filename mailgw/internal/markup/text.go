package markup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"

	"nightmail/mailgw/internal/markup/tex"
)

// textWidth bounds rules and tables. Paragraphs are left for the reader's client to wrap.
const textWidth = 76

func (t tree) text() string { return t.blocksText(t.root, "\n\n") }

func (t tree) blocksText(parent ast.Node, separator string) string {
	var parts []string
	for _, block := range children(parent) {
		parts = append(parts, t.blockText(block))
	}
	return joinFilled(parts, separator)
}

func (t tree) blockText(block ast.Node) string {
	if latex, trailing, ok := t.formula(block); ok {
		text, _ := tex.Render(latex)
		return prefixLines(text+trailing, "    ", "    ")
	}
	switch n := block.(type) {
	case *ast.Heading:
		text, _ := t.inline(n)
		underline := "-"
		if n.Level == 1 {
			underline = "="
		}
		return text + "\n" + strings.Repeat(underline, min(max(uniseg.StringWidth(text), 3), textWidth))
	case *ast.CodeBlock:
		return prefixLines(t.lines(n), "    ", "    ")
	case *ast.FencedCodeBlock:
		// Fences, unlike indentation, leave code fit to be copied.
		return "```" + string(n.Language(t.source)) + "\n" + t.lines(n) + "\n```"
	case *ast.Blockquote:
		return prefixLines(t.blocksText(n, "\n\n"), "> ", "> ")
	case *ast.List:
		return t.listText(n)
	case *ast.ThematicBreak:
		return "* * *"
	case *extast.Table:
		return t.tableText(n)
	}
	text, _ := t.inline(block)
	return text
}

func (t tree) listText(list *ast.List) string {
	separator := "\n\n"
	if list.IsTight {
		separator = "\n"
	}
	var items []string
	for i, item := range children(list) {
		marker := "- "
		if list.IsOrdered() {
			marker = fmt.Sprintf("%d. ", list.Start+i)
		}
		items = append(items, prefixLines(t.blocksText(item, separator), marker, strings.Repeat(" ", len(marker))))
	}
	return strings.Join(items, separator)
}

func (t tree) tableText(table *extast.Table) string {
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for _, row := range children(table) {
		cells := make([]string, len(widths))
		for i, cell := range children(row) {
			text, _ := t.inline(cell)
			cells[i] = oneLine(text)
			widths[i] = max(widths[i], uniseg.StringWidth(cells[i]))
		}
		rows = append(rows, cells)
	}
	total := 0
	for _, width := range widths {
		total += width + len(" | ")
	}
	if total > textWidth {
		return records(rows)
	}
	return grid(rows, widths, table.Alignments)
}

func grid(rows [][]string, widths []int, alignments []extast.Alignment) string {
	rules := make([]string, len(widths))
	for i, width := range widths {
		rules[i] = strings.Repeat("-", width)
	}
	var lines []string
	for _, cells := range slices.Insert(rows, 1, rules) {
		for i, cell := range cells {
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if cells[i] = cell + padding; alignments[i] == extast.AlignRight {
				cells[i] = padding + cell
			}
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, " | "), " "))
	}
	return strings.Join(lines, "\n")
}

// records writes a table too wide for a grid as one "heading: value" block a row.
func records(rows [][]string) string {
	headings := rows[0]
	// Headings that are too long to repeat are given once.
	labelled := len(rows) > 1 && !slices.ContainsFunc(headings, func(heading string) bool { return len(heading) > textWidth })
	if labelled {
		rows = rows[1:]
	}
	blocks := make([]string, len(rows))
	for r, cells := range rows {
		for i, cell := range cells {
			if labelled && headings[i] != "" {
				cells[i] = strings.TrimSpace(headings[i] + ": " + cell)
			}
		}
		blocks[r] = joinFilled(cells, "\n")
	}
	return joinFilled(blocks, "\n\n")
}

func prefixLines(text, first, rest string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if lines[i] = first + line; line == "" {
			lines[i] = strings.TrimRight(first, " ")
		}
		first = rest
	}
	return strings.Join(lines, "\n")
}

func joinFilled(parts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
