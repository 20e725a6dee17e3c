package engine

import (
	"io"

	"nightmail/engine/internal/decode"
	"nightmail/internal/chat"
	"nightmail/internal/llm"
)

// Sequence is an answer in the making. It implements llm.Sequence.
type Sequence struct {
	engine       *Engine
	run          *decode.Sequence
	promptIDs    []int32
	promptTokens int
	// shared is the position after the request's shared messages.
	shared int

	// parser is nil for bare ids.
	parser         *chat.Parser
	thinkingTokens int
	closeThinking  bool

	// These describe the step under way.
	tokens     []llm.Token
	prefilling bool
}

// PromptIDs returns the prompt, with one placeholder for each image.
func (s *Sequence) PromptIDs() []int32 { return s.promptIDs }

// Logits returns the logits that chose the latest token. They are valid until the next Step.
func (s *Sequence) Logits() []float32 { return s.run.Logits }

// Output is everything generated so far. Bare ids become content, if the model has a tokenizer.
func (s *Sequence) Output() llm.Output {
	var out llm.Output
	if s.parser != nil {
		out = s.parser.Output()
	} else if s.engine.tokenizer != nil {
		out.Content = s.engine.tokenizer.Decode(s.run.Output())
	}
	out.Model, out.PromptTokens, out.Tokens, out.Finish = s.engine.info.Name, s.promptTokens, len(s.run.Output()), s.finish()
	return out
}

// CloseThinking makes the next step leave the thought.
func (s *Sequence) CloseThinking() { s.closeThinking = true }

// State identifies what Save would write now.
func (s *Sequence) State() llm.StateID { return s.run.State() }

// Save writes a snapshot.
func (s *Sequence) Save(w io.Writer) error { return s.run.Save(w) }

// Close frees the sequence's state.
func (s *Sequence) Close() { s.run.Close() }

func (s *Sequence) finish() llm.Finish {
	switch {
	case s.parser != nil && s.parser.Stopped():
		return llm.FinishStop
	case s.run.Full():
		return llm.FinishLength
	}
	return ""
}

func (s *Sequence) active() bool { return s.finish() == "" && s.run.Err == nil }

// take receives a token, and says whether sampling may go straight on.
func (s *Sequence) take(id int32) bool {
	if s.parser == nil {
		s.tokens = append(s.tokens, llm.Token{ID: id, Channel: llm.Response})
		return true
	}
	s.tokens = append(s.tokens, s.parser.Feed(id))
	return s.active() && len(s.run.Output()) != s.thinkingTokens
}

// beforePass feeds the tokens that close the thought, if it is time.
func (s *Sequence) beforePass() {
	s.tokens, s.prefilling, s.run.Computed = s.tokens[:0], s.run.Prefilling(), 0
	due := s.closeThinking || (s.thinkingTokens > 0 && len(s.run.Output()) >= s.thinkingTokens)
	if !due || s.parser == nil {
		return
	}
	for _, id := range s.parser.CloseThinking() {
		if s.active() {
			s.run.Force(id)
			s.take(id)
		}
	}
}

func (s *Sequence) afterPass() llm.Progress {
	p := llm.Progress{Tokens: s.tokens, Finish: s.finish(), Err: s.run.Err}
	if s.prefilling {
		p.Prefilled = s.run.Computed
		p.AtSharedPrefix = p.Prefilled > 0 && s.run.Positions() == s.shared
	}
	if s.run.Prefilling() && s.active() {
		p.PrefillLeft = s.run.Pending()
	}
	return p
}
