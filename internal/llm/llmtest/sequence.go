package llmtest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"nightmail/internal/llm"
)

type sequence struct {
	model             *Model
	request           llm.Request
	thought, response string
	prompt, output    []int32
	shared            int
	// computed is how many positions the state covers.
	computed int

	reasoning, content []byte
	// pending is the start of a character.
	pending                     []byte
	responding, closing, closed bool
	finish                      llm.Finish
}

func (s *sequence) thinking() bool { return !s.responding && !s.request.NoThinking }

func (s *sequence) step() (progress llm.Progress) {
	if s.model.SequenceErr != nil {
		if progress.Err = s.model.SequenceErr(s.request, len(s.output)); progress.Err != nil {
			return progress
		}
	}
	known := len(s.prompt) + len(s.output)
	reach := known
	if s.model.PrefillChunk > 0 {
		reach = min(reach, s.computed+s.model.PrefillChunk)
	}
	if s.computed < s.shared && s.shared <= reach && !s.model.Remote {
		reach, progress.AtSharedPrefix = s.shared, true
	}
	if len(s.output) == 0 || s.computed < known-1 {
		progress.Prefilled = reach - s.computed
	}
	s.computed, progress.PrefillLeft = reach, known-reach
	if reach == known {
		progress.Tokens = []llm.Token{s.accept(s.next())}
		progress.Finish = s.finish
	}
	return progress
}

func (s *sequence) next() int32 {
	spent := s.request.ThinkingTokens > 0 && len(s.output) >= s.request.ThinkingTokens
	switch {
	case s.thinking() && (s.closing || spent || len(s.reasoning) >= len(s.thought)):
		return idEndThought
	case s.thinking():
		return int32(s.thought[len(s.reasoning)])
	case len(s.content) < len(s.response):
		return int32(s.response[len(s.content)])
	}
	return idStop
}

func (s *sequence) accept(id int32) llm.Token {
	token := llm.Token{ID: id, Channel: llm.Response}
	if s.model.Remote {
		token.ID = llm.NoID
	}
	text := &s.content
	if s.thinking() {
		token.Channel, text = llm.Thought, &s.reasoning
	}
	switch id {
	case idEndThought:
		s.responding, s.pending = true, nil
	case idStop:
		s.finish = llm.FinishStop
	default:
		*text = append(*text, byte(id))
		if s.pending = append(s.pending, byte(id)); utf8.Valid(s.pending) {
			token.Text, s.pending = string(s.pending), nil
		}
	}
	if s.output = append(s.output, id); s.finish == "" && len(s.output) == s.request.MaxTokens {
		s.finish = llm.FinishLength
	}
	return token
}

func (s *sequence) Output() llm.Output {
	output := llm.Output{Model: s.model.Info().Name, Reasoning: string(s.reasoning), Content: string(s.content),
		Thinking: s.thinking(), PromptTokens: len(s.prompt), Tokens: len(s.output), Finish: s.finish}
	if s.finish == llm.FinishStop && s.model.Calls != nil {
		output.ToolCalls = s.model.Calls(s.request)
	}
	return output
}

func (s *sequence) CloseThinking() { s.closing = !s.model.Remote }

func (s *sequence) key(positions int) string {
	input := slices.Concat(s.prompt, s.output)[:positions]
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, s.model.Info().Fingerprint, input)))
}

func (s *sequence) State() llm.StateID {
	key := s.key(s.computed)
	return llm.StateID{Key: key, Positions: s.computed, Bytes: int64(len(key))}
}

// Save writes the state's key, which is all that there is to check on the way back.
func (s *sequence) Save(w io.Writer) error {
	s.model.count(func(stats *Stats) { stats.Saves++ })
	_, err := io.WriteString(w, s.key(s.computed))
	return err
}

func (s *sequence) restore(offers []llm.Snapshot) {
	offers = slices.SortedFunc(slices.Values(offers), func(a, b llm.Snapshot) int { return b.Positions - a.Positions })
	for _, offer := range offers {
		if offer.Positions >= len(s.prompt)+len(s.output) || offer.Key != s.key(offer.Positions) {
			continue
		}
		err := check(offer)
		if err == nil {
			s.computed = offer.Positions
			return
		}
		if offer.Damaged != nil {
			offer.Damaged(err)
		}
	}
}

func check(offer llm.Snapshot) error {
	file, err := offer.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	saved, err := io.ReadAll(file)
	if err == nil && string(saved) != offer.Key {
		return errors.New("wrong checksum")
	}
	return err
}

func (s *sequence) Close() {
	if !s.closed {
		s.closed = true
		s.model.count(func(stats *Stats) { stats.Open-- })
	}
}
