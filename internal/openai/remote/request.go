package remote

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

func newRequest(model string, req llm.Request) (*openai.Request, error) {
	body := &openai.Request{
		Model:           model,
		Stream:          true,
		StreamOptions:   &openai.StreamOptions{IncludeUsage: true},
		Temperature:     &req.Temperature,
		Seed:            new(int64(req.Seed % (1 << 31))), // llama.cpp's seeds have 32 bits.
		ReasoningEffort: string(req.Effort),
		Tools:           req.Tools,
		ResponseFormat:  req.ResponseFormat,
	}
	if req.NoThinking {
		body.ReasoningEffort = openai.EffortNone
	}
	// Ollama ignores the newer max_completion_tokens.
	if req.MaxTokens > 0 {
		body.MaxTokens = &req.MaxTokens
	}
	if req.TopP > 0 {
		body.TopP = &req.TopP
	}
	if req.ToolChoice != "" {
		body.ToolChoice, _ = json.Marshal(req.ToolChoice)
	}
	for _, m := range joinRuns(req.Messages) {
		message, err := newMessage(m)
		if err != nil {
			return nil, err
		}
		body.Messages = append(body.Messages, message)
	}
	return body, nil
}

// joinRuns makes one turn of a speaker's consecutive ones: many chat templates allow only one system message, and
// demand that user and assistant alternate.
func joinRuns(messages []llm.Message) (joined []llm.Message) {
	for _, m := range messages {
		if n := len(joined); n > 0 && (m.Role == llm.System || m.Role == llm.User) {
			if last := &joined[n-1]; last.Role == m.Role && last.Name == m.Name && last.Tools == nil && m.Tools == nil {
				last.Parts = append(append(last.Parts, llm.Part{Text: "\n\n"}), m.Parts...)
				continue
			}
		}
		m.Parts = slices.Clip(m.Parts)
		joined = append(joined, m)
	}
	return joined
}

func newMessage(m llm.Message) (openai.Message, error) {
	message := openai.Message{
		Role: string(m.Role), Name: m.Name, Content: openai.Content{},
		// Each server reads one of the two.
		ReasoningContent: m.Reasoning, Reasoning: m.Reasoning,
		ToolCallID: m.ToolCallID, Tools: m.Tools,
	}
	for _, call := range m.ToolCalls {
		message.ToolCalls = append(message.ToolCalls, openai.NewToolCall(call.ID, call.Name, call.Arguments))
	}
	var text strings.Builder
	endText := func() {
		if text.Len() > 0 {
			message.Content = append(message.Content, openai.Text(text.String())...)
			text.Reset()
		}
	}
	for _, part := range m.Parts {
		if part.Image == nil {
			text.WriteString(part.Text)
			continue
		}
		kind, err := imageType(part.Image)
		if err != nil {
			return message, err
		}
		endText()
		link := "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(part.Image)
		message.Content = append(message.Content, openai.Part{Type: openai.PartImage, ImageURL: openai.ImageURL{URL: link}})
	}
	endText()
	return message, nil
}

func imageType(file []byte) (string, error) {
	kind := http.DetectContentType(file)
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return "", fmt.Errorf("%w: the image is not a PNG, JPEG, GIF or WebP file", llm.ErrInvalidRequest)
	}
	return kind, nil
}

var (
	aboutEffort    = regexp.MustCompile(`reasoning.effort|thinking.effort|reasoning value|support thinking|think value`)
	aboutReasoning = regexp.MustCompile(`\breasoning\b`)
	aboutMaxTokens = regexp.MustCompile(`max_(completion_|new_)?tokens`)
)

// concede drops from a request the optional thing that the server complained of, and reports whether there was one.
// Servers differ in what they take, and no setting could say it as well as they do.
func concede(body *openai.Request, refusal *serverError) bool {
	complaint := strings.ToLower(refusal.message)
	mentions := func(text string) bool { return strings.Contains(complaint, text) }
	switch {
	case body.MaxTokens != nil && mentions("max_completion_tokens") && mentions("instead"):
		body.MaxTokens, body.MaxCompletionTokens = nil, body.MaxTokens
	case (body.MaxTokens != nil || body.MaxCompletionTokens != nil) && (refusal.overflow() || aboutMaxTokens.MatchString(complaint)):
		// vLLM and SGLang refuse a limit that does not fit beside the prompt. Without one they stop where the context ends.
		body.MaxTokens, body.MaxCompletionTokens = nil, nil
	case body.ReasoningEffort == string(llm.EffortMax) && aboutEffort.MatchString(complaint):
		body.ReasoningEffort = string(llm.EffortHigh)
	case body.ReasoningEffort != "" && aboutEffort.MatchString(complaint):
		body.ReasoningEffort = ""
	case body.StreamOptions != nil && mentions("stream_options"):
		body.StreamOptions = nil
	case body.Seed != nil && mentions("seed"):
		body.Seed = nil
	case body.Temperature != nil && mentions("temperature"):
		body.Temperature = nil
	case body.TopP != nil && mentions("top_p"):
		body.TopP = nil
	default:
		return dropReasoning(body.Messages, mentions("reasoning_content"), aboutReasoning.MatchString(complaint))
	}
	return true
}

func dropReasoning(messages []openai.Message, reasoningContent, reasoning bool) (dropped bool) {
	for i := range messages {
		m := &messages[i]
		if reasoningContent && m.ReasoningContent != "" {
			m.ReasoningContent, dropped = "", true
		}
		if reasoning && m.Reasoning != "" {
			m.Reasoning, dropped = "", true
		}
	}
	return dropped
}
