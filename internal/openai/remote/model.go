// Package remote is an llm.Model that asks an OpenAI-compatible server, such as vLLM, SGLang, llama.cpp or Ollama.
package remote

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"nightmail/internal/llm"
)

// stepTime is how long Step lets tokens gather. It bounds how often a fast stream is journaled.
const stepTime = 100 * time.Millisecond

// Options are the settings of New. URL and Model are required.
type Options struct {
	// URL is the API's base, such as http://127.0.0.1:8000/v1.
	URL   string
	Model string
	// APIKey is asked when the key is first needed, and again after the server has refused it.
	APIKey func(context.Context) (string, error)
	// Concurrency is how many requests may be in flight. It defaults to one.
	Concurrency int
	Logger      *slog.Logger
	// Transport defaults to one like http.DefaultTransport.
	Transport http.RoundTripper
}

// Model streams each sequence in a goroutine of its own; Step collects what has arrived.
type Model struct {
	options Options
	base    *url.URL
	client  *http.Client
	// ended wakes Step when a sequence ends.
	ended chan struct{}

	keyLock sync.Mutex
	key     string

	pauseLock sync.Mutex
	// pausedUntil holds back every request, since Retry-After speaks for the whole server.
	pausedUntil time.Time
}

// New does not contact the server.
func New(options Options) (*Model, error) {
	base, err := url.Parse(options.URL)
	if err != nil || base.Host == "" {
		return nil, errors.New(`remote.url is not a web address: write it like "http://127.0.0.1:8000/v1"`)
	}
	// People also paste the server's bare address, or the whole endpoint.
	base.Path = cmp.Or(strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/chat/completions"), "/v1")
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Transport == nil {
		options.Transport = http.DefaultTransport.(*http.Transport).Clone()
	}
	client := &http.Client{
		Transport: options.Transport,
		// Mail goes to the server in the config and nowhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Model{options: options, base: base, client: client, ended: make(chan struct{}, 1)}, nil
}

// Info gives the configured name. Output.Model has the one that the server reports.
func (m *Model) Info() llm.Info {
	return llm.Info{
		Name:         m.options.Model,
		Fingerprint:  "remote " + m.options.Model,
		MaxSequences: max(m.options.Concurrency, 1),
	}
}

// CountTokens estimates, since the server's tokenizer is not at hand.
func (m *Model) CountTokens(req llm.Request) (int, error) {
	const perMessage, perImage = 8, 1000
	count := estimate(string(req.Tools))
	for _, message := range req.Messages {
		count += perMessage + estimate(message.Reasoning)
		for _, part := range message.Parts {
			if part.Image == nil {
				count += estimate(part.Text)
				continue
			}
			if _, err := imageType(part.Image); err != nil {
				return 0, err
			}
			count += perImage
		}
		for _, call := range message.ToolCalls {
			count += perMessage + estimate(call.Arguments)
		}
	}
	return count, nil
}

// estimate allows a token for four ASCII characters, two of another alphabet, or one Chinese character.
func estimate(text string) int {
	quarters := 0
	for _, r := range text {
		quarters += min(1<<(utf8.RuneLen(r)-1), 4)
	}
	return (quarters + 3) / 4
}

// Start sends the request in the background. An answer cannot be resumed, so it always starts afresh.
func (m *Model) Start(_ context.Context, req llm.Request, _ llm.Resume) (llm.Sequence, error) {
	body, err := newRequest(m.options.Model, req)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &sequence{cancel: cancel, stopped: make(chan struct{}), model: m.options.Model}
	s.usage.PromptTokens, _ = m.CountTokens(req)
	go func() {
		defer close(s.stopped)
		s.end(m.complete(ctx, body, s))
		select {
		case m.ended <- struct{}{}:
		default:
		}
	}()
	return s, nil
}

// Step waits a moment and returns what has streamed in, which may be nothing.
func (m *Model) Step(ctx context.Context, sequences []llm.Sequence) ([]llm.Progress, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-m.ended:
	case <-time.After(stepTime):
	}
	progress := make([]llm.Progress, len(sequences))
	for i, s := range sequences {
		progress[i] = s.(*sequence).take()
	}
	return progress, nil
}

// Rest closes idle connections.
func (m *Model) Rest() { m.client.CloseIdleConnections() }

// Close does the same; open sequences must be closed first.
func (m *Model) Close() error {
	m.Rest()
	return nil
}
