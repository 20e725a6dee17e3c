// Package endpoint serves OpenAI's chat API. Each request is a job in the same queue as the mail.
package endpoint

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
	"nightmail/jobs"
)

const (
	maxBodyBytes = 32 << 20
	// maxOpenRequests bounds the memory that waiting requests hold.
	maxOpenRequests = 64
	// transferTimeout bounds reading a request and each write, but not the wait between them.
	transferTimeout = 2 * time.Minute
)

// Queue runs a request as a job. A *jobs.Worker is one.
type Queue interface {
	Generate(ctx context.Context, spec jobs.Spec, request llm.Request, watch func([]llm.Token)) (llm.Output, error)
}

// Model is what a client may ask for by name.
type Model struct {
	Name    string
	Backend jobs.Backend
}

// Options are the settings of Register.
type Options struct {
	Queue Queue
	// Models must not be empty. The first also answers to every name that is not another's.
	Models []Model
	// Defaults gives the MaxTokens, Temperature, TopP and Effort of a request that leaves them out.
	Defaults llm.Request
}

type endpoint struct {
	Options
	started time.Time
	open    chan struct{}
}

// Register adds everything under /v1/ to mux.
func Register(mux *http.ServeMux, options Options) {
	e := &endpoint{Options: options, started: time.Now(), open: make(chan struct{}, maxOpenRequests)}
	mux.HandleFunc("GET /v1/models", e.listModels)
	mux.HandleFunc("GET /v1/models/{name...}", e.getModel)
	mux.HandleFunc("POST /v1/chat/completions", e.complete)
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, newError(http.StatusNotFound, "unknown_url", "nightmail serves GET /v1/models and POST /v1/chat/completions"))
	})
}

func (e *endpoint) describe(m Model) map[string]any {
	return map[string]any{"id": m.Name, "object": "model", "created": e.started.Unix(), "owned_by": "nightmail"}
}

func (e *endpoint) find(name string) int {
	return slices.IndexFunc(e.Models, func(m Model) bool { return m.Name == name })
}

func (e *endpoint) listModels(w http.ResponseWriter, _ *http.Request) {
	var list []any
	for _, m := range e.Models {
		list = append(list, e.describe(m))
	}
	writeJSON(w, http.StatusOK, map[string]any{"object": "list", "data": list})
}

func (e *endpoint) getModel(w http.ResponseWriter, r *http.Request) {
	if i := e.find(r.PathValue("name")); i >= 0 {
		writeJSON(w, http.StatusOK, e.describe(e.Models[i]))
		return
	}
	writeError(w, newError(http.StatusNotFound, "model_not_found", "there is no such model; /v1/models lists them"))
}

func (e *endpoint) complete(w http.ResponseWriter, r *http.Request) {
	select {
	case e.open <- struct{}{}:
		defer func() { <-e.open }()
	default:
		w.Header().Set("Retry-After", "60")
		writeError(w, newError(http.StatusTooManyRequests, "rate_limit_exceeded", "%d requests are waiting already", maxOpenRequests))
		return
	}
	body, err := readRequest(w, r)
	if err != nil {
		writeError(w, err)
		return
	}
	request, err := translate(body, e.Defaults)
	if err != nil {
		writeError(w, err)
		return
	}
	model := e.Models[max(e.find(body.Model), 0)]
	head := openai.Completion{ID: "chatcmpl-" + rand.Text(), Created: time.Now().Unix(), Model: model.Name}
	generate := func(ctx context.Context, watch func([]llm.Token)) (llm.Output, error) {
		out, err := e.Queue.Generate(ctx, jobs.Spec{From: "http", Subject: head.ID, Backend: model.Backend}, request, watch)
		if err != nil && ctx.Err() != nil {
			err = errStopping // If the client is still there to read it.
		}
		return out, err
	}
	if body.Stream {
		stream(r.Context(), w, head, body.StreamOptions, generate)
	} else if out, err := generate(r.Context(), nil); err != nil {
		writeError(w, err)
	} else {
		writeJSON(w, http.StatusOK, wholeAnswer(head, out))
	}
}

func readRequest(w http.ResponseWriter, r *http.Request) (*openai.Request, error) {
	tooLarge := newError(http.StatusRequestEntityTooLarge, "request_too_large", "the request is larger than %d MiB", maxBodyBytes>>20)
	if r.ContentLength > maxBodyBytes {
		return nil, tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout))
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, invalid("", "the request did not arrive whole: %v", err)
	}
	// The server goes on reading to learn of a hang-up, and would take the deadline for one.
	_ = control.SetReadDeadline(time.Time{})
	return decode(data)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
