package llm

import "encoding/json"

// Request is a conversation and how to continue it. Jobs store it as JSON, so the field names are a format.
type Request struct {
	Messages []Message `json:"messages"`
	// SharedMessages counts the leading messages that other requests are likely to start with too.
	SharedMessages int `json:"shared_messages,omitempty"`

	// Tools, ToolChoice and ResponseFormat are as in OpenAI's chat API.
	Tools          json.RawMessage `json:"tools,omitempty"`
	ToolChoice     string          `json:"tool_choice,omitempty"`
	ResponseFormat json.RawMessage `json:"response_format,omitempty"`

	// Effort is empty for the model's default.
	Effort     Effort `json:"effort,omitempty"`
	NoThinking bool   `json:"no_thinking,omitempty"`

	// MaxTokens bounds the output, thought and resumed tokens included. Zero leaves only the context's bound.
	MaxTokens int `json:"max_tokens,omitempty"`
	// ThinkingTokens, if not zero, closes a thought that is still open when the output reaches this length.
	ThinkingTokens int `json:"thinking_tokens,omitempty"`
	// Temperature zero is greedy.
	Temperature float64 `json:"temperature"`
	// TopP zero means one.
	TopP float64 `json:"top_p,omitempty"`
	// Seed and a token's position alone decide its random draw.
	Seed uint64 `json:"seed"`
}

// Effort is how much the model is asked to think.
type Effort string

// The efforts that K3 knows.
const (
	EffortLow  Effort = "low"
	EffortHigh Effort = "high"
	EffortMax  Effort = "max"
)

// Role is who speaks in a message.
type Role string

// The roles.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one turn.
type Message struct {
	Role  Role   `json:"role"`
	Name  string `json:"name,omitempty"`
	Parts []Part `json:"parts,omitempty"`

	// Reasoning and ToolCalls belong to an assistant's turn.
	Reasoning string     `json:"reasoning,omitempty"`
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// Generated, if set, is this assistant turn as the model made it.
	Generated *Generated `json:"generated,omitempty"`

	// ToolCallID names the call that a tool's turn answers.
	ToolCallID string `json:"tool_call_id,omitempty"`
	// Tools makes a system turn a declaration of further tools.
	Tools json.RawMessage `json:"tools,omitempty"`
}

// Generated holds a finished turn's own tokens. Its text may tokenize differently, so a model with the same
// fingerprint uses these instead, which keeps the thread's saved state a prefix of the follow-up.
type Generated struct {
	Fingerprint string  `json:"fingerprint"`
	IDs         []int32 `json:"ids"`
}

// Part is text or, when Image is set, an image.
type Part struct {
	Text string `json:"text,omitempty"`
	// Image is a PNG, JPEG, GIF or WebP file.
	Image []byte `json:"image,omitempty"`
}

// ToolCall is the model's request to run a function.
type ToolCall struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
	// Arguments is normally a JSON object.
	Arguments string `json:"arguments"`
}

// TextMessage makes a turn of plain text.
func TextMessage(role Role, text string) Message {
	return Message{Role: role, Parts: []Part{{Text: text}}}
}
