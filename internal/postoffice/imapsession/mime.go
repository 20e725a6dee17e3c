package imapsession

import (
	"bufio"
	"bytes"
	"io"
	"strings"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"
	"github.com/emersion/go-message"
	_ "github.com/emersion/go-message/charset" // for searching mail in any charset
	"github.com/emersion/go-message/textproto"

	"nightmail/internal/bytesize"
)

// Past these a mail is still stored and fetched whole, but clients are not told its parts.
const (
	maxDepth = 40
	maxParts = 5000
	// maxNestedBytes bounds the copies that the library makes, one at each level of attached mail.
	maxNestedBytes = 256 * bytesize.MiB
)

// split reads as much of a header as is well formed.
func split(raw []byte) (message.Header, io.Reader) {
	return readHeader(bytes.NewReader(raw))
}

func readHeader(r io.Reader) (message.Header, io.Reader) {
	body := bufio.NewReader(r)
	header, _ := textproto.ReadHeader(body)
	return message.Header{Header: header}, body
}

// walker visits the parts of a mail that hold no others.
type walker struct {
	visit    func(message.Header, io.Reader)
	size     int
	parts    int
	tooLarge bool
}

// walk says whether the mail was within the limits.
func walk(raw []byte, visit func(message.Header, io.Reader)) bool {
	w := walker{visit: visit, size: len(raw)}
	header, body := split(raw)
	w.part(header, body, 0, 0)
	return !w.tooLarge
}

func (w *walker) part(header message.Header, body io.Reader, depth, attachedDepth int) {
	if w.parts++; w.parts > maxParts || depth > maxDepth || attachedDepth*w.size > maxNestedBytes {
		w.tooLarge = true
		return
	}
	switch kind, params, _ := header.ContentType(); {
	case strings.HasPrefix(kind, "multipart/"):
		parts := textproto.NewMultipartReader(body, params["boundary"])
		for part, err := parts.NextPart(); err == nil && !w.tooLarge; part, err = parts.NextPart() {
			w.part(message.Header{Header: part.Header}, part, depth+1, attachedDepth)
		}
	case kind == "message/rfc822" || kind == "message/global":
		header, body = readHeader(body)
		w.part(header, body, depth+1, attachedDepth+1)
	default:
		w.visit(header, body)
	}
}

func bodyStructure(raw []byte) imap.BodyStructure {
	if !walk(raw, func(message.Header, io.Reader) {}) {
		return opaquePart(len(raw))
	}
	return mend(imapserver.ExtractBodyStructure(bytes.NewReader(raw)))
}

// mend replaces a multipart without parts, which IMAP cannot express.
func mend(structure imap.BodyStructure) imap.BodyStructure {
	switch part := structure.(type) {
	case *imap.BodyStructureMultiPart:
		if len(part.Children) == 0 {
			return opaquePart(0)
		}
		for i, child := range part.Children {
			part.Children[i] = mend(child)
		}
	case *imap.BodyStructureSinglePart:
		if part.MessageRFC822 != nil {
			part.MessageRFC822.BodyStructure = mend(part.MessageRFC822.BodyStructure)
		}
	}
	return structure
}

func opaquePart(size int) imap.BodyStructure {
	return &imap.BodyStructureSinglePart{Type: "application", Subtype: "octet-stream", Size: uint32(size), Extended: &imap.BodyStructureSinglePartExt{}}
}

// bodyText is the decoded text of all parts, in lower case.
func bodyText(raw []byte) string {
	var text strings.Builder
	walk(raw, func(header message.Header, body io.Reader) {
		if kind, _, _ := header.ContentType(); strings.HasPrefix(kind, "text/") {
			// Of an unknown charset or a damaged encoding, what can be read is searched.
			entity, _ := message.New(header, body)
			_, _ = io.Copy(&text, entity.Body)
			text.WriteByte('\n')
		}
	})
	return strings.ToLower(text.String())
}
