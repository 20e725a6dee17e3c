package endpoint

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	client "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/jobs"
)

// service is the endpoint before a real queue, with OpenAI's own client.
type service struct {
	store *jobs.Store
	chat  *client.ChatCompletionService
	list  client.ModelService
}

func start(t *testing.T, local *llmtest.Model) service {
	t.Helper()
	store, err := jobs.Open(t.Context(), t.TempDir(), jobs.Options{Exclusive: true})
	if err != nil {
		t.Fatal(err)
	}
	worker := jobs.NewWorker(store, jobs.WorkerOptions{Local: local, Remote: &llmtest.Model{Name: "far", Remote: true}})
	stopped := make(chan error)
	go func() { stopped <- worker.Run(t.Context()) }()
	mux := http.NewServeMux()
	Register(mux, Options{
		Queue:    worker,
		Models:   []Model{{"fake", jobs.Local}, {"org/far", jobs.Remote}},
		Defaults: llm.Request{MaxTokens: 500, Temperature: 1},
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.Close()
		if err := errors.Join(<-stopped, store.Close()); err != nil {
			t.Error(err)
		}
	})
	options := []option.RequestOption{option.WithBaseURL(server.URL + "/v1"), option.WithMaxRetries(0)}
	return service{store, new(client.NewChatCompletionService(options...)), client.NewModelService(options...)}
}

func (s service) awaitJob(t *testing.T, state jobs.State) {
	t.Helper()
	var job jobs.Job
	for deadline := time.Now().Add(time.Minute); job.State != state; time.Sleep(5 * time.Millisecond) {
		_ = s.store.View(t.Context(), func(tx *jobs.Tx) (err error) { job, err = tx.Job(1); return err })
		if time.Now().After(deadline) {
			t.Fatalf("the job is %+v, not %s", job, state)
		}
	}
}

func hello(model string) client.ChatCompletionNewParams {
	return client.ChatCompletionNewParams{Model: model, Messages: []client.ChatCompletionMessageParamUnion{client.UserMessage("Hello")}}
}

func thinker() *llmtest.Model {
	return &llmtest.Model{Script: func(llm.Request) (string, string) { return "Hm.", "Hi!" }}
}

