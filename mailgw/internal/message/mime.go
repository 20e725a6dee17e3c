package message

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
)

// A part is a node of the MIME tree (RFC 2046). Its body is a piece of the mail, still encoded.
type part struct {
	header     Header
	mediaType  string
	parameters parameters
	body       []byte
	children   []*part
}

func newPart(header Header, defaultType string) *part {
	p := &part{header: header, mediaType: header.Keyword("content-type"), parameters: parseParameters(header.Get("content-type"))}
	if !strings.Contains(p.mediaType, "/") {
		p.mediaType = defaultType
	}
	return p
}

// all visits a part and those inside it. Attached mails are not entered.
func (p *part) all() iter.Seq[*part] {
	return func(yield func(*part) bool) { p.visit(yield) }
}

func (p *part) visit(yield func(*part) bool) bool {
	if !yield(p) {
		return false
	}
	for _, child := range p.children {
		if !child.visit(yield) {
			return false
		}
	}
	return true
}

// firstCharset is the best guess at the charset of raw bytes in the header.
func (p *part) firstCharset() string {
	for each := range p.all() {
		if label := each.parameters.word("charset"); label != "" && !strings.HasPrefix(label, "utf") {
			return label
		}
	}
	return ""
}

func (p *part) name() string {
	name := parseParameters(p.header.Get("content-disposition")).text("filename")
	if name == "" {
		name = p.parameters.text("name")
	}
	return name[strings.LastIndexAny(name, `/\`)+1:]
}

func (p *part) isAttachment() bool {
	return p.header.Keyword("content-disposition") == "attachment"
}

func (p *part) decoded() []byte {
	switch p.header.Keyword("content-transfer-encoding") {
	case "base64":
		return decodeBase64(p.body)
	case "quoted-printable":
		return decodeQuotedPrintable(p.body)
	case "x-uuencode", "uuencode", "x-uue":
		return decodeUU(p.body)
	}
	return p.body
}

// parser splits a mail in one pass and copies no body. Any open boundary ends a part, so one that is missing
// costs nothing.
type parser struct {
	data     []byte
	position int
	// depth counts the open multiparts, and boundaries gives the depth of each.
	depth      int
	boundaries map[string]int
	// parts and headerBytes count over the whole mail.
	parts, headerBytes, fields int
	err                        error
}

func (p *parser) fail(format string, limits ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, limits...)
	}
	p.position = len(p.data)
}

// part reads up to the next delimiter of an enclosing multipart.
func (p *parser) part(defaultType string) *part {
	current := newPart(p.header(), defaultType)
	if p.parts++; p.parts > maxParts {
		p.fail("it has more than %d parts", maxParts)
	}
	start := p.position
	if strings.HasPrefix(current.mediaType, "multipart/") {
		if p.children(current); len(current.children) > 0 {
			return current
		}
		current.mediaType = "text/plain"
	}
	p.seekDelimiter()
	current.body = p.data[start:p.position]
	if p.position < len(p.data) { // the line end before a delimiter belongs to it
		current.body = bytes.TrimSuffix(bytes.TrimSuffix(current.body, []byte("\n")), []byte("\r"))
	}
	return current
}

func (p *parser) children(parent *part) {
	level := p.depth
	if level == maxDepth {
		p.fail("its parts are nested more than %d deep", maxDepth)
		return
	}
	defaultType := "text/plain"
	if parent.mediaType == "multipart/digest" {
		defaultType = "message/rfc822"
	}
	if p.boundaries == nil {
		p.boundaries = map[string]int{}
	}
	boundary := p.boundary(parent.parameters["boundary"])
	outer := p.boundaries[boundary] // some mailers use one boundary twice
	p.depth, p.boundaries[boundary] = level+1, level+1
	for p.seekDelimiter(); p.position < len(p.data); {
		line := p.line()
		found, closing := p.delimiter(line)
		if found != level {
			break
		}
		if p.position += len(line); closing {
			break
		}
		parent.children = append(parent.children, p.part(defaultType))
	}
	p.depth, p.boundaries[boundary] = level, outer
	p.seekDelimiter()
}

// boundary corrects a declared boundary that is missing or wrong, from a first line that looks like one.
func (p *parser) boundary(declared string) string {
	ahead := p.data[p.position:min(len(p.data), p.position+4096)]
	previous := ""
	for line := range bytes.Lines(ahead) {
		if previous != "" && strings.HasPrefix(fieldName(line), "content-") {
			return previous
		}
		previous = ""
		if found, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte("--")); ok {
			if outer, _ := p.delimiter(line); outer >= 0 || string(found) == declared {
				break
			}
			previous = string(found)
		}
	}
	return strings.TrimSpace(declared)
}

// line returns the next line with its end, and does not move on.
func (p *parser) line() []byte {
	rest := p.data[p.position:]
	if end := bytes.IndexByte(rest, '\n'); end >= 0 {
		return rest[:end+1]
	}
	return rest
}

// delimiter finds the innermost multipart that a line divides or closes. The level is -1 for none.
func (p *parser) delimiter(line []byte) (level int, closing bool) {
	text, ok := bytes.CutPrefix(line, []byte("--"))
	if text = bytes.TrimSpace(text); !ok || len(text) == 0 {
		return -1, false
	}
	if depth := p.boundaries[string(text)]; depth > 0 {
		return depth - 1, false
	}
	if text, closing = bytes.CutSuffix(text, []byte("--")); closing && len(text) > 0 {
		return p.boundaries[string(text)] - 1, true
	}
	return -1, false
}

// seekDelimiter moves to the next line that is a delimiter, or to the end.
func (p *parser) seekDelimiter() {
	for p.depth > 0 && p.position < len(p.data) {
		line := p.line()
		if level, _ := p.delimiter(line); level >= 0 {
			return
		}
		next := bytes.Index(p.data[p.position+len(line)-1:], []byte("\n--"))
		if next < 0 {
			break
		}
		p.position += len(line) + next
	}
	p.position = len(p.data)
}

// header reads up to the empty line, or up to the first line of a body that lacks one. Past a limit it
// returns nothing, lest a second From be hidden behind the limit.
func (p *parser) header() Header {
	var header Header
	for p.position < len(p.data) {
		start, line := p.position, p.line()
		if level, _ := p.delimiter(line); level >= 0 {
			break
		}
		if isEmpty(line) {
			p.position += len(line)
			break
		}
		name := fieldName(line)
		if name == "" && (len(header) == 0 && p.parts > 0 || !p.fieldFollows()) {
			break
		}
		for p.position += len(line); p.continues() && p.position-start <= maxHeaderBytes; {
			p.position += len(p.line())
		}
		p.headerBytes, p.fields = p.headerBytes+p.position-start, p.fields+1
		if p.headerBytes > maxHeaderBytes || p.fields > maxFields {
			p.fail("its header is longer than %d MiB or %d fields", maxHeaderBytes>>20, maxFields)
			return nil
		}
		if name != "" {
			_, value, _ := strings.Cut(string(p.data[start:p.position]), ":")
			value = strings.ReplaceAll(strings.ReplaceAll(value, "\r", ""), "\n", "")
			header = append(header, Field{name, strings.TrimSpace(value)})
		}
	}
	return header
}

func (p *parser) continues() bool {
	return p.position < len(p.data) && (p.data[p.position] == ' ' || p.data[p.position] == '\t')
}

// fieldFollows tells a damaged line inside the header from the start of the body.
func (p *parser) fieldFollows() bool {
	for line := range bytes.Lines(p.data[p.position:min(len(p.data), p.position+2048)]) {
		if isEmpty(line) || bytes.HasPrefix(line, []byte("--")) {
			break
		}
		if fieldName(line) != "" {
			return true
		}
	}
	return false
}

func isEmpty(line []byte) bool {
	return len(bytes.TrimLeft(line, "\r\n")) == 0
}
