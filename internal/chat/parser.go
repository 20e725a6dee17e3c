package chat

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"nightmail/internal/llm"
)

// place is where in an assistant's turn the output stands.
type place uint8

const (
	inThought place = iota
	afterThought
	inResponse
	afterResponse
	inTools
	inCall
	inArgument
	inRawArguments
	afterTools
	afterMessage
	stopped
)

// maxTagBytes is far above any real tag. Past it, a tag that never ends is read as text instead of swallowing the answer.
const maxTagBytes = 1024

// Parser reads one turn as the model generates it. It accepts any ids: markup that is out of place is ignored.
type Parser struct {
	format *Format
	place  place
	tokens int
	// closedThought says that (/think) was seen, in its place or not.
	closedThought bool

	// tagIDs and tagText hold a tag that has not reached its separator.
	tagIDs  []int32
	tagText []byte
	// partial is the start of a character that the next token should complete.
	partial []byte

	reasoning, content strings.Builder
	calls              callBuilder
}

// NewParser starts inside the thought or, for a prompt with thinking off, the response.
func (f *Format) NewParser(thinking bool) *Parser {
	if thinking {
		return &Parser{format: f, place: inThought}
	}
	return &Parser{format: f, place: inResponse}
}

// Feed takes the next id and returns the text that it adds.
func (p *Parser) Feed(id int32) llm.Token {
	text := ""
	if p.place != stopped {
		p.tokens++
		text = p.keep(p.wholeCharacters(p.read(id)))
	}
	return llm.Token{ID: id, Channel: p.channel(), Text: text}
}

// Stopped reports whether the stop id has come. Later ids are ignored.
func (p *Parser) Stopped() bool { return p.place == stopped }

// Output is the turn so far, without any unfinished tool call. It leaves Model and PromptTokens to the caller, and
// Finish too unless the model has stopped.
func (p *Parser) Output() llm.Output {
	out := llm.Output{
		Reasoning: p.reasoning.String(),
		Content:   p.content.String(),
		ToolCalls: slices.Clone(p.calls.finished),
		Thinking:  p.place == inThought,
		Tokens:    p.tokens,
	}
	if p.place == stopped {
		out.Finish = llm.FinishStop
	}
	return out
}

// CloseThinking returns the ids still to feed to get from the thought into the response, or nil past that point.
func (p *Parser) CloseThinking() []int32 {
	if p.place >= inResponse {
		return nil
	}
	return p.wayTo(inResponse)
}

// finish returns the ids still to feed to end the turn properly.
func (p *Parser) finish() []int32 { return p.wayTo(stopped) }

func (p *Parser) wayTo(goal place) []int32 {
	w := writer{format: p.format}
	for at := p.place; at < goal; {
		at = w.leave(at)
	}
	if len(w.ids) >= len(p.tagIDs) && slices.Equal(w.ids[:len(p.tagIDs)], p.tagIDs) {
		return w.ids[len(p.tagIDs):]
	}
	return w.ids
}

// leave writes the markup that leads from a place towards the turn's end, and returns the place reached.
func (w *writer) leave(at place) place {
	switch at {
	case inThought:
		w.close(tagThink)
		return afterThought
	case afterThought:
		w.open(tagResponse)
		return inResponse
	case inResponse:
		w.close(tagResponse)
		return afterResponse
	case inArgument:
		w.close(tagArgument)
		return inCall
	case inRawArguments:
		w.close(tagJSON)
		return inCall
	case inCall:
		w.close(tagCall)
		return inTools
	case inTools:
		w.close(tagTools)
		return afterTools
	case afterResponse, afterTools:
		w.close(tagMessage)
		return afterMessage
	}
	w.special(w.format.endOfMessage)
	return stopped
}

func (p *Parser) channel() llm.Channel {
	switch {
	case p.place == inThought:
		return llm.Thought
	case p.place >= inTools && p.place <= inRawArguments, len(p.calls.finished) > 0:
		return llm.Calls
	}
	return llm.Response
}

// read follows the markup and returns the bytes that are text.
func (p *Parser) read(id int32) string {
	f := p.format
	switch {
	case id == f.endOfMessage:
		p.place, p.tagIDs = stopped, p.tagIDs[:0]
	case id == f.open, id == f.close:
		p.tagIDs, p.tagText, p.partial = append(p.tagIDs[:0], id), p.tagText[:0], p.partial[:0]
	case len(p.tagIDs) == 0:
		return f.tokenizer.Bytes(id)
	case id == f.separator:
		name, _, _ := bytes.Cut(p.tagText, []byte(" "))
		if p.tagIDs[0] == f.open {
			p.opened(string(name))
		} else {
			p.closed(string(name))
		}
		p.tagIDs = p.tagIDs[:0]
	default:
		p.tagIDs, p.tagText = append(p.tagIDs, id), append(p.tagText, f.tokenizer.Bytes(id)...)
		if len(p.tagText) > maxTagBytes {
			p.tagIDs = p.tagIDs[:0]
			return string(p.tagText)
		}
	}
	return ""
}

func (p *Parser) opened(name string) {
	switch {
	case name == tagResponse && p.place < inResponse:
		p.place = inResponse
	case name == tagTools && p.place < inTools:
		p.place = inTools
	case name == tagCall && p.place == inTools:
		p.place = inCall
		p.calls.beginCall(p.tag())
	case name == tagArgument && p.place == inCall:
		p.place = inArgument
		p.calls.beginValue(p.tag())
	case name == tagJSON && p.place == inCall:
		p.place = inRawArguments
		p.calls.beginValue(p.tag())
	}
}

func (p *Parser) closed(name string) {
	p.closedThought = p.closedThought || name == tagThink
	switch {
	case name == tagThink && p.place == inThought:
		p.place = afterThought
	case name == tagResponse && p.place == inResponse:
		p.place = afterResponse
	case name == tagArgument && p.place == inArgument:
		p.place = inCall
		p.calls.endArgument()
	case name == tagJSON && p.place == inRawArguments:
		p.place = inCall
		p.calls.endRawArguments()
	case name == tagCall && p.place == inCall:
		p.place = inTools
		p.calls.endCall()
	case name == tagTools && p.place == inTools:
		p.place = afterTools
	case name == tagMessage && (p.place == afterResponse || p.place == afterTools):
		p.place = afterMessage
	}
}

func (p *Parser) tag() string { return strings.ToValidUTF8(string(p.tagText), "\uFFFD") }

// wholeCharacters holds back a character that text leaves unfinished, and replaces bytes that form none.
func (p *Parser) wholeCharacters(text string) string {
	if text == "" || (len(p.partial) == 0 && utf8.ValidString(text)) {
		return text
	}
	p.partial = append(p.partial, text...)
	end := 0
	for end < len(p.partial) && utf8.FullRune(p.partial[end:]) {
		_, width := utf8.DecodeRune(p.partial[end:])
		end += width
	}
	text = strings.ToValidUTF8(string(p.partial[:end]), "\uFFFD")
	p.partial = slices.Delete(p.partial, 0, end)
	return text
}

// keep files text under the present place and returns it, unless that place holds no text.
func (p *Parser) keep(text string) string {
	if text == "" {
		return ""
	}
	switch p.place {
	case inThought:
		p.reasoning.WriteString(text)
	case afterThought, inResponse:
		p.place = inResponse
		p.content.WriteString(text)
	case inArgument, inRawArguments:
		p.calls.body = append(p.calls.body, text...)
	default:
		return ""
	}
	return text
}
