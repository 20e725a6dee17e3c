package endpoint

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
	"nightmail/jobs"
)

// slowQueue answers "Hi!" after its duration.
type slowQueue time.Duration

func (q slowQueue) Generate(_ context.Context, _ jobs.Spec, _ llm.Request, watch func([]llm.Token)) (llm.Output, error) {
	if time.Sleep(time.Duration(q)); watch != nil {
		watch([]llm.Token{{Channel: llm.Response, Text: "Hi!"}})
	}
	return llm.Output{Content: "Hi!", Finish: llm.FinishStop}, nil
}

func (q slowQueue) poster() func(body string) *httptest.ResponseRecorder {
	mux := http.NewServeMux()
	Register(mux, Options{Queue: q, Models: []Model{{Name: "fake"}}})
	return func(body string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
		return response
	}
}

func helloWith(fields string) string {
	return `{"messages":[{"role":"user","content":"Hello"}],` + fields + `}`
}

func TestParametersAreRefusedByName(t *testing.T) {
	post := slowQueue(0).poster()
	part := func(text string) string { return `"messages":[{"role":"user","content":[` + text + `]}]` }
	for fields, param := range map[string]string{
		`"n":2`: "n", `"logprobs":true`: "logprobs", `"stop":["\n"]`: "stop", `"presence_penalty":0.5`: "presence_penalty",
		`"top_k":40`: "top_k", `"temprature":1`: "temprature", `"temperature":3`: "temperature", `"temperature":"hot"`: "temperature",
		`"top_p":-1`: "top_p", `"max_tokens":0`: "max_tokens", `"reasoning_effort":"medium"`: "reasoning_effort",
		`"tools":[{"type":"web_search"}]`: "tools[0]", `"tool_choice":"required"`: "tool_choice",
		`"tool_choice":{"type":"function","function":{"name":"absent"}}`: "tool_choice",
		`"response_format":{"type":"xml"}`:                               "response_format",
		`"messages":[]`:                                                  "messages", `"messages":[{"role":"narrator"}]`: "messages[0].role",
		part(`{"type":"input_audio"}`): "messages[0].content[0].type",
		part(`{"type":"image_url","image_url":{"url":"https://example.test/a.png"}}`): "messages[0].content[0].image_url",
		part(`{"type":"image_url","image_url":{"url":"data:image/png;base64,%"}}`):    "messages[0].content[0].image_url",
	} {
		response := post(helloWith(fields))
		var body struct {
			Error struct{ Message, Param string }
		}
		_ = json.Unmarshal(response.Body.Bytes(), &body)
		if response.Code != http.StatusBadRequest || body.Error.Param != param || !strings.HasPrefix(body.Error.Message, param) {
			t.Errorf("%s: %d %s", fields, response.Code, response.Body)
		}
	}
	harmless := `"n":1,"stop":null,"frequency_penalty":0.0,"logprobs":false,"logit_bias":{ },"user":"me","tools":null,"tool_choice":"auto"`
	if response := post("\uFEFF" + helloWith(harmless)); response.Code != http.StatusOK {
		t.Errorf("%d %s", response.Code, response.Body)
	}
}

func TestLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		post := slowQueue(time.Minute).poster()
		if response := post(strings.Repeat(" ", maxBodyBytes+1)); response.Code != http.StatusRequestEntityTooLarge {
			t.Errorf("a large body: %d", response.Code)
		}
		for range maxOpenRequests {
			go post(helloWith(`"n":1`))
		}
		synctest.Wait()
		if response := post(helloWith(`"n":1`)); response.Code != http.StatusTooManyRequests || response.Header().Get("Retry-After") == "" {
			t.Errorf("one request too many: %d", response.Code)
		}
		time.Sleep(2 * time.Minute)
		if response := post(helloWith(`"n":1`)); response.Code != http.StatusOK {
			t.Errorf("after the others have ended: %d", response.Code)
		}
	})
}

func TestAWaitingStreamIsKeptAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response := slowQueue(10*keepAliveEvery + time.Second).poster()(helloWith(`"stream":true`))
		if count := strings.Count(response.Body.String(), "\n: keep-alive\n"); count != 10 {
			t.Errorf("%d keep-alives", count)
		}
		result, text := response.Result(), ""
		defer result.Body.Close()
		stream := ssestream.NewStream[openai.Completion](ssestream.NewDecoder(result), nil)
		for stream.Next() {
			text += stream.Current().Choices[0].Delta.Content.String()
		}
		if text != "Hi!" || stream.Err() != nil {
			t.Errorf("OpenAI's client read %q, %v", text, stream.Err())
		}
	})
}

func FuzzRequest(f *testing.F) {
	f.Add(helloWith(`"tools":[{"type":"function","function":{"name":"a"}}],"tool_choice":{"type":"function","function":{"name":"a"}}`))
	f.Add(`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:;base64,AA"}}]}],"top_p":0}`)
	post := slowQueue(0).poster()
	f.Fuzz(func(t *testing.T, body string) {
		if response := post(body); response.Code != http.StatusOK && (response.Code != http.StatusBadRequest || !json.Valid(response.Body.Bytes())) {
			t.Fatalf("%d %s", response.Code, response.Body)
		}
	})
}
