package remote

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"nightmail/internal/llm"
)

// reply is a mock server's scripted response. Its body ends with err, or else hangs if told to.
type reply struct {
	status     int
	retryAfter string
	body       string
	err        error
	hang       bool
}

// mock is a server in memory, so that tests can run on a simulated clock. Its last reply repeats.
type mock struct {
	replies []reply

	lock     sync.Mutex
	requests []received
}

type received struct {
	*http.Request
	at   time.Time
	body string
}

func (m *mock) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	m.lock.Lock()
	next := m.replies[min(len(m.requests), len(m.replies)-1)]
	m.requests = append(m.requests, received{r, time.Now(), string(body)})
	m.lock.Unlock()
	if next.status == 0 {
		return nil, next.err
	}
	reader, writer := io.Pipe()
	go func() {
		if _, _ = io.WriteString(writer, next.body); next.hang {
			<-r.Context().Done()
			next.err = r.Context().Err()
		}
		writer.CloseWithError(next.err)
	}()
	header := http.Header{"Retry-After": {next.retryAfter}, "Location": {"http://elsewhere.test/"}}
	return &http.Response{StatusCode: next.status, Header: header, Body: reader}, nil
}

func serve(t *testing.T, replies ...reply) (*Model, *mock) {
	t.Helper()
	server := &mock{replies: replies}
	model, err := New(Options{
		URL: "http://server.test/v1", Model: "asked-for", Transport: server,
		APIKey: func(context.Context) (string, error) { return "sk-secret", nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	return model, server
}

// streamOf makes a reply of events.
func streamOf(events ...string) reply {
	return reply{status: http.StatusOK, body: "data: " + strings.Join(events, "\n\ndata: ") + "\n\n"}
}

func delta(field, text string) string {
	quoted, _ := json.Marshal(text)
	return `{"model":"answered","choices":[{"delta":{"` + field + `":` + string(quoted) + `},"finish_reason":null}]}`
}

func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

func fine() reply { return streamOf(delta("content", "Paris."), finish("stop"), "[DONE]") }

func question() llm.Request {
	return llm.Request{Messages: []llm.Message{llm.TextMessage(llm.User, "The capital of France?")}, MaxTokens: 100}
}

// ask runs a request to its end, and also returns the text that was streamed on each channel.
func ask(t *testing.T, model *Model, req llm.Request) (out llm.Output, streamed [llm.Calls + 1]string, err error) {
	t.Helper()
	s, err := model.Start(t.Context(), req, llm.Resume{})
	if err != nil {
		return out, streamed, err
	}
	defer s.Close()
	for {
		progress, err := model.Step(t.Context(), []llm.Sequence{s})
		if err != nil {
			t.Fatal(err)
		}
		for _, token := range progress[0].Tokens {
			if streamed[token.Channel] += token.Text; token.ID != llm.NoID {
				t.Errorf("a token has the id %d", token.ID)
			}
		}
		if progress[0].Err != nil || progress[0].Finish != "" {
			return s.Output(), streamed, progress[0].Err
		}
	}
}
