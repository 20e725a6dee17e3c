// Package openai holds the JSON of OpenAI's chat API as today's servers speak it. Package remote is its client, and
// package endpoint its server.
package openai

import (
	"encoding/json"
	"strings"
)

// Request is the body of POST /chat/completions.
type Request struct {
	Model         string         `json:"model"`
	Messages      []Message      `json:"messages"`
	Stream        bool           `json:"stream,omitempty"`
	StreamOptions *StreamOptions `json:"stream_options,omitempty"`

	MaxTokens           *int     `json:"max_tokens,omitempty"`
	MaxCompletionTokens *int     `json:"max_completion_tokens,omitempty"`
	Temperature         *float64 `json:"temperature,omitempty"`
	TopP                *float64 `json:"top_p,omitempty"`
	Seed                *int64   `json:"seed,omitempty"`
	ReasoningEffort     string   `json:"reasoning_effort,omitempty"`

	Tools          json.RawMessage `json:"tools,omitempty"`
	ToolChoice     json.RawMessage `json:"tool_choice,omitempty"`
	ResponseFormat json.RawMessage `json:"response_format,omitempty"`
}

// EffortNone is the reasoning_effort that turns thinking off.
const EffortNone = "none"

// StreamOptions belong to a streamed request.
type StreamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

// Message is a turn or, in a stream, a piece of one.
type Message struct {
	Role    string  `json:"role,omitempty"`
	Name    string  `json:"name,omitempty"`
	Content Content `json:"content,omitzero"`
	// ReasoningContent is the thought as Moonshot, SGLang and llama.cpp name it, Reasoning as vLLM and Ollama do.
	ReasoningContent string          `json:"reasoning_content,omitempty"`
	Reasoning        string          `json:"reasoning,omitempty"`
	ToolCalls        []ToolCall      `json:"tool_calls,omitempty"`
	ToolCallID       string          `json:"tool_call_id,omitempty"`
	Tools            json.RawMessage `json:"tools,omitempty"`
}

// Content is a list of parts. In JSON a plain string stands for one part of text.
type Content []Part

// Part is text or an image.
type Part struct {
	Type     string   `json:"type"`
	Text     string   `json:"text,omitempty"`
	ImageURL ImageURL `json:"image_url,omitzero"`
}

// The types of part.
const (
	PartText  = "text"
	PartImage = "image_url"
)

// ImageURL holds a data: URL.
type ImageURL struct {
	URL string `json:"url"`
}

// Text makes content of plain text.
func Text(text string) Content { return Content{{Type: PartText, Text: text}} }

// String joins the parts of text.
func (c Content) String() string {
	var text strings.Builder
	for _, part := range c {
		text.WriteString(part.Text)
	}
	return text.String()
}

// MarshalJSON prefers the plain string, which every server takes.
func (c Content) MarshalJSON() ([]byte, error) {
	if len(c) == 0 || (len(c) == 1 && c[0].Type == PartText) {
		return json.Marshal(c.String())
	}
	return json.Marshal([]Part(c))
}

// UnmarshalJSON takes a string, a list of parts, or null.
func (c *Content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]Part)(c))
	}
	*c = Text("")
	return json.Unmarshal(data, &(*c)[0].Text)
}

// ToolCall is a call of a function. In a stream, the pieces of one call share an Index.
type ToolCall struct {
	Index    *int     `json:"index,omitempty"`
	ID       string   `json:"id,omitempty"`
	Type     string   `json:"type,omitempty"`
	Function Function `json:"function"`
}

// Function names what is called. Arguments is JSON in a string.
type Function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// NewToolCall makes a whole call.
func NewToolCall(id, name, arguments string) ToolCall {
	return ToolCall{ID: id, Type: "function", Function: Function{Name: name, Arguments: arguments}}
}
