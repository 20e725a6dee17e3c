package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

const (
	// maxAttempts ride out a hiccup. A longer fault goes to the queue, which keeps the job and tries again later.
	maxAttempts  = 4
	firstBackOff = 500 * time.Millisecond

	// maxSilence leaves a server on a CPU time to read a long prompt.
	maxSilence = 30 * time.Minute
	// checkTime is shorter, since a person waits for it.
	checkTime = 30 * time.Second

	maxErrorBytes = 64 << 10
)

var (
	errSilent    = fmt.Errorf("the remote server has been silent for %v", maxSilence)
	errSlowCheck = fmt.Errorf("the remote server has not answered in %v; check remote.url", checkTime)
)

// passingError is a failure of the connection, which a second attempt may not meet.
type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }
func (passingError) passing() bool   { return true }

// complete runs a request to its end. Once output has arrived it does not try again, since that would splice two answers.
func (m *Model) complete(ctx context.Context, body *openai.Request, s *sequence) error {
	for failures := 0; ; {
		err := m.attempt(ctx, body, s)
		if err == nil || ctx.Err() != nil || s.begun() {
			return err
		}
		if refusal, ok := errors.AsType[*serverError](err); ok && refusal.badRequest() && concede(body, refusal) {
			continue
		}
		var fault interface{ passing() bool }
		if failures++; failures == maxAttempts || !errors.As(err, &fault) || !fault.passing() {
			return err
		}
		if err := sleep(ctx, firstBackOff<<(failures-1)); err != nil {
			return err
		}
	}
}

func (m *Model) attempt(ctx context.Context, body *openai.Request, s *sequence) error {
	data, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("%w: %w", llm.ErrInvalidRequest, err)
	}
	for pause := m.pauseLeft(); pause > 0; pause = m.pauseLeft() {
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	return m.exchange(ctx, http.MethodPost, "chat/completions", data, func(body io.Reader, key string) error {
		return readAnswer(body, key, s)
	})
}

// Check makes sure that the server can be reached and takes the key. It also returns the models that the server lists,
// if the configured one is not among them; some servers answer to any name. One without a list is asked for a token.
func (m *Model) Check(ctx context.Context) (others []string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, checkTime, errSlowCheck)
	defer cancel()
	err = m.exchange(ctx, http.MethodGet, "models", nil, func(body io.Reader, _ string) error {
		var list struct{ Data []struct{ ID string } }
		if err := json.NewDecoder(body).Decode(&list); err != nil {
			return errNotAnAPI
		}
		for _, model := range list.Data {
			others = append(others, model.ID)
		}
		return nil
	})
	if refusal, ok := errors.AsType[*serverError](err); ok && refusal.noSuchRoute() {
		return nil, m.greet(ctx)
	}
	if slices.Contains(others, m.options.Model) {
		return nil, err
	}
	return others, err
}

// greet makes the smallest request, and does not wait for its answer.
func (m *Model) greet(ctx context.Context) error {
	hello := openai.Message{Role: "user", Content: openai.Content{{Type: openai.PartText, Text: "Hello"}}}
	data, err := json.Marshal(&openai.Request{Model: m.options.Model, Messages: []openai.Message{hello}, Stream: true, MaxTokens: new(1)})
	if err != nil {
		return err
	}
	return m.exchange(ctx, http.MethodPost, "chat/completions", data, func(io.Reader, string) error { return nil })
}

// exchange sends one request, and hands the body of a successful response to read.
func (m *Model) exchange(ctx context.Context, method, path string, data []byte, read func(body io.Reader, key string) error) error {
	key, err := m.apiKey(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(maxSilence, func() { cancel(errSilent) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, method, m.base.JoinPath(path).String(), bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "nightmail")
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := m.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The whole URL might hold a secret.
		err = passingError{fmt.Errorf("the remote server at %s cannot be reached (is it running, and is remote.url right?): %w", m.base.Host, failed.Err)}
	} else if err == nil {
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return m.refused(response, key)
		}
		err = read(watchedReader{response.Body, watchdog}, key)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (m *Model) refused(response *http.Response, key string) error {
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		m.keyLock.Lock()
		m.key = ""
		m.keyLock.Unlock()
	}
	if pause := retryAfter(response.Header, time.Now()); m.extendPause(pause) && pause >= time.Minute {
		m.options.Logger.Warn("the remote server asks for a pause", "status", response.StatusCode, "pause", pause)
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	return parseError(response.StatusCode, body, key)
}

func (m *Model) extendPause(pause time.Duration) (extended bool) {
	m.pauseLock.Lock()
	defer m.pauseLock.Unlock()
	until := time.Now().Add(pause)
	if extended = until.After(m.pausedUntil); extended {
		m.pausedUntil = until
	}
	return extended
}

func (m *Model) pauseLeft() time.Duration {
	m.pauseLock.Lock()
	defer m.pauseLock.Unlock()
	return time.Until(m.pausedUntil)
}

// LoadKey fetches the API key now, so that a mistake shows at the start rather than at the first question.
func (m *Model) LoadKey(ctx context.Context) error {
	_, err := m.apiKey(ctx)
	return err
}

// apiKey keeps the key, since a command that prints it may ask the owner to unlock a password manager.
func (m *Model) apiKey(ctx context.Context) (string, error) {
	m.keyLock.Lock()
	defer m.keyLock.Unlock()
	if m.key != "" || m.options.APIKey == nil {
		return m.key, nil
	}
	key, err := m.options.APIKey(ctx)
	m.key = strings.TrimSpace(key)
	return m.key, err
}

// watchedReader holds a watchdog off for as long as bytes arrive.
type watchedReader struct {
	reader   io.Reader
	watchdog *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(maxSilence)
	return r.reader.Read(p)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
