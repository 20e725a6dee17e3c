// Package extract reads attached files for a model: text in any charset, HTML, PDF, DOCX, XLSX and pictures.
// It goes by a file's content before its name or label. Documents and pictures are parsed in a child process.
package extract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"nightmail/internal/bytesize"
	"nightmail/internal/charset"
	"nightmail/internal/htmltext"
)

// File is an attachment with the labels that it came under.
type File struct {
	Name, MediaType, Charset string
	Data                     []byte
}

// Options bound what is read.
type Options struct {
	// TextBytes is where text is cut off.
	TextBytes int
	// Images is how many pictures the model may get.
	Images int
	// NoImages says why it gets none, in the words of a reason for skipping.
	NoImages string
	// Budget is shared by the files of one mail. Without one, each file has only its own caps.
	Budget *Budget `json:"-"`
}

// Budget is the processor time that is left for documents and pictures. Unlike a deadline, it lets a busy
// machine read as much as an idle one.
type Budget struct{ Left time.Duration }

// Content is what the model gets of a file.
type Content struct {
	Text string
	// Images are PNG, JPEG, GIF or WebP files that are known to decode.
	Images [][]byte
	// Missing says what was left out.
	Missing string
}

// A format is what a file's first bytes show it to be.
type format string

const (
	formatPDF      format = "pdf"
	formatShortPDF format = "short pdf"
	formatOffice   format = "office"
	formatImage    format = "image"
)

// Read extracts a file. An error says why it is skipped, in words for its sender: "it is empty".
func Read(ctx context.Context, file File, options Options) (Content, error) {
	data := file.Data
	switch {
	case len(data) == 0:
		return Content{}, errors.New("it is empty")
	case isPDF(data):
		return readPDFInChild(ctx, data, options)
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return readInChild(ctx, formatOffice, data, options)
	case isImage(data):
		if err := checkImage(data, options); err != nil {
			return Content{}, err
		}
		if _, err := readInChild(ctx, formatImage, data, options); err != nil {
			return Content{}, err
		}
		return Content{Images: [][]byte{data}}, nil
	}
	if err := unsupported(file); err != nil {
		return Content{}, err
	}
	return readText(file, options)
}

// isPDF allows the few stray bytes that some programs put first, but not a text that speaks of PDF.
func isPDF(data []byte) bool {
	start := bytes.Index(data[:min(len(data), 1024)], []byte("%PDF-"))
	return start >= 0 && (start <= 8 || bytes.Contains(data[max(0, len(data)-64):], []byte("%%EOF")))
}

// unsupported names the cure for the formats that people often send.
func unsupported(file File) error {
	head := string(file.Data[:min(len(file.Data), 16)])
	switch {
	case strings.HasPrefix(head, "\x78\x9f\x3e\x22"):
		return errors.New("it is in Outlook's own format; send the mail as HTML or plain text, not as rich text")
	case strings.HasPrefix(head, "\xd0\xcf\x11\xe0"):
		return errors.New("it is in an old Office format or has a password; send it as DOCX, XLSX or PDF without one")
	case strings.HasPrefix(head, `{\rtf`):
		return errors.New("it is RTF; send it as DOCX or PDF")
	case strings.Contains(head, "ftyphei"), strings.Contains(head, "ftypmif1"), strings.Contains(head, "ftypavif"),
		strings.HasPrefix(head, "II*\x00"), strings.HasPrefix(head, "MM\x00*"):
		return errors.New("pictures in its format cannot be read; send it as JPEG or PNG")
	case strings.HasPrefix(head, "-----BEGIN PGP M"):
		return errors.New("it is encrypted")
	}
	if !isText(file.Data) {
		return errUnknown
	}
	return nil
}

var errUnknown = errors.New("its type cannot be read; text, PDF, DOCX, XLSX, pictures and attached mail can")

// isText looks at the start and the end. Text has next to no control characters but those of terminals.
func isText(data []byte) bool {
	const sample = 8192
	ends := [][]byte{data[:min(len(data), sample)], data[max(0, len(data)-sample):]}
	if wide := charset.Wide(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(ends[0][:len(ends[0])&^3])
		if err != nil || bytes.Count(decoded, []byte("\uFFFD")) > 2 {
			return false
		}
		ends = [][]byte{decoded}
	}
	for _, end := range ends {
		// Exports and crashed programs leave zeros in text that is otherwise sound.
		controls := bytes.Count(end, []byte{0})
		if controls < len(end)/2 && utf8.Valid(end) {
			controls = 0
		}
		for _, b := range end {
			if b < ' ' && !strings.ContainsRune("\x00\t\n\r\f\b\a\x1b\x1a", rune(b)) {
				controls++
			}
		}
		if controls > len(end)/200 {
			return false
		}
	}
	return true
}

func readText(file File, options Options) (Content, error) {
	// No charset takes more than four bytes for one.
	data := file.Data[:min(len(file.Data), 4*options.TextBytes+8)]
	text := charset.Decode(data, file.Charset)
	if isPage(file, text) {
		if page, err := htmltext.Convert(data, file.Charset); err == nil && page.Text != "" {
			text = page.Text
		}
	}
	if strings.TrimSpace(text) == "" {
		return Content{}, errors.New("it is empty")
	}
	return cut(text, len(data) < len(file.Data), options), nil
}

// isPage tells HTML by its label, or by its start where it poses as a document, as exports for Excel do.
func isPage(file File, text string) bool {
	switch strings.ToLower(path.Ext(file.Name)) {
	case ".html", ".htm", ".xhtml":
		return true
	case ".xls", ".doc", "":
		start := strings.ToLower(strings.TrimSpace(text[:min(len(text), 200)]))
		return strings.HasPrefix(start, "<html") || strings.HasPrefix(start, "<!doctype html") || strings.HasPrefix(start, "<table")
	}
	return file.MediaType == "text/html"
}

// cut ends text at the limit, at the end of a line if one is near.
func cut(text string, more bool, options Options) Content {
	if len(text) <= options.TextBytes && !more {
		return Content{Text: strings.Trim(text, "\n")}
	}
	text = charset.Cut(text, options.TextBytes)
	if end := strings.LastIndexByte(text, '\n'); end > len(text)/2 {
		text = text[:end]
	}
	return Content{Text: text, Missing: fmt.Sprintf("only its first %v of text were read", bytesize.Size(len(text)))}
}
