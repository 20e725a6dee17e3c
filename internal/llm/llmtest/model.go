// Package llmtest is a deterministic stand-in for a language model, for tests of whatever drives one.
//
// A token is one byte of text. An answer depends only on the request, and on where its thought was closed.
package llmtest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"nightmail/internal/llm"
)

// Model is an llm.Model. Its zero value answers "You said: " and the last message, at once.
// Set the fields before its first use.
type Model struct {
	// Name and Fingerprint default to "fake".
	Name, Fingerprint string
	// Remote makes it stream text only: no ids, no resuming, no snapshots.
	Remote bool
	// MaxSequences defaults to one.
	MaxSequences  int
	ContextTokens int

	// Script gives the thought and the response to a request.
	Script func(llm.Request) (thought, response string)
	// Calls, if set, gives the tool calls that follow the response.
	Calls func(llm.Request) []llm.ToolCall

	// TokenTime is what a pass takes for each sequence that it decodes, and PrefillTime for each position
	// that it prefills.
	TokenTime, PrefillTime time.Duration
	// PrefillChunk bounds the positions that a sequence prefills in one pass. Zero is no bound.
	PrefillChunk int

	// BeforeStart and BeforeStep can block or fail the call. SequenceErr can end one sequence before its
	// next token.
	BeforeStart func(context.Context, llm.Request) error
	BeforeStep  func(context.Context) error
	SequenceErr func(req llm.Request, tokens int) error

	mu    sync.Mutex
	stats Stats
}

// Stats is what a Model has done.
type Stats struct {
	// Requests are those started, in order.
	Requests []llm.Request
	// Prefilled and Generated count positions.
	Prefilled, Generated int
	// Open is the number of sequences not closed, and WidestPass the most that one pass advanced.
	Open, WidestPass int
	Saves, Rests     int
	// Busy is the time that the passes took.
	Busy time.Duration
}

// Stats is safe at any time.
func (m *Model) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.stats
	stats.Requests = slices.Clone(stats.Requests)
	return stats
}

// ResetStats forgets all but how many sequences are open.
func (m *Model) ResetStats() { m.count(func(stats *Stats) { *stats = Stats{Open: stats.Open} }) }

func (m *Model) count(change func(*Stats)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.stats)
}

// Info implements llm.Model.
func (m *Model) Info() llm.Info {
	info := llm.Info{Name: m.Name, Fingerprint: m.Fingerprint, Resumable: !m.Remote,
		MaxSequences: max(m.MaxSequences, 1), ContextTokens: m.ContextTokens}
	if info.Name == "" {
		info.Name = "fake"
	}
	if info.Fingerprint == "" {
		info.Fingerprint = "fake"
	}
	return info
}

// CountTokens implements llm.Model.
func (m *Model) CountTokens(req llm.Request) (int, error) {
	prompt, _ := m.encode(req)
	return len(prompt), nil
}

// The ids above the bytes.
const (
	idMessage int32 = 256 + iota
	idEndThought
	idStop
)

// encode gives the prompt and the length of its shared prefix.
func (m *Model) encode(req llm.Request) (prompt []int32, shared int) {
	for i, message := range req.Messages {
		prompt = appendText(append(prompt, idMessage), string(message.Role)+message.Name)
		if own := message.Generated; own != nil && own.Fingerprint == m.Info().Fingerprint {
			prompt = append(prompt, own.IDs...)
		} else {
			prompt = append(appendText(prompt, message.Reasoning+Text(message)), idStop)
		}
		if i+1 == req.SharedMessages {
			shared = len(prompt)
		}
	}
	return appendText(append(prompt, idMessage), string(llm.Assistant)), shared
}

func appendText(ids []int32, text string) []int32 {
	for _, b := range []byte(text) {
		ids = append(ids, int32(b))
	}
	return ids
}

// Text joins a message's text, with "[image]" for each image.
func Text(message llm.Message) string {
	var text strings.Builder
	for _, part := range message.Parts {
		if text.WriteString(part.Text); part.Image != nil {
			text.WriteString("[image]")
		}
	}
	return text.String()
}

func (m *Model) script(req llm.Request) (thought, response string) {
	if m.Script != nil {
		return m.Script(req)
	}
	last := Text(req.Messages[len(req.Messages)-1])
	digest := sha256.Sum256(fmt.Append(nil, req.Seed, last))
	return fmt.Sprintf("Hmm, %x.", digest[:3]), "You said: " + last
}

// Start implements llm.Model.
func (m *Model) Start(ctx context.Context, req llm.Request, resume llm.Resume) (llm.Sequence, error) {
	if m.BeforeStart != nil {
		if err := m.BeforeStart(ctx, req); err != nil {
			return nil, err
		}
	}
	s := &sequence{model: m, request: req}
	s.prompt, s.shared = m.encode(req)
	switch {
	case len(req.Messages) == 0 || m.Remote && len(resume.Tokens) > 0:
		return nil, llm.ErrInvalidRequest
	case m.ContextTokens > 0 && len(s.prompt) >= m.ContextTokens:
		return nil, llm.ErrContextOverflow
	case m.Stats().Open >= m.Info().MaxSequences:
		return nil, errors.New("too many open sequences")
	}
	s.thought, s.response = m.script(req)
	for _, id := range resume.Tokens {
		s.accept(id)
	}
	s.restore(resume.Snapshots)
	m.count(func(stats *Stats) { stats.Open++; stats.Requests = append(stats.Requests, req) })
	return s, nil
}

// Step implements llm.Model.
func (m *Model) Step(ctx context.Context, sequences []llm.Sequence) ([]llm.Progress, error) {
	if m.BeforeStep != nil {
		if err := m.BeforeStep(ctx); err != nil {
			return nil, err
		}
	}
	progress := make([]llm.Progress, len(sequences))
	var took time.Duration
	for i, each := range sequences {
		s := each.(*sequence)
		if s.closed || s.finish != "" {
			return nil, errors.New("stepped a closed or finished sequence")
		}
		progress[i] = s.step()
		if took += time.Duration(progress[i].Prefilled) * m.PrefillTime; len(progress[i].Tokens) > 0 {
			took += m.TokenTime
		}
	}
	if took > 0 {
		select {
		case <-time.After(took):
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.count(func(stats *Stats) {
		stats.WidestPass = max(stats.WidestPass, len(sequences))
		stats.Busy += took
		for _, p := range progress {
			stats.Prefilled += p.Prefilled
			stats.Generated += len(p.Tokens)
		}
	})
	return progress, nil
}

// Rest implements llm.Model.
func (m *Model) Rest() { m.count(func(stats *Stats) { stats.Rests++ }) }

// Close implements llm.Model.
func (m *Model) Close() error { return nil }
