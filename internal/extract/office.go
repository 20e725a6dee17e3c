package extract

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"nightmail/internal/bytesize"
	"nightmail/internal/charset"
)

const (
	// maxInflatedBytes bounds the XML read from an office file, and each stream of a PDF.
	maxInflatedBytes = 256 << 20
	// maxTokenBytes bounds one tag or run of text, which the XML decoder holds whole.
	maxTokenBytes = 4 << 20
	maxXMLDepth   = 200
	// maxRatio stops a large part that only repeats itself before it is parsed. Real ones pack tens of times.
	maxRatio = 400
)

var (
	errInflated = fmt.Errorf("it unpacks to more than %v", bytesize.Size(maxInflatedBytes))
	// errFull stops reading once there is enough text.
	errFull = errors.New("enough text")
)

// An office file is a ZIP archive of XML parts (ECMA-376).
type office struct {
	parts    map[string]*zip.File
	inflated uint64
	text     strings.Builder
	limit    int
}

func readOffice(data []byte, options Options) (Content, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return Content{}, errDamaged
	}
	o := &office{parts: map[string]*zip.File{}, limit: options.TextBytes}
	for _, file := range archive.File {
		o.parts[strings.ToLower(strings.ReplaceAll(file.Name, `\`, "/"))] = file
	}
	main := o.mainPart()
	switch {
	case strings.HasPrefix(main, "word/"):
		err = o.readDocument(main)
	case strings.HasPrefix(main, "xl/") && strings.HasSuffix(main, ".xml"):
		err = o.readWorkbook(main)
	default:
		return Content{}, errUnknown
	}
	text := charset.Clean(o.text.String())
	switch {
	case err != nil && !errors.Is(err, errFull):
		return Content{}, err
	case strings.TrimSpace(text) == "":
		return Content{}, errors.New("it has no text")
	}
	return cut(text, err != nil, options), nil
}

func (o *office) mainPart() string {
	for _, r := range o.relationships("") {
		if r.kind == "officeDocument" && o.parts[r.target] != nil {
			return r.target
		}
	}
	for _, name := range []string{"word/document.xml", "xl/workbook.xml"} {
		if o.parts[name] != nil {
			return name
		}
	}
	return ""
}

// A relationship leads from a part to another part, or to a link's address.
type relationship struct{ id, kind, target string }

// relationships lists those of a part, or of the whole file for an empty name. Damage shortens the list.
func (o *office) relationships(part string) []relationship {
	folder, name := path.Split(part)
	var found []relationship
	_ = o.walk(folder+"_rels/"+name+".rels", starts(func(start xml.StartElement) {
		if start.Name.Local == "Relationship" {
			target := attribute(start, "Target")
			if attribute(start, "TargetMode") != "External" {
				if !strings.HasPrefix(target, "/") {
					target = folder + target
				}
				target = strings.ToLower(strings.TrimPrefix(path.Clean(target), "/"))
			}
			found = append(found, relationship{attribute(start, "Id"), path.Base(attribute(start, "Type")), target})
		}
	}))
	return found
}

// walk streams a part's tokens. A part that is absent has none.
func (o *office) walk(name string, visit func(xml.Token)) error {
	file := o.parts[name]
	if file == nil {
		return nil
	}
	// The ZIP reader fails on a part that is longer than it declares.
	if o.inflated += min(file.UncompressedSize64, maxInflatedBytes+1); o.inflated > maxInflatedBytes {
		return errInflated
	}
	if file.UncompressedSize64 > maxTokenBytes && file.UncompressedSize64/maxRatio > file.CompressedSize64 {
		return fmt.Errorf("it unpacks to more than %d times its size", maxRatio)
	}
	part, err := file.Open()
	if err != nil {
		return errDamaged
	}
	defer part.Close()
	window := &io.LimitedReader{R: part}
	decoder := xml.NewDecoder(window)
	for depth := 0; o.text.Len() <= o.limit; {
		window.N = maxTokenBytes
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && window.N > 0 {
			return nil
		}
		switch token.(type) {
		case xml.StartElement:
			depth++
		case xml.EndElement:
			depth--
		}
		if err != nil || depth > maxXMLDepth {
			return errDamaged
		}
		visit(token)
	}
	return errFull
}

// starts makes a visitor of start tags fit for walk.
func starts(visit func(xml.StartElement)) func(xml.Token) {
	return func(token xml.Token) {
		if element, ok := token.(xml.StartElement); ok {
			visit(element)
		}
	}
}

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
