package extract

import (
	"encoding/xml"
	"slices"
	"strings"
)

// readDocument writes the body, then what stands around it.
func (o *office) readDocument(main string) error {
	related := o.relationships(main)
	numbers := o.readNumbering(related)
	if err := o.readStory(main, "", numbers); err != nil {
		return err
	}
	for _, kind := range []string{"footnotes", "endnotes", "comments", "header", "footer"} {
		for _, r := range related {
			if r.kind != kind {
				continue
			}
			if err := o.readStory(r.target, "\n["+kind+"]\n", numbers); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *office) readStory(part, title string, numbers numbering) error {
	s := story{out: &o.text, pending: title, links: map[string]string{}, numbers: numbers}
	for _, r := range o.relationships(part) {
		if r.kind == "hyperlink" {
			s.links[r.id] = r.target
		}
	}
	return o.walk(part, s.visit)
}

// A story is one flow of a Word document's text, as it reads with tracked changes accepted.
type story struct {
	out     *strings.Builder
	links   map[string]string
	numbers numbering
	// place is the paragraph's. It is counted with its first text, so a deleted paragraph is not.
	place place
	// pending is written before the next text, and prefix after it; neither if no text comes.
	pending, prefix string
	link            string
	// skipped and cells count the open elements of those kinds.
	skipped, cells  int
	inText, written bool
}

func (s *story) visit(token xml.Token) {
	switch token := token.(type) {
	case xml.StartElement:
		// Fallback repeats a text box for older programs; tabs defines tab stops.
		if s.skipped > 0 || slices.Contains([]string{"Fallback", "del", "moveFrom", "pPrChange", "tabs"}, token.Name.Local) {
			s.skipped++
		} else {
			s.start(token)
		}
	case xml.EndElement:
		if s.skipped > 0 {
			s.skipped--
		} else {
			s.end(token.Name.Local)
		}
	case xml.CharData:
		if s.inText {
			s.write(string(token))
		}
	}
}

func (s *story) write(text string) {
	s.out.WriteString(s.pending + s.prefix + s.numbers.next(s.place) + text)
	s.pending, s.prefix, s.place, s.written = "", "", place{}, true
}

func (s *story) start(element xml.StartElement) {
	switch element.Name.Local {
	case "t":
		s.inText = true
	case "tab":
		s.write("\t")
	case "br", "cr":
		s.endLine()
	case "noBreakHyphen":
		s.write("-")
	case "pStyle":
		s.place = s.numbers.styles[attribute(element, "val")]
		if level, ok := strings.CutPrefix(attribute(element, "val"), "Heading"); ok && len(level) == 1 && level >= "1" && level <= "6" {
			s.prefix = strings.Repeat("#", int(level[0]-'0')) + " "
		}
	case "numId", "ilvl":
		s.place.set(element)
	case "hyperlink":
		s.link = s.links[attribute(element, "id")]
	case "footnoteReference", "endnoteReference":
		s.write("[^" + attribute(element, "id") + "]")
	case "footnote", "endnote":
		s.prefix = "[^" + attribute(element, "id") + "]: "
	case "comment":
		s.prefix = attribute(element, "author") + ": "
	case "tc":
		s.write("| ")
		s.cells, s.written = s.cells+1, false
	}
}

func (s *story) end(name string) {
	switch name {
	case "t":
		s.inText = false
	case "p":
		s.prefix, s.place = "", place{}
		s.endLine()
	case "hyperlink":
		if s.link != "" {
			s.write(" (" + s.link + ")")
		}
	case "tc":
		s.cells--
	case "tr":
		s.write("|")
		s.endLine()
	}
}

// endLine keeps a table's row on one line, and writes no empty ones.
func (s *story) endLine() {
	switch {
	case !s.written:
	case s.cells > 0:
		s.out.WriteByte(' ')
	default:
		s.out.WriteByte('\n')
	}
	s.written = false
}
