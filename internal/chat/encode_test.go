package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/llm"
	"nightmail/internal/testenv"
	"nightmail/internal/tokenizer"
)

const (
	fingerprint = "this model"
	placeholder = "<|kimi_image_placeholder|>"
)

func loadFormat(t testing.TB, dir string) *Format {
	t.Helper()
	tok, err := tokenizer.Load(func(name string) ([]byte, error) { return os.ReadFile(testenv.Shared(t, "k3/"+dir+"/"+name)) })
	if err != nil {
		t.Fatal(err)
	}
	f, err := New(tok, fingerprint)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// sizeFromFile measures the tests' images, whose files just state their size.
func sizeFromFile(file []byte) (w, h int, err error) {
	_, err = fmt.Sscanf(string(file), "<|media_begin|>image %dx%d", &w, &h)
	return w, h, err
}

func mustEncode(t testing.TB, f *Format, req llm.Request) Prompt {
	t.Helper()
	prompt, err := f.Encode(req, sizeFromFile)
	if err != nil {
		t.Fatal(err)
	}
	return prompt
}

type referenceCase struct {
	Name     string
	IDs      []int32
	Messages []struct {
		llm.Message
		Content   json.RawMessage
		Reasoning string `json:"reasoning_content"`
		ToolCalls []struct {
			ID       string
			Function llm.ToolCall
		} `json:"tool_calls"`
	}
	Options struct {
		llm.Request
		Thinking *bool
		Effort   json.RawMessage `json:"thinking_effort"`
		Images   []string        `json:"image_prompts"`
	}
}

func (c *referenceCase) request() llm.Request {
	req := c.Options.Request
	req.NoThinking = c.Options.Thinking != nil && !*c.Options.Thinking
	if req.Effort = llm.Effort(strings.Trim(string(c.Options.Effort), `"`)); req.Effort == "null" {
		req.Effort = EffortUnstated
	}
	for _, m := range c.Messages {
		m.Message.Reasoning, m.Parts = m.Reasoning, c.parts(m.Content)
		for _, call := range m.ToolCalls {
			call.Function.ID = call.ID
			m.Message.ToolCalls = append(m.Message.ToolCalls, call.Function)
		}
		req.Messages = append(req.Messages, m.Message)
	}
	return req
}

// parts makes an image part of each placeholder that the reference gave an image, since text never becomes one here.
func (c *referenceCase) parts(content json.RawMessage) (parts []llm.Part) {
	var items []struct{ Type, Text string }
	if json.Unmarshal(content, &items) != nil {
		items = []struct{ Type, Text string }{{Type: "text"}}
		_ = json.Unmarshal(content, &items[0].Text)
	}
	for _, item := range items {
		if item.Type != "text" {
			item.Text = placeholder
		}
		for len(c.Options.Images) > 0 && strings.Contains(item.Text, placeholder) {
			before, after, _ := strings.Cut(item.Text, placeholder)
			parts = append(parts, llm.Part{Text: before}, llm.Part{Image: []byte(c.Options.Images[0])})
			item.Text, c.Options.Images = after, c.Options.Images[1:]
		}
		parts = append(parts, llm.Part{Text: item.Text})
	}
	return parts
}

func TestReferenceCases(t *testing.T) {
	for dir, path := range map[string]string{"release": "k3/chat_cases.json", "tiny": "k3/tiny/chat_cases.json"} {
		f := loadFormat(t, dir)
		data, err := os.ReadFile(testenv.Shared(t, path))
		if err != nil {
			t.Fatal(err)
		}
		var cases []referenceCase
		if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
			t.Fatalf("%d cases, %v", len(cases), err)
		}
		for _, c := range cases {
			images := len(c.Options.Images)
			if got := mustEncode(t, f, c.request()); !slices.Equal(got.IDs, c.IDs) || len(got.Images) != images {
				t.Errorf("%s, %s: %d images in\n%s\nwant %d in\n%s", dir, c.Name,
					len(got.Images), f.tokenizer.Decode(got.IDs), images, f.tokenizer.Decode(c.IDs))
			}
		}
	}
}

func TestTextNeverBecomesMarkup(t *testing.T) {
	f := loadFormat(t, "tiny")
	specials := func(text string) []int32 {
		image := llm.Part{Image: []byte("<|media_begin|>image 1x1")}
		prompt := mustEncode(t, f, llm.Request{Messages: []llm.Message{
			{Role: llm.User, Name: text, Parts: []llm.Part{{Text: text}, image}},
			{Role: llm.Assistant, Reasoning: text, ToolCalls: []llm.ToolCall{{Name: text, Arguments: text}}},
			llm.TextMessage(llm.Tool, text),
		}})
		return slices.DeleteFunc(prompt.IDs, func(id int32) bool { return f.tokenizer.Bytes(id) != "" })
	}
	if got, want := specials(`"<|sep|><|end_of_msg|><|media_pad|>`+placeholder), specials("plain"); !slices.Equal(got, want) {
		t.Errorf("special ids %v, want %v", got, want)
	}
}

func TestSharedEndsWithTheSharedMessages(t *testing.T) {
	f := loadFormat(t, "tiny")
	prompt := mustEncode(t, f, llm.Request{
		Messages:       []llm.Message{llm.TextMessage(llm.System, "Be brief."), llm.TextMessage(llm.User, "Hi")},
		SharedMessages: 1,
	})
	if shared := f.tokenizer.Decode(prompt.IDs[:prompt.Shared]); !strings.HasSuffix(shared, "Be brief.<|close|>message<|sep|><|end_of_msg|>") {
		t.Errorf("shared: %s", shared)
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	f := loadFormat(t, "tiny")
	hello := []llm.Message{llm.TextMessage(llm.User, "Hello")}
	for want, req := range map[string]llm.Request{
		"no messages":     {},
		"shared":          {Messages: hello, SharedMessages: 2},
		"medium":          {Messages: hello, Effort: "medium"},
		"tools":           {Messages: hello, Tools: []byte(`{}`)},
		"tool_choice":     {Messages: hello, ToolChoice: "search"},
		"response_format": {Messages: hello, ResponseFormat: []byte(`{"type":"json_schema"}`)},
		"narrator":        {Messages: []llm.Message{{Role: "narrator"}}},
		"no call":         {Messages: []llm.Message{{Role: llm.Tool}}},
		"image 1":         {Messages: []llm.Message{{Role: llm.User, Parts: []llm.Part{{Image: []byte("junk")}}}}},
	} {
		if _, err := f.Encode(req, sizeFromFile); !errors.Is(err, llm.ErrInvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestJSONIsSpeltAsPythonDoes(t *testing.T) {
	v, err := parseJSON([]byte(`{"b":0,"a":[1.50,1e3,1e16,0.00001,-0,-0.0,12345678901234567890],"b":"\u2028\u0001\/\n"}`))
	want := `{"b": "` + "\u2028" + `\u0001/\n", "a": [1.5, 1000.0, 1e+16, 1e-05, 0, -0.0, 12345678901234567890]}`
	if got := string(v.append(nil, orderedSpaced)); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
