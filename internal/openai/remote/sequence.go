package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

// sequence is one streamed answer. Its own goroutine adds to it; the worker's takes from it.
type sequence struct {
	cancel  context.CancelFunc
	stopped chan struct{}

	lock               sync.Mutex
	model              string
	usage              openai.Usage
	inline             thinkTags
	reasoning, content strings.Builder
	calls              []*call
	// pieces stands in for the token count until the server gives one; bytes is their size.
	pieces, bytes int
	reason        llm.Finish
	// news is what the next Step returns.
	news llm.Progress
}

type call struct {
	index     int
	id, name  string
	arguments strings.Builder
}

func (s *sequence) addMessage(m *openai.Message) {
	// Some servers send the thought under both names.
	s.emit(llm.Thought, cmp.Or(m.ReasoningContent, m.Reasoning))
	s.inline.split(m.Content.String(), s.emit)
	for _, piece := range m.ToolCalls {
		s.addCall(piece)
	}
}

// addCall continues the latest call, unless the piece has another index or id.
func (s *sequence) addCall(piece openai.ToolCall) {
	index := 0
	if piece.Index != nil {
		index = *piece.Index
	}
	var c *call
	for _, known := range slices.Backward(s.calls) {
		if known.index == index && (piece.ID == "" || piece.ID == known.id) {
			c = known
			break
		}
	}
	if c == nil {
		c = &call{index: index, id: piece.ID}
		s.calls = append(s.calls, c)
	}
	c.name = cmp.Or(c.name, piece.Function.Name)
	c.arguments.WriteString(piece.Function.Arguments)
	s.emit(llm.Calls, piece.Function.Name+piece.Function.Arguments)
}

func (s *sequence) emit(channel llm.Channel, text string) {
	if channel == llm.Response && s.content.Len() == 0 && s.reasoning.Len() > 0 {
		text = strings.TrimLeft(text, "\r\n") // Chat templates set the response off from the thought.
	}
	if text == "" {
		return
	}
	switch channel {
	case llm.Thought:
		s.reasoning.WriteString(text)
	case llm.Response:
		s.content.WriteString(text)
	}
	s.pieces++
	s.bytes += len(text)
	s.news.Tokens = append(s.news.Tokens, llm.Token{ID: llm.NoID, Channel: channel, Text: text})
}

func (s *sequence) begun() bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.pieces > 0 || s.inline != thinkTags{}
}

func (s *sequence) end(err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.news.Err = err; err == nil {
		s.inline.flush(s.emit)
		s.news.Finish = cmp.Or(s.reason, llm.FinishStop)
	}
}

func (s *sequence) take() llm.Progress {
	s.lock.Lock()
	defer s.lock.Unlock()
	progress := s.news
	s.news.Tokens = nil
	return progress
}

// Output implements llm.Sequence.
func (s *sequence) Output() llm.Output {
	s.lock.Lock()
	defer s.lock.Unlock()
	out := llm.Output{
		Model:        displayName(s.model),
		Reasoning:    s.reasoning.String(),
		Content:      s.content.String(),
		PromptTokens: s.usage.PromptTokens,
		Tokens:       cmp.Or(s.usage.CompletionTokens, s.pieces),
		Finish:       s.news.Finish,
	}
	if out.Reasoning == "" {
		out.Reasoning, out.Content = cutUnopenedThought(out.Content)
	}
	for _, c := range s.calls {
		out.ToolCalls = append(out.ToolCalls, llm.ToolCall{ID: c.id, Name: c.name, Arguments: c.arguments.String()})
	}
	out.Thinking = out.Content == "" && len(out.ToolCalls) == 0 && out.Finish != llm.FinishStop
	return out
}

// displayName makes the server's name for its model fit a footer. llama.cpp may report a file's whole path.
func displayName(model string) string {
	if strings.HasSuffix(model, ".gguf") {
		model = path.Base(model)
	}
	words := strings.FieldsFunc(model, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.100s", strings.Join(words, " "))
}

// CloseThinking does nothing: the API has no way to steer an answer that has begun.
func (s *sequence) CloseThinking() {}

// State implements llm.Sequence. There is none.
func (s *sequence) State() llm.StateID { return llm.StateID{} }

// Save implements llm.Sequence.
func (s *sequence) Save(io.Writer) error { return errors.New("a remote model's state cannot be saved") }

// Close hangs up, which tells the server to stop.
func (s *sequence) Close() {
	s.cancel()
	<-s.stopped
}
