package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"nightmail/internal/bytesize"
	"nightmail/internal/charset"
	"nightmail/internal/extract"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/quotes"
)

// Limits on a mail's attachments together, those of attached mails included.
const (
	maxFiles     = 100
	maxImages    = 20
	maxFileText  = 2 << 20
	maxMailDepth = 5
	// maxReadCPU is how long documents and pictures hold up the mail behind theirs; maxReadTime, on a machine
	// that is overloaded.
	maxReadCPU  = 45 * time.Second
	maxReadTime = 3 * time.Minute
)

// compose fills in what the model reads.
func (r *reading) compose(ctx context.Context, d *Decision) {
	ctx, cancel := context.WithTimeout(ctx, maxReadTime)
	defer cancel()
	files := fileReader{seesImages: r.policy.Images, textLeft: maxFileText, mailLeft: message.MaxBytes, time: extract.Budget{Left: maxReadCPU}}
	switch {
	case r.limit != nil:
		files.write("[This mail was not read: " + r.limit.Error() + ".]")
	case r.content.Encrypted:
		files.write("[This mail was not read: it is encrypted.]")
	}
	files.write(r.body.Unknown(r.thread.Known))
	files.readAll(ctx, r.content.Files, 0)

	d.Body, d.Images, d.Attachments = strings.Join(files.pieces, "\n\n"), files.images, files.attachments
	d.Prompt = cmp.Or(d.Body, d.Topic)
	if d.Body != "" && d.Topic != "" {
		d.Prompt = "Subject: " + d.Topic + "\n\n" + d.Body
	}
}

// fileReader gathers a mail's prompt.
type fileReader struct {
	seesImages  bool
	pieces      []string
	images      [][]byte
	attachments []Attachment
	// textLeft and mailLeft are the bytes of text still to be had, and of attached mail still to be opened.
	textLeft, mailLeft int
	time               extract.Budget
}

func (r *fileReader) write(piece string) {
	if piece != "" {
		r.pieces = append(r.pieces, piece)
	}
}

func (r *fileReader) readAll(ctx context.Context, files []message.File, depth int) {
	for _, file := range files {
		index := len(r.attachments)
		r.attachments = append(r.attachments, Attachment{Name: file.Name})
		missing, err := r.read(ctx, file, depth)
		r.attachments[index].Read, r.attachments[index].Why = err == nil, missing
		if err != nil {
			r.attachments[index].Why = err.Error()
			r.write(fmt.Sprintf("[Attachment %q was skipped: %v.]", file.Name, err))
		}
	}
}

// read adds a file to the prompt and says what is missing from it, or else why it is skipped.
func (r *fileReader) read(ctx context.Context, file message.File, depth int) (missing string, err error) {
	switch {
	case len(r.attachments) > maxFiles:
		return "", fmt.Errorf("only the first %d attachments are read", maxFiles)
	case r.textLeft <= 0:
		return "", fmt.Errorf("the attachments before it have %v of text, which is the limit", bytesize.Size(maxFileText))
	}
	data := file.Data()
	if isMail(file, data) {
		return r.readMail(ctx, file.Name, data, depth+1)
	}
	options := extract.Options{TextBytes: r.textLeft, Budget: &r.time, NoImages: "this model is not shown pictures"}
	if r.seesImages {
		options.Images, options.NoImages = maxImages-len(r.images), fmt.Sprintf("only %d pictures of a mail are read", maxImages)
	}
	content, err := extract.Read(ctx, extract.File{Name: file.Name, MediaType: file.MediaType, Charset: file.Charset, Data: data}, options)
	if err != nil {
		return "", err
	}
	r.writeContent(file.Name, content)
	return content.Missing, nil
}

