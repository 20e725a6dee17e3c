// Package chat is K3's chat format: it turns a conversation into token ids, and generated ids back into a thought,
// a response and tool calls.
//
// Comments write <|open|>tag key="value"<|sep|> as (tag key=value), and <|close|>tag<|sep|> as (/tag).
package chat

import (
	"fmt"
	"strings"

	"nightmail/internal/tokenizer"
)

// The tags.
const (
	tagMessage  = "message"
	tagThink    = "think"
	tagResponse = "response"
	tagTools    = "tools"
	tagCall     = "call"
	tagArgument = "argument"
	tagJSON     = "json"
)

// Format is the chat format in one vocabulary. It is safe for concurrent use.
type Format struct {
	tokenizer   *tokenizer.Tokenizer
	fingerprint string

	open, close, separator, endOfMessage         int32
	mediaBegin, mediaContent, mediaPad, mediaEnd int32
}

// New finds the format's special ids. A turn's own tokens (llm.Message.Generated) stand in for its text only if
// they were made under fingerprint.
func New(t *tokenizer.Tokenizer, fingerprint string) (*Format, error) {
	f := &Format{tokenizer: t, fingerprint: fingerprint}
	var missing []string
	special := func(name string) int32 {
		id, ok := t.Special(name)
		if !ok {
			missing = append(missing, name)
		}
		return id
	}
	f.open, f.close, f.separator = special("<|open|>"), special("<|close|>"), special("<|sep|>")
	f.endOfMessage = special("<|end_of_msg|>")
	f.mediaBegin, f.mediaContent = special("<|media_begin|>"), special("<|media_content|>")
	f.mediaPad, f.mediaEnd = special("<|media_pad|>"), special("<|media_end|>")
	if len(missing) > 0 {
		return nil, fmt.Errorf("tokenizer_config.json is not Kimi K3's: it does not name %s", strings.Join(missing, ", "))
	}
	return f, nil
}

// writer builds markup. Every piece of text is tokenized by itself, as the released encoder does.
type writer struct {
	format *Format
	ids    []int32
}

func (w *writer) special(ids ...int32) { w.ids = append(w.ids, ids...) }

func (w *writer) text(pieces ...string) {
	for _, piece := range pieces {
		w.ids = append(w.ids, w.format.tokenizer.Encode(piece)...)
	}
}

// open writes a tag; attributes alternate keys and values.
func (w *writer) open(tag string, attributes ...string) {
	w.special(w.format.open)
	w.text(tag)
	for i := 0; i < len(attributes); i += 2 {
		w.text(" "+attributes[i], `="`, escapeAttribute(attributes[i+1]), `"`)
	}
	w.special(w.format.separator)
}

func (w *writer) close(tag string) {
	w.special(w.format.close)
	w.text(tag)
	w.special(w.format.separator)
}

func (w *writer) element(tag, body string, attributes ...string) {
	w.open(tag, attributes...)
	w.text(body)
	w.close(tag)
}

func (w *writer) endMessage() {
	w.close(tagMessage)
	w.special(w.format.endOfMessage)
}

func escapeAttribute(value string) string {
	return strings.ReplaceAll(strings.ReplaceAll(value, "&", "&amp;"), `"`, "&quot;")
}

// attribute finds a key's value in the text of a tag.
func attribute(tag, key string) string {
	_, rest, _ := strings.Cut(tag, " "+key+`="`)
	value, _, _ := strings.Cut(rest, `"`)
	return strings.ReplaceAll(strings.ReplaceAll(value, "&quot;", `"`), "&amp;", "&")
}
