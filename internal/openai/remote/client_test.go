package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/internal/llm"
)

func refusal(status int, message string) reply {
	return reply{status: status, body: fmt.Sprintf(`{"error":{"message":%q}}`, message)}
}

func TestRequest(t *testing.T) {
	model, server := serve(t, fine())
	earlier := llm.TextMessage(llm.Assistant, "Yes.")
	earlier.Reasoning = "Hm."
	_, _, err := ask(t, model, llm.Request{
		Messages: []llm.Message{
			llm.TextMessage(llm.System, "Be brief."), llm.TextMessage(llm.System, "It is Friday."),
			llm.TextMessage(llm.User, "One."), llm.TextMessage(llm.User, "Two."), earlier,
			{Role: llm.User, Parts: []llm.Part{{Text: "See:"}, {Image: []byte("GIF89a")}}},
		},
		Effort: llm.EffortLow, MaxTokens: 9, Seed: 1<<63 + 5,
	})
	want := `{"model":"asked-for","messages":[{"role":"system","content":"Be brief.\n\nIt is Friday."},` +
		`{"role":"user","content":"One.\n\nTwo."},{"role":"assistant","content":"Yes.","reasoning_content":"Hm.","reasoning":"Hm."},` +
		`{"role":"user","content":[{"type":"text","text":"See:"},{"type":"image_url","image_url":{"url":"data:image/gif;base64,R0lGODlh"}}]}],` +
		`"stream":true,"stream_options":{"include_usage":true},"max_tokens":9,"temperature":0,"seed":5,"reasoning_effort":"low"}`
	if got := server.requests[0]; err != nil || got.body != want || got.Header.Get("Authorization") != "Bearer sk-secret" {
		t.Errorf("%v, %v\n got %s\nwant %s", err, got.Header, got.body, want)
	}
}

func TestCountTokens(t *testing.T) {
	model, _ := serve(t)
	count := func(part llm.Part) (int, error) {
		return model.CountTokens(llm.Request{Messages: []llm.Message{{Role: llm.User, Parts: []llm.Part{part}}}})
	}
	for text, want := range map[string]int{"four": 1000, "да": 1000, "天空": 2000} {
		if got, err := count(llm.Part{Text: strings.Repeat(text, 1000)}); err != nil || got < want || got > want+10 {
			t.Errorf("%s: %d, %v", text, got, err)
		}
	}
	if _, err := count(llm.Part{Image: []byte("no image")}); !errors.Is(err, llm.ErrInvalidRequest) {
		t.Errorf("a broken image: %v", err)
	}
}

func TestURLsAsPeopleWriteThem(t *testing.T) {
	for _, path := range []string{"", "/", "/v1", "/v1/", "/v1/chat/completions"} {
		server := &mock{replies: []reply{fine()}}
		model, _ := New(Options{URL: "http://server.test" + path, Transport: server})
		if _, _, err := ask(t, model, question()); err != nil || server.requests[0].URL.Path != "/v1/chat/completions" {
			t.Errorf("%q: %v, %v", path, server.requests[0].URL, err)
		}
	}
}

func TestRetriesHonourRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		model, server := serve(t,
			reply{status: 429, retryAfter: "120"},
			reply{status: 503, retryAfter: start.Add(5 * time.Minute).UTC().Format("Mon, 02 Jan 2006 15:04:05 GMT")},
			reply{err: syscall.ECONNREFUSED},
			reply{status: 503, retryAfter: "60"},
			fine())
		if _, _, err := ask(t, model, question()); err == nil {
			t.Error("four failures did not end the request")
		}
		// The last pause holds for the next request too.
		if out, _, err := ask(t, model, question()); err != nil || out.Content != "Paris." {
			t.Errorf("%+v, %v", out, err)
		}
		var times []time.Duration
		for _, request := range server.requests {
			times = append(times, request.at.Sub(start))
		}
		if got, want := fmt.Sprint(times), "[0s 2m0s 5m0s 5m2s 6m2s]"; got != want {
			t.Errorf("requests at %s, want %s", got, want)
		}
	})
}

