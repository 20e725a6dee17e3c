package endpoint

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

func setMessages(req *llm.Request, messages []openai.Message) error {
	if len(messages) == 0 {
		return invalid("messages", "there must be at least one")
	}
	for i, m := range messages {
		message, err := translateMessage(fmt.Sprintf("messages[%d]", i), m)
		if err != nil {
			return err
		}
		req.Messages = append(req.Messages, message)
	}
	return nil
}

func translateMessage(param string, m openai.Message) (llm.Message, error) {
	message := llm.Message{Role: llm.Role(m.Role), Name: m.Name, Reasoning: cmp.Or(m.ReasoningContent, m.Reasoning), ToolCallID: m.ToolCallID}
	switch message.Role {
	case "developer":
		message.Role = llm.System
	case llm.System, llm.User, llm.Assistant, llm.Tool:
	default:
		return message, invalid(param+".role", "%.40q is not system, developer, user, assistant or tool", m.Role)
	}
	if tools, err := parseTools(param+".tools", m.Tools); err != nil {
		return message, err
	} else if len(tools) > 0 {
		message.Tools = m.Tools
	}
	if m.Content == nil && message.Role != llm.Assistant && message.Tools == nil {
		return message, invalid(param+".content", "is missing")
	}
	for i, p := range m.Content {
		part, err := translatePart(fmt.Sprintf("%s.content[%d]", param, i), p)
		if err != nil {
			return message, err
		}
		message.Parts = append(message.Parts, part)
	}
	for _, call := range m.ToolCalls {
		message.ToolCalls = append(message.ToolCalls, llm.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
	}
	return message, nil
}

func translatePart(param string, p openai.Part) (llm.Part, error) {
	switch p.Type {
	case openai.PartText:
		return llm.Part{Text: p.Text}, nil
	case openai.PartImage:
		// Fetching a link would let a caller reach whatever this computer can.
		head, data, _ := strings.Cut(p.ImageURL.URL, ",")
		if head = strings.ToLower(head); !strings.HasPrefix(head, "data:") || !strings.HasSuffix(head, ";base64") {
			return llm.Part{}, invalid(param+".image_url", "links are not fetched; send the image itself, as data:image/png;base64,…")
		}
		image, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
		if err != nil || len(image) == 0 {
			return llm.Part{}, invalid(param+".image_url", "the data is not base64")
		}
		return llm.Part{Image: image}, nil
	}
	return llm.Part{}, invalid(param+".type", "%.40q is not supported, only text and image_url", p.Type)
}