func (r *fileReader) writeContent(name string, content extract.Content) {
	var notes string
	switch first, n := len(r.images)+1, len(content.Images); {
	case n == 1:
		notes = fmt.Sprintf(": image %d of this mail", first)
	case n > 1:
		notes = fmt.Sprintf(": images %d to %d of this mail", first, first+n-1)
	}
	if content.Missing != "" {
		notes += "; " + content.Missing
	}
	piece := fmt.Sprintf("[Attachment %q%s]", name, notes)
	if content.Text != "" {
		// The fence is longer than any inside, so a file's text cannot pose as the sender's.
		fence := "```"
		for strings.Contains(content.Text, fence) && len(fence) < 200 {
			fence += fence
		}
		piece += "\n" + fence + "\n" + strings.ReplaceAll(content.Text, fence, fence[1:]+" `") + "\n" + fence
	}
	r.write(piece)
	r.images, r.textLeft = append(r.images, content.Images...), r.textLeft-len(content.Text)
}

var mailStart = regexp.MustCompile(`(?i)^(\x{feff}|From \S+ .*\n)?(return-path|received|delivered-to|mime-version|message-id|x-mozilla-status): `)

func isMail(file message.File, data []byte) bool {
	return file.MediaType == "message/rfc822" || file.MediaType == "message/global" ||
		strings.HasSuffix(strings.ToLower(file.Name), ".eml") ||
		file.MediaType == "application/octet-stream" && mailStart.Match(data[:min(len(data), 200)])
}

// readMail gives the model an attached mail's sender, subject and body. Nothing in it affects the decision.
func (r *fileReader) readMail(ctx context.Context, name string, data []byte, depth int) (missing string, err error) {
	if r.mailLeft -= len(data); depth > maxMailDepth || r.mailLeft < 0 {
		return "", fmt.Errorf("attached mails are read %d deep and up to %v in all", maxMailDepth, bytesize.Size(message.MaxBytes))
	}
	m := message.Parse(data)
	content, err := m.Content()
	switch {
	case err != nil:
		return "", err
	case content.Encrypted:
		return "", errors.New("it is encrypted")
	case len(m.Header) == 0:
		return "", errors.New("it is not a mail")
	}
	text := extract.Content{Text: summary(m) + "\n" + strings.TrimSpace(content.Text)}
	if len(text.Text) > r.textLeft {
		text = extract.Content{Text: charset.Cut(text.Text, r.textLeft), Missing: "only its start was read"}
	}
	r.writeContent(name, text)
	r.readAll(ctx, withoutLogos(content.Files, m.From.Name), depth)
	return text.Missing, nil
}

func summary(m *message.Message) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			text.WriteString(label + ": " + value + "\n")
		}
	}
	people := func(list ...message.Address) string {
		var shown []string
		for _, a := range list[:min(len(list), maxRecipients)] {
			if a.Address != "" {
				shown = append(shown, strings.TrimSpace(a.Name+" <"+a.Address+">"))
			}
		}
		return strings.Join(shown, ", ")
	}
	line("From", people(m.From))
	line("Reply-To", people(m.ReplyTo...))
	line("To", people(m.To...))
	line("Cc", people(m.Cc...))
	if !m.Date.IsZero() {
		line("Date", m.Date.Format(time.RFC1123Z))
	}
	line("Subject", m.Subject)
	return text.String()
}

var logoName = regexp.MustCompile(`(?i)logo|signature|banner|icon|facebook|linkedin|twitter|instagram|youtube|^outlook-|^~wrd`)

// withoutLogos drops the pictures that decorate a mail. A large one is never a logo, and one that was
// attached by hand neither.
func withoutLogos(files []message.File, sender string) []message.File {
	return slices.DeleteFunc(files, func(file message.File) bool {
		if !file.Embedded || file.EncodedSize() > 400<<10 {
			return false
		}
		width, height := extract.ImageSize(file.Data())
		switch {
		case width == 0 || height > 400 && width > 400 && !file.Use.Decorative:
			return false
		case width <= 250 && width*height <= 12_000, file.Use.Decorative, logoName.MatchString(file.Name):
			return true
		}
		return height <= 200 && quotes.EndsInSignature(file.Use.Follows, sender)
	})
}
