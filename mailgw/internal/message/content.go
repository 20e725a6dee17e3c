package message

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"strings"

	"nightmail/internal/bytesize"
	"nightmail/internal/charset"
	"nightmail/internal/htmltext"
)

// Content is what a mail client would show.
type Content struct {
	// Text is the whole body, quotes and signature included.
	Text  string
	Files []File
	// Encrypted says that the real content cannot be read.
	Encrypted bool
}

// File is a part that is not the body.
type File struct {
	// Name is on one line, has no folder, and is never empty.
	Name               string
	MediaType, Charset string
	// Embedded marks a picture that is shown inside the body, and Use says how.
	Embedded bool
	Use      htmltext.Image

	part *part
}

// Data decodes the file.
func (f File) Data() []byte { return f.part.decoded() }

// EncodedSize is the room that the file takes in the mail.
func (f File) EncodedSize() int { return len(f.part.body) }

// Content decodes the body. An error names the limit that the mail is past, as in "it has more than…".
func (m *Message) Content() (Content, error) {
	if m.err != nil {
		return Content{}, m.err
	}
	r := contentReader{images: map[string]htmltext.Image{}}
	text := r.read(m.root)
	if len(text) > maxTextBytes {
		r.err = errTextTooLong
	}
	if err := cmp.Or(r.err, r.htmlErr); err != nil {
		return Content{}, err
	}
	for i := range r.files {
		file := &r.files[i]
		use, shown := r.images[strings.Trim(file.part.header.Get("content-id"), "<> ")]
		inline := file.part.header.Get("content-id") != "" && !file.part.isAttachment()
		file.Use, file.Embedded = use, shown || inline
	}
	text, encrypted := readInlinePGP(text)
	return Content{Text: text, Files: r.files, Encrypted: r.encrypted || encrypted}, nil
}

var errTextTooLong = fmt.Errorf("its text is longer than %v", bytesize.Size(maxTextBytes))

type contentReader struct {
	files     []File
	images    map[string]htmltext.Image
	encrypted bool
	// hasTable says that the last HTML had a table of data.
	hasTable bool
	// textBytes, htmlBytes and tags count what has been decoded, envelopes the signatures opened.
	textBytes, htmlBytes, tags, envelopes int
	// err ends the reading. htmlErr does not, since a plain alternative may make up for it.
	err, htmlErr error
}

// read returns a part's text, and collects its files.
func (r *contentReader) read(p *part) string {
	switch {
	case r.err != nil, isSignature(p), p.mediaType == "application/applefile":
	case isEncrypted(p):
		r.encrypted = true
	case isSMIME(p):
		return r.readSMIME(p)
	case p.mediaType == "multipart/alternative":
		return r.readAlternatives(p)
	case len(p.children) > 0:
		return r.readSequence(p)
	case (p.mediaType == "text/plain" || p.mediaType == "text/markdown") && isBody(p):
		return r.readPlain(p)
	case p.mediaType == "text/html" && isBody(p):
		return r.readHTML(p)
	default:
		r.addFile(p)
	}
	return ""
}

// isBody also takes the pieces of Apple Mail's body that Exchange has made into ATT00001.txt.
func isBody(p *part) bool {
	name := p.name()
	return name == "" && !p.isAttachment() || strings.HasPrefix(name, "ATT0") && len(name) == len("ATT00001.txt")
}

func (r *contentReader) readSequence(p *part) string {
	var texts []string
	for _, child := range p.children {
		if text := r.read(child); !isBlank(text) {
			texts = append(texts, strings.Trim(text, "\n"))
		}
	}
	return strings.Join(texts, "\n\n")
}

// readAlternatives prefers plain text, which has the client's own marks for quotes, unless it has lost
// something. Files come from every alternative: Apple Mail puts them beside the HTML only.
func (r *contentReader) readAlternatives(p *part) string {
	var plain, rich string
	tooLarge := r.htmlErr
	r.hasTable = false
	for _, child := range p.children {
		switch {
		case child.mediaType == "text/plain" && isBlank(plain):
			plain = r.read(child)
		case child.mediaType == "text/watch-html", child.mediaType == "text/x-amp-html", child.mediaType == "text/enriched":
		default:
			if text := r.read(child); !isBlank(text) {
				rich = text
			}
		}
	}
	if !isBlank(plain) && tooLarge == nil {
		r.htmlErr = nil // the plain text will do
	}
	if rich != "" && (isBlank(plain) || r.hasTable || isPlaceholder(plain, rich)) {
		return rich
	}
	return plain
}

// isPlaceholder knows the likes of "Please view this message in an HTML-capable client".
func isPlaceholder(plain, rich string) bool {
	if len(plain) > 300 {
		return false
	}
	plain, rich = strings.ToLower(plain), strings.ToLower(rich)
	for _, word := range []string{"html", "mime format", "browser", "plain text", "text version"} {
		if strings.Contains(plain, word) && !strings.Contains(rich, word) {
			return true
		}
	}
	return false
}

func (r *contentReader) readPlain(p *part) string {
	// No charset and transfer encoding together take more than eight bytes for one.
	if r.textBytes += len(p.body); r.textBytes > 8*maxTextBytes {
		r.err = errTextTooLong
		return ""
	}
	text := charset.Decode(p.decoded(), p.parameters.word("charset"))
	if p.parameters.word("format") == "flowed" && len(text) <= maxTextBytes {
		return unflow(text, p.parameters.word("delsp") == "yes")
	}
	return text
}

func (r *contentReader) readHTML(p *part) string {
	if r.htmlBytes += len(p.body); r.htmlBytes > maxHTMLBytes {
		r.htmlErr = fmt.Errorf("its HTML is longer than %v", bytesize.Size(maxHTMLBytes))
		return ""
	}
	data := p.decoded()
	if r.tags += bytes.Count(data, []byte("<")); r.tags > maxHTMLTags {
		r.htmlErr = fmt.Errorf("its HTML has more than %d tags", maxHTMLTags)
		return ""
	}
	document, err := htmltext.Convert(data, p.parameters.word("charset"))
	r.htmlErr, r.hasTable = cmp.Or(r.htmlErr, err), r.hasTable || document.HasTable
	maps.Copy(r.images, document.Images)
	return document.Text
}

func (r *contentReader) addFile(p *part) {
	name := charset.Cut(p.name(), maxNameBytes)
	if name == "" {
		kind, subtype, _ := strings.Cut(charset.Cut(oneLine(charset.Clean(p.mediaType)), maxNameBytes), "/")
		name = fmt.Sprintf("%s-%d.%s", kind, len(r.files)+1, strings.NewReplacer("rfc822", "eml", "plain", "txt", "calendar", "ics").Replace(subtype))
	}
	r.files = append(r.files, File{Name: name, MediaType: p.mediaType, Charset: p.parameters.word("charset"), part: p})
}

func isBlank(text string) bool {
	return strings.Trim(text, " \t\n\u00a0\u200b\ufffc") == ""
}
