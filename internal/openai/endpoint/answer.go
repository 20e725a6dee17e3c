package endpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

// keepAliveEvery is well inside the idle limits of clients and proxies; a prompt alone can take many minutes.
const keepAliveEvery = 5 * time.Second

func wholeAnswer(head openai.Completion, out llm.Output) openai.Completion {
	message := &openai.Message{
		Role: string(llm.Assistant), Content: openai.Text(out.Content), ReasoningContent: out.Reasoning, ToolCalls: toolCalls(out),
	}
	head.Object, head.Model, head.Usage = "chat.completion", cmp.Or(out.Model, head.Model), usage(out)
	head.Choices = []openai.Choice{{Message: message, FinishReason: finishReason(out)}}
	return head
}

func toolCalls(out llm.Output) (calls []openai.ToolCall) {
	for _, call := range out.ToolCalls {
		calls = append(calls, openai.NewToolCall(cmp.Or(call.ID, "call_"+rand.Text()), call.Name, call.Arguments))
	}
	return calls
}

func finishReason(out llm.Output) *string {
	if out.Finish == llm.FinishStop && len(out.ToolCalls) > 0 {
		return new("tool_calls")
	}
	return new(string(out.Finish))
}

func usage(out llm.Output) *openai.Usage {
	return &openai.Usage{PromptTokens: out.PromptTokens, CompletionTokens: out.Tokens, TotalTokens: out.PromptTokens + out.Tokens}
}

// eventWriter writes server-sent events. It holds the status back until its first write, so that a request
// that fails at once still fails with a proper one.
type eventWriter struct {
	response http.ResponseWriter
	head     openai.Completion
	// hangUp ends the job of a client that no longer reads.
	hangUp context.CancelFunc

	lock  sync.Mutex
	begun bool
}

func stream(ctx context.Context, response http.ResponseWriter, head openai.Completion, options *openai.StreamOptions,
	generate func(context.Context, func([]llm.Token)) (llm.Output, error),
) {
	ctx, cancel := context.WithCancel(ctx)
	head.Object = "chat.completion.chunk"
	w := &eventWriter{response: response, head: head, hangUp: cancel}
	var keeper sync.WaitGroup
	keeper.Go(func() { w.keepAlive(ctx) })
	out, err := generate(ctx, w.tokens)
	cancel()
	keeper.Wait()
	switch {
	case err == nil:
		w.finish(out, options != nil && options.IncludeUsage)
	case w.begun:
		w.write(event(errorBody{explain(err)}))
	default:
		writeError(response, err)
	}
}

func (w *eventWriter) keepAlive(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(keepAliveEvery):
			// Some clients choke on an event without data, and others' timeouts count only chunks.
			w.write(": keep-alive\n" + w.chunk(openai.Message{}, nil))
		}
	}
}

// tokens leaves tool calls for the end, when their JSON is known.
func (w *eventWriter) tokens(tokens []llm.Token) {
	for _, token := range tokens {
		switch {
		case token.Text == "":
		case token.Channel == llm.Thought:
			w.write(w.chunk(openai.Message{ReasoningContent: token.Text}, nil))
		case token.Channel == llm.Response:
			w.write(w.chunk(openai.Message{Content: openai.Text(token.Text)}, nil))
		}
	}
}

func (w *eventWriter) finish(out llm.Output, includeUsage bool) {
	w.head.Model = cmp.Or(out.Model, w.head.Model)
	for i, call := range toolCalls(out) {
		call.Index = &i
		w.write(w.chunk(openai.Message{ToolCalls: []openai.ToolCall{call}}, nil))
	}
	w.write(w.chunk(openai.Message{}, finishReason(out)))
	if includeUsage {
		last := w.head
		last.Choices, last.Usage = []openai.Choice{}, usage(out)
		w.write(event(last))
	}
	w.write("data: " + openai.EndOfStream + "\n\n")
}

func (w *eventWriter) chunk(delta openai.Message, finishReason *string) string {
	chunk := w.head
	chunk.Choices = []openai.Choice{{Delta: &delta, FinishReason: finishReason}}
	return event(chunk)
}

func event(body any) string {
	data, _ := json.Marshal(body)
	return "data: " + string(data) + "\n\n"
}

func (w *eventWriter) write(text string) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if !w.begun {
		w.begun = true
		w.response.Header().Set("Content-Type", "text/event-stream")
		w.response.Header().Set("X-Accel-Buffering", "no") // for nginx
		text = w.chunk(openai.Message{Role: string(llm.Assistant), Content: openai.Text("")}, nil) + text
	}
	control := http.NewResponseController(w.response)
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout))
	if _, err := io.WriteString(w.response, text); err != nil || control.Flush() != nil {
		w.hangUp()
	}
}