func stuck() *llmtest.Model {
	return &llmtest.Model{BeforeStep: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
}

// bothWays returns the whole answer, and the streamed one put together, each with its thought.
func (s service) bothWays(t *testing.T, params client.ChatCompletionNewParams, check func(answer client.ChatCompletion, thought string)) {
	t.Helper()
	whole, err := s.chat.New(t.Context(), params)
	if err != nil {
		t.Fatal(err)
	}
	check(*whole, strings.Trim(whole.Choices[0].Message.JSON.ExtraFields["reasoning_content"].Raw(), `"`))

	params.StreamOptions.IncludeUsage = client.Bool(true)
	stream := s.chat.NewStreaming(t.Context(), params)
	var sum client.ChatCompletionAccumulator
	thought := ""
	for stream.Next() {
		if !sum.AddChunk(stream.Current()) {
			t.Fatalf("the client refuses %s", stream.Current().RawJSON())
		}
		for _, choice := range stream.Current().Choices {
			thought += strings.Trim(choice.Delta.JSON.ExtraFields["reasoning_content"].Raw(), `"`)
		}
	}
	if stream.Err() != nil {
		t.Fatal(stream.Err())
	}
	check(sum.ChatCompletion, thought)
}

func TestAnswers(t *testing.T) {
	s := start(t, thinker())
	s.bothWays(t, hello("fake"), func(answer client.ChatCompletion, thought string) {
		choice, usage := answer.Choices[0], answer.Usage
		if choice.Message.Role != "assistant" || choice.Message.Content != "Hi!" || thought != "Hm." || choice.FinishReason != "stop" ||
			usage.PromptTokens == 0 || usage.CompletionTokens < 6 || usage.TotalTokens != usage.PromptTokens+usage.CompletionTokens {
			t.Errorf("%q, %+v", thought, answer)
		}
	})
	s.awaitJob(t, jobs.Done)

	short := hello("fake")
	short.MaxCompletionTokens = client.Int(2)
	s.bothWays(t, short, func(answer client.ChatCompletion, thought string) {
		if thought != "Hm" || answer.Choices[0].FinishReason != "length" {
			t.Errorf("%q, %+v", thought, answer)
		}
	})
}

func TestModels(t *testing.T) {
	s := start(t, thinker())
	if list, err := s.list.List(t.Context()); err != nil || len(list.Data) != 2 || list.Data[0].ID != "fake" {
		t.Errorf("%+v, %v", list, err)
	}
	if model, err := s.list.Get(t.Context(), "org/far"); err != nil || model.ID != "org/far" {
		t.Errorf("%+v, %v", model, err)
	}
	for asked, answered := range map[string]string{"org/far": "far", "fake": "fake", "unknown": "fake"} {
		if answer, err := s.chat.New(t.Context(), hello(asked)); err != nil || answer.Model != answered {
			t.Errorf("%s: %+v, %v", asked, answer, err)
		}
	}
}

func TestToolCallsAndImagesGoRoundTrip(t *testing.T) {
	model := thinker()
	model.Calls = func(llm.Request) []llm.ToolCall {
		return []llm.ToolCall{{Name: "weather", Arguments: `{"city": "Oslo"}`}, {Name: "time", Arguments: `{}`}}
	}
	s := start(t, model)
	params := hello("fake")
	for _, name := range []string{"time", "weather"} {
		params.Tools = append(params.Tools, client.ChatCompletionFunctionTool(client.FunctionDefinitionParam{Name: name}))
	}
	var turn client.ChatCompletionMessage
	s.bothWays(t, params, func(answer client.ChatCompletion, _ string) {
		turn = answer.Choices[0].Message
		if calls := turn.ToolCalls; answer.Choices[0].FinishReason != "tool_calls" || len(calls) != 2 || calls[0].ID == calls[1].ID ||
			calls[0].Function.Arguments != `{"city": "Oslo"}` || calls[1].Function.Name != "time" {
			t.Fatalf("%+v", answer)
		}
	})

	params.ToolChoice = client.ToolChoiceOptionFunctionToolChoice(client.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"})
	params.Seed, params.Temperature, params.ReasoningEffort = client.Int(7), client.Float(0), client.ReasoningEffortLow
	params.Messages = []client.ChatCompletionMessageParamUnion{
		client.DeveloperMessage("Be brief."),
		client.UserMessage([]client.ChatCompletionContentPartUnionParam{
			client.TextContentPart("Here:"),
			client.ImageContentPart(client.ChatCompletionContentPartImageImageURLParam{URL: "data:image/gif;base64,R0lGOA=="}),
		}),
		turn.ToParam(),
		client.ToolMessage("Cold", turn.ToolCalls[0].ID),
	}
	if _, err := s.chat.New(t.Context(), params, option.WithJSONSet("messages.2.reasoning_content", "Hm.")); err != nil {
		t.Fatal(err)
	}
	want := llm.Request{
		Messages: []llm.Message{
			llm.TextMessage(llm.System, "Be brief."),
			{Role: llm.User, Parts: []llm.Part{{Text: "Here:"}, {Image: []byte("GIF8")}}},
			{Role: llm.Assistant, Parts: []llm.Part{{Text: "Hi!"}}, Reasoning: "Hm.", ToolCalls: []llm.ToolCall{
				{ID: turn.ToolCalls[0].ID, Name: "weather", Arguments: `{"city": "Oslo"}`}, {ID: turn.ToolCalls[1].ID, Name: "time", Arguments: `{}`},
			}},
			{Role: llm.Tool, Parts: []llm.Part{{Text: "Cold"}}, ToolCallID: turn.ToolCalls[0].ID},
		},
		Tools: []byte(`[{"function":{"name":"weather"},"type":"function"}]`), ToolChoice: "required",
		Effort: llm.EffortLow, MaxTokens: 500, Seed: 7,
	}
	if got := model.Stats().Requests[2]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestHangingUpCancelsTheJob(t *testing.T) {
	for _, streamed := range []bool{false, true} {
		s := start(t, stuck())
		ctx, hangUp := context.WithCancel(t.Context())
		go func() { _, _ = s.chat.New(ctx, hello("fake"), option.WithJSONSet("stream", streamed)) }()
		s.awaitJob(t, jobs.Running)
		hangUp()
		s.awaitJob(t, jobs.Cancelled)
	}
}

func TestTheOwnerCancels(t *testing.T) {
	s := start(t, stuck())
	ended := make(chan error)
	go func() {
		_, err := s.chat.New(t.Context(), hello("fake"), option.WithMaxRetries(2))
		ended <- err
	}()
	s.awaitJob(t, jobs.Running)
	if err := s.store.Update(t.Context(), func(tx *jobs.Tx) error { return tx.Cancel(1) }); err != nil {
		t.Fatal(err)
	}
	if refusal, ok := errors.AsType[*client.Error](<-ended); !ok || refusal.Code != codeCancelled {
		t.Error(refusal)
	}
}

func TestFailuresReachTheClient(t *testing.T) {
	stream := start(t, &llmtest.Model{ContextTokens: 2}).chat.NewStreaming(t.Context(), hello("fake"))
	if stream.Next(); stream.Err() == nil || !strings.Contains(stream.Err().Error(), "context_length_exceeded") {
		t.Errorf("a prompt that is too long: %v", stream.Err())
	}

	model := thinker()
	model.SequenceErr = func(_ llm.Request, tokens int) error {
		if tokens < 2 {
			return nil
		}
		return errors.New("a drive is gone")
	}
	stream, chunks := start(t, model).chat.NewStreaming(t.Context(), hello("fake")), 0
	for stream.Next() {
		chunks++
	}
	if chunks == 0 || stream.Err() == nil || !strings.Contains(stream.Err().Error(), "a drive is gone") {
		t.Errorf("after %d chunks: %v", chunks, stream.Err())
	}
}
