package remote

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"nightmail/internal/llm"
)

func TestDialects(t *testing.T) {
	both := `{"choices":[{"delta":{"content":null,"reasoning":"Hm.","reasoning_content":"Hm."}}]}`
	answer := []string{delta("content", "\n\nParis."), finish("stop")}
	cutAfterTheEnd := streamOf(both, answer[0], answer[1])
	cutAfterTheEnd.err = io.ErrUnexpectedEOF
	for name, r := range map[string]reply{
		"reasoning_content":    streamOf(delta("reasoning_content", "Hm."), answer[0], answer[1], "[DONE]"),
		"reasoning":            streamOf(delta("reasoning", "Hm."), answer[0], answer[1], "[DONE]"),
		"both":                 streamOf(both, answer[0], answer[1], "[DONE]"),
		"inline":               streamOf(delta("content", "<think>Hm.</think>"), answer[0], answer[1]),
		"opened by the prompt": streamOf(delta("content", "Hm.</think>"), answer[0], answer[1]),
		"no finish reason":     streamOf(both, answer[0], "[DONE]"),
		"cut after the end":    cutAfterTheEnd,
		"BOM, CRLF, comments":  {status: 200, body: "\uFEFFdata:" + both + "\r\n\r\n: ping\r\n\r\nevent: message\r\ndata: " + answer[0] + "\r\n\r\ndata: [DONE]"},
		"not streamed":         {status: 200, body: "{\n\"model\": \"answered\",\n\n\"choices\": [{\"message\": {\"reasoning\": \"Hm.\", \"content\": \"Paris.\"}}]}"},
	} {
		model, _ := serve(t, r)
		out, _, err := ask(t, model, question())
		if err != nil || out.Reasoning != "Hm." || out.Content != "Paris." || out.Model != "answered" || out.Finish != llm.FinishStop || out.Thinking {
			t.Errorf("%s: %+v, %v", name, out, err)
		}
	}
}

func TestThinkTagsMayBeSplitAnywhere(t *testing.T) {
	for text, want := range map[string][2]string{
		"\n<think>a < b </thin</think>\n\nc <think>d</think>": {"a < b </thin", "c <think>d</think>"},
		"<think>cut off </th":                  {"cut off </th", ""},
		"<thin":                                {"", "<thin"},
		"  code":                               {"", "  code"},
		"Write <think>x</think> to think.":     {"", "Write <think>x</think> to think."},
		"End with `x</think>`.":                {"", "End with `x</think>`."},
		"The tag </think> ends it.":            {"", "The tag </think> ends it."},
		"Like this:\n```\n</think>\n```\nSee?": {"", "Like this:\n```\n</think>\n```\nSee?"},
	} {
		for size := 1; size <= len(text); size++ {
			var events []string
			for i := 0; i < len(text); i += size {
				events = append(events, delta("content", text[i:min(i+size, len(text))]))
			}
			model, _ := serve(t, streamOf(append(events, finish("stop"))...))
			out, streamed, err := ask(t, model, question())
			if got := [2]string{out.Reasoning, out.Content}; err != nil || got != want || [2]string(streamed[:2]) != want {
				t.Fatalf("%q in pieces of %d: %q, streamed %q, %v", text, size, got, streamed, err)
			}
		}
	}
}

func TestLengthStopUsageAndName(t *testing.T) {
	model, _ := serve(t, streamOf(delta("reasoning", "Hm"), finish("length"),
		`{"model":"/models/small\r\none.gguf","choices":[],"usage":{"prompt_tokens":7,"completion_tokens":100}}`, "[DONE]"))
	out, _, err := ask(t, model, question())
	want := llm.Output{Model: "small one.gguf", Reasoning: "Hm", Thinking: true, PromptTokens: 7, Tokens: 100, Finish: llm.FinishLength}
	if err != nil || !reflect.DeepEqual(out, want) {
		t.Errorf("%+v, %v", out, err)
	}
}

func TestToolCallsAreGathered(t *testing.T) {
	piece := func(text string) string { return `{"choices":[{"delta":{"tool_calls":[` + text + `]}}]}` }
	model, _ := serve(t, streamOf(
		piece(`{"index":0,"id":"a","function":{"name":"first","arguments":"{\"n\":"}}`),
		piece(`{"index":1,"id":"b","function":{"name":"second","arguments":"{}"}}`),
		piece(`{"index":0,"function":{"arguments":"1}"}}`),
		piece(`{"id":"c","function":{"name":"third","arguments":"{}"}}`),
		finish("tool_calls")))
	out, _, err := ask(t, model, question())
	want := []llm.ToolCall{{ID: "a", Name: "first", Arguments: `{"n":1}`}, {ID: "b", Name: "second", Arguments: "{}"}, {ID: "c", Name: "third", Arguments: "{}"}}
	if err != nil || !reflect.DeepEqual(out.ToolCalls, want) || out.Finish != llm.FinishStop {
		t.Errorf("%+v, %v", out, err)
	}
}

func FuzzReadAnswer(f *testing.F) {
	f.Add(streamOf(delta("content", "<think>é</think>x"), finish("stop"), "[DONE]").body)
	f.Add(`error: {"code":400,"message":"no"}` + "\n\n")
	f.Add(`{"choices":[{"message":{"content":[{"type":"text","text":"a"}],"tool_calls":[{"index":9}]}}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		s := &sequence{}
		s.end(readAnswer(strings.NewReader(body), "key", s))
		out, progress := s.Output(), s.take()
		if !utf8.ValidString(out.Reasoning) || !utf8.ValidString(out.Content) || (progress.Err == nil) == (progress.Finish == "") {
			t.Fatalf("%+v, %+v", out, progress)
		}
	})
}
