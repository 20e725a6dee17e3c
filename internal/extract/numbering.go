package extract

import (
	"encoding/xml"
	"strconv"
	"strings"
)

// levels is how deep Word's lists go.
const levels = 9

// numbering works out the labels of numbered paragraphs (ECMA-376, part 1, 17.9). They are not in the text,
// yet people ask about "clause 7.2".
type numbering struct {
	// definitions are by abstractNumId, lists by numId, and styles by styleId.
	definitions map[string]*definition
	lists       map[string]*list
	styles      map[string]place
}

// A place is a list's id and a level in it.
type place struct {
	list  string
	level int
}

// A definition also holds the counts, which all of its lists share.
type definition [levels]struct {
	// format is the likes of "decimal", and pattern of "%1.%2".
	format, pattern string
	start, seen     int
}

type list struct {
	definition string
	// restarts holds the numbers at which levels begin again when the list first uses them.
	restarts map[int]int
}

// readNumbering takes what it can: damage costs only labels.
func (o *office) readNumbering(related []relationship) numbering {
	n := numbering{definitions: map[string]*definition{}, lists: map[string]*list{}, styles: map[string]place{}}
	for _, r := range related {
		switch r.kind {
		case "numbering":
			_ = o.walk(r.target, starts(n.listReader()))
		case "styles":
			_ = o.walk(r.target, starts(n.styleReader()))
		}
	}
	return n
}

func (n numbering) listReader() func(xml.StartElement) {
	d, l, level := &definition{}, &list{restarts: map[int]int{}}, 0
	return func(element xml.StartElement) {
		switch value := attribute(element, "val"); element.Name.Local {
		case "abstractNum":
			d = &definition{}
			n.definitions[attribute(element, "abstractNumId")] = d
		case "num":
			d, l = &definition{}, &list{restarts: map[int]int{}} // a list's own formats are not read
			n.lists[attribute(element, "numId")] = l
		case "lvl", "lvlOverride":
			level = levelOf(attribute(element, "ilvl"))
		case "start":
			d[level].start, _ = strconv.Atoi(value)
		case "numFmt":
			d[level].format = value
		case "lvlText":
			d[level].pattern = value[:min(len(value), 100)]
		case "abstractNumId":
			l.definition = value
		case "startOverride":
			l.restarts[level], _ = strconv.Atoi(value)
		}
	}
}

func (n numbering) styleReader() func(xml.StartElement) {
	var style string
	return func(element xml.StartElement) {
		at := n.styles[style]
		switch element.Name.Local {
		case "style":
			style = attribute(element, "styleId")
		case "basedOn":
			n.styles[style] = n.styles[attribute(element, "val")]
		case "numId", "ilvl":
			at.set(element)
			n.styles[style] = at
		}
	}
}

// set takes a numId or ilvl element.
func (p *place) set(element xml.StartElement) {
	if value := attribute(element, "val"); element.Name.Local == "numId" {
		p.list = value
	} else {
		p.level = levelOf(value)
	}
}

func levelOf(text string) int {
	level, _ := strconv.Atoi(text)
	return min(max(level, 0), levels-1)
}

// next counts a paragraph and gives its label, which ends in a blank. List 0 means none.
func (n numbering) next(at place) string {
	if at.list == "" || at.list == "0" {
		return ""
	}
	l := n.lists[at.list]
	if l == nil || n.definitions[l.definition] == nil {
		return "- "
	}
	d := n.definitions[l.definition]
	if start, ok := l.restarts[at.level]; ok {
		d[at.level].seen = start - d[at.level].start
		delete(l.restarts, at.level)
	}
	d[at.level].seen++
	label := d[at.level].pattern
	for i := range d {
		if i > at.level {
			d[i].seen = 0
		} else {
			d[i].seen = max(d[i].seen, 1)
		}
		label = strings.ReplaceAll(label, "%"+strconv.Itoa(i+1), numeral(d[i].start+d[i].seen-1, d[i].format))
	}
	if d[at.level].format == "bullet" {
		return "- "
	}
	return strings.TrimLeft(label+" ", " ")
}

// numeral falls back on digits.
func numeral(n int, format string) string {
	text := strconv.Itoa(n)
	switch {
	case n < 1 || n >= 100:
	case strings.HasSuffix(format, "Letter"):
		text = strings.Repeat(string(rune('a'+(n-1)%26)), (n-1)/26+1)
	case strings.HasSuffix(format, "Roman"):
		text = strings.Split(",x,xx,xxx,xl,l,lx,lxx,lxxx,xc", ",")[n/10] + strings.Split(",i,ii,iii,iv,v,vi,vii,viii,ix", ",")[n%10]
	}
	if strings.HasPrefix(format, "upper") {
		return strings.ToUpper(text)
	}
	return text
}