func TestFaults(t *testing.T) {
	begun := delta("content", "Par")
	cut, silent := streamOf(begun), streamOf(begun)
	cut.err, silent.hang = io.ErrUnexpectedEOF, true
	for name, c := range map[string]struct {
		reply    reply
		lasting  error
		says     string
		requests int
	}{
		"down":             {reply{err: syscall.ECONNREFUSED}, nil, "remote.url", 4},
		"a web page":       {reply{status: 200, body: "<html>Hello</html>"}, nil, "remote.url", 4},
		"a redirect":       {reply{status: 307}, nil, "final address", 1},
		"a wrong key":      {refusal(401, "sk-secret is wrong"), nil, "api_key", 1},
		"a wrong model":    {reply{status: 404, body: `{"error":"model not found"}`}, nil, `"model not found"; check remote.model`, 1},
		"cut":              {cut, nil, "broke off", 1},
		"closed early":     {streamOf(begun), nil, "broke off", 1},
		"cut in an event":  {streamOf(begun, begun[:20]), nil, "broke off", 1},
		"silent":           {silent, nil, "silent", 1},
		"aborted":          {streamOf(begun, finish("abort"), "[DONE]"), nil, "abort", 1},
		"error in stream":  {streamOf(begun, `{"error":{"message":"engine died"}}`, "[DONE]"), nil, "engine died", 1},
		"filtered":         {streamOf(begun, finish("content_filter")), llm.ErrInvalidRequest, "filter", 1},
		"refused":          {reply{status: 422, body: `{"detail":[{"msg":"bad role","input":"my sk-secret plan"}]}`}, llm.ErrInvalidRequest, "bad role", 1},
		"blind":            {refusal(500, "image input is not supported"), llm.ErrInvalidRequest, "takes no images", 1},
		"too long: vLLM":   {refusal(400, "This model's maximum context length is 8 tokens."), llm.ErrContextOverflow, "8 tokens", 2},
		"too long: SGLang": {streamOf(`{"object":"error","message":"The input (9 tokens) is longer than the model's context length","code":400}`), llm.ErrContextOverflow, "9 tokens", 2},
		"too long: a code": {reply{status: 400, body: `{"error":{"message":"No.","code":"context_length_exceeded"}}`}, llm.ErrContextOverflow, "No.", 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			model, server := serve(t, c.reply)
			_, _, err := ask(t, model, question())
			if err == nil || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "sk-secret") ||
				strings.Contains(err.Error(), "plan") || len(server.requests) != c.requests {
				t.Errorf("%s: %v, after %d requests", name, err, len(server.requests))
			}
			for _, lasting := range []error{llm.ErrInvalidRequest, llm.ErrContextOverflow} {
				if errors.Is(err, lasting) != errors.Is(c.lasting, lasting) {
					t.Errorf("%s: %v should be %v", name, err, c.lasting)
				}
			}
		})
	}
}

func TestWhatAServerRefusesIsLeftOut(t *testing.T) {
	req := question()
	req.Effort = llm.EffortMax
	req.Messages = append(req.Messages, llm.Message{Role: llm.Assistant, Reasoning: "Hm."})
	for complaint, c := range map[string]struct{ has, lacks string }{
		"maximum context length is 64 tokens, and you requested 100 more":    {`"seed"`, `"max_`},
		"'max_tokens' is not supported. Use 'max_completion_tokens' instead": {`"max_completion_tokens":100`, `"max_tokens"`},
		"reasoning_effort should be 'low', 'medium' or 'high'":               {`"reasoning_effort":"high"`, `"max"`},
		"unknown field stream_options":                                       {`"stream":true`, "stream_options"},
		"property 'reasoning_content' is unsupported":                        {`"reasoning":"Hm."`, "reasoning_content"},
		"property 'reasoning' is unsupported":                                {`"reasoning_content":"Hm."`, `"reasoning":`},
		"invalid temperature: only 1 is allowed":                             {`"seed"`, "temperature"},
	} {
		model, server := serve(t, refusal(400, complaint), fine())
		_, _, err := ask(t, model, req)
		if last := server.requests[len(server.requests)-1].body; err != nil || !strings.Contains(last, c.has) || strings.Contains(last, c.lacks) {
			t.Errorf("%s: %v, %s", complaint, err, last)
		}
	}
	noThinking := refusal(400, `"small" does not support thinking`)
	model, server := serve(t, noThinking, noThinking, fine())
	if _, _, err := ask(t, model, req); err != nil || strings.Contains(server.requests[2].body, "reasoning_effort") {
		t.Errorf("a model that cannot think: %v", err)
	}
}

func TestTheKeyIsReadAgainOnlyAfterARefusal(t *testing.T) {
	model, server := serve(t, fine(), refusal(401, "expired"), fine())
	reads := 0
	model.options.APIKey = func(context.Context) (string, error) { reads++; return fmt.Sprint("key", reads), nil }
	for i, want := range []string{"Bearer key1", "Bearer key1", "Bearer key2"} {
		_, _, _ = ask(t, model, question())
		if got := server.requests[i].Header.Get("Authorization"); got != want {
			t.Errorf("request %d: %q", i, got)
		}
	}
}

func TestAStuckSequenceHoldsUpNoOtherAndCloseHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model, server := serve(t, reply{status: 200, body: ": wait\n\n", hang: true}, fine())
		stuck, _ := model.Start(t.Context(), question(), llm.Resume{})
		synctest.Wait()
		other, _ := model.Start(t.Context(), question(), llm.Resume{})
		defer other.Close()
		progress, err := model.Step(t.Context(), []llm.Sequence{stuck, other})
		if err != nil || progress[0].Finish != "" || progress[1].Finish != llm.FinishStop {
			t.Errorf("%+v, %v", progress, err)
		}
		if stuck.Close(); server.requests[0].Context().Err() == nil {
			t.Error("the request is still open")
		}
	})
}

func TestCheck(t *testing.T) {
	absent := refusal(http.StatusNotFound, "no such page")
	for name, c := range map[string]struct {
		replies []reply
		cure    string
	}{
		"no list of models": {[]reply{absent, fine()}, ""},
		"no GET at all":     {[]reply{refusal(http.StatusNotImplemented, "unsupported method"), fine()}, ""},
		"a wrong path":      {[]reply{absent}, "ends in /v1"},
		"silence":           {[]reply{{status: http.StatusOK, hang: true}}, "has not answered in 30s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			model, _ := serve(t, c.replies...)
			_, err := model.Check(t.Context())
			if (err == nil) != (c.cure == "") || err != nil && !strings.Contains(err.Error(), c.cure) {
				t.Errorf("%s: error %v, want %q", name, err, c.cure)
			}
		})
	}
}
