package extract

import (
	"encoding/xml"
	"regexp"
	"strconv"
	"strings"
)

// maxColumns is Excel's own limit.
const maxColumns = 16384

type workbook struct {
	strings []string
	// styles holds what each cell style makes of a number.
	styles   []numberStyle
	date1904 bool
}

// readWorkbook writes each sheet as comma-separated values under its name.
func (o *office) readWorkbook(main string) error {
	targets := map[string]string{"sharedStrings": "xl/sharedstrings.xml", "styles": "xl/styles.xml"}
	for _, r := range o.relationships(main) {
		targets[r.id], targets[r.kind] = r.target, r.target
	}
	var book workbook
	var sheets []xml.StartElement
	err := o.walk(main, starts(func(start xml.StartElement) {
		switch start.Name.Local {
		case "sheet":
			sheets = append(sheets, start.Copy())
		case "workbookPr":
			book.date1904, _ = strconv.ParseBool(attribute(start, "date1904"))
		}
	}))
	if err != nil {
		return err
	}
	if book.strings, err = o.sharedStrings(targets["sharedStrings"]); err != nil {
		return err
	}
	if book.styles, err = o.numberStyles(targets["styles"]); err != nil {
		return err
	}
	for i, entry := range sheets {
		part := targets[attribute(entry, "id")]
		if part == "" {
			part = "xl/worksheets/sheet" + strconv.Itoa(i+1) + ".xml"
		}
		s := sheet{book: &book, out: &o.text, title: "[sheet: " + attribute(entry, "name") + "]\n"}
		if state := attribute(entry, "state"); state != "" && state != "visible" {
			s.title = "[hidden " + s.title[1:]
		}
		if err := o.walk(part, s.visit); err != nil {
			return err
		}
	}
	return nil
}

func (o *office) sharedStrings(part string) ([]string, error) {
	var all []string
	var item cellText
	err := o.walk(part, func(token xml.Token) {
		item.visit(token)
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "si" {
			all, item = append(all, string(item.value)), cellText{}
		}
	})
	return all, err
}

// cellText gathers a value and its formula, without the phonetic guides of Japanese text.
type cellText struct {
	value, formula []byte
	inside         string
	phonetic       bool
}

func (c *cellText) visit(token xml.Token) {
	switch token := token.(type) {
	case xml.StartElement:
		c.inside, c.phonetic = token.Name.Local, c.phonetic || token.Name.Local == "rPh"
	case xml.EndElement:
		c.inside, c.phonetic = "", c.phonetic && token.Name.Local != "rPh"
	case xml.CharData:
		switch {
		case c.phonetic, len(c.value)+len(c.formula) > maxTokenBytes:
		case c.inside == "t", c.inside == "v":
			c.value = append(c.value, token...)
		case c.inside == "f":
			c.formula = append(c.formula, token...)
		}
	}
}

type sheet struct {
	book *workbook
	out  *strings.Builder
	// title is written before the first value.
	title string
	// column is the current cell's, from 1; written, that of the row's last value.
	column, written int
	kind, style     string
	text            cellText
}

func (s *sheet) visit(token xml.Token) {
	s.text.visit(token)
	if start, ok := token.(xml.StartElement); ok && start.Name.Local == "c" {
		s.column = min(max(s.column+1, columnOf(attribute(start, "r"))), maxColumns)
		s.kind, s.style, s.text = attribute(start, "t"), attribute(start, "s"), cellText{}
	}
	switch end, _ := token.(xml.EndElement); end.Name.Local {
	case "c":
		s.writeCell(s.value())
	case "row":
		if s.written > 0 {
			s.out.WriteByte('\n')
		}
		s.column, s.written = 0, 0
	}
}

func (s *sheet) writeCell(value string) {
	if value == "" {
		return
	}
	if strings.ContainsAny(value, ",\"\n") {
		value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
	}
	s.out.WriteString(s.title + strings.Repeat(",", s.column-max(s.written, 1)) + value)
	s.title, s.written = "", s.column
}

var escapedCharacter = regexp.MustCompile(`_x00[01][0-9A-Fa-f]_`)

// value is what the cell shows, or its formula if no program has computed it yet.
func (s *sheet) value() string {
	value := string(s.text.value)
	switch {
	case value == "" && len(s.text.formula) > 0 && s.kind != "str":
		return "=" + string(s.text.formula)
	case s.kind == "s":
		return escapedCharacter.ReplaceAllString(element(s.book.strings, value), "")
	case s.kind == "b" && value == "0":
		return "FALSE"
	case s.kind == "b" && value == "1":
		return "TRUE"
	case s.kind == "", s.kind == "n":
		return element(s.book.styles, s.style).format(value, s.book.date1904)
	}
	return value
}

// element returns the zero value for an index that is none.
func element[T any](list []T, index string) (found T) {
	if i, err := strconv.Atoi(strings.TrimSpace(index)); err == nil && i >= 0 && i < len(list) {
		return list[i]
	}
	return found
}

// columnOf gives 28 for "AB7".
func columnOf(reference string) int {
	column := 0
	for _, letter := range strings.ToUpper(reference[:min(len(reference), 3)]) {
		if letter < 'A' || letter > 'Z' {
			break
		}
		column = column*26 + int(letter-'A') + 1
	}
	return column
}
