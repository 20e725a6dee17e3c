package chat

import (
	"cmp"

	"nightmail/internal/llm"
)

// callBuilder turns the markup of tool calls into names and JSON arguments.
type callBuilder struct {
	finished []llm.ToolCall

	name      string
	arguments []member
	raw       string

	key, kind string
	body      []byte
}

func (b *callBuilder) beginCall(tag string) {
	b.name, b.arguments, b.raw = attribute(tag, "tool"), nil, ""
}

func (b *callBuilder) beginValue(tag string) {
	b.key, b.kind, b.body = attribute(tag, "key"), attribute(tag, "type"), b.body[:0]
}

// endArgument keeps a body that is not the JSON it claims to be as a string.
func (b *callBuilder) endArgument() {
	argument := value{kind: kindString, text: string(b.body)}
	if b.kind != kindString {
		if parsed, err := parseJSON(b.body); err == nil {
			argument = parsed
		}
	}
	b.arguments = append(b.arguments, member{b.key, argument})
}

func (b *callBuilder) endRawArguments() { b.raw = string(b.body) }

func (b *callBuilder) endCall() {
	if b.name == "" {
		return
	}
	object := value{kind: kindObject, members: b.arguments}
	b.finished = append(b.finished, llm.ToolCall{Name: b.name, Arguments: cmp.Or(b.raw, string(object.append(nil, orderedSpaced)))})
}
