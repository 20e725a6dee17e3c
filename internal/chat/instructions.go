package chat

import (
	"encoding/json"
	"errors"
	"fmt"

	"nightmail/internal/llm"
)

// EffortUnstated lets the model think without telling it how much.
const EffortUnstated llm.Effort = "unstated"

// The model was trained on these wordings, so they are part of the format.
const (
	toolsWording = "# Tools\nHere are the available tools, described in JSONSchema.\n\n"

	laterToolsWording = "## New Tools Available\nThe system dynamically extends the toolset via lazy-loading.\n" +
		"You have access to all existing and extended tools.\nHere are the specs for the extended tools.\n\n"

	effortWording = "`thinking_effort` guides on how much to think in your thinking channel (not including the " +
		"response channel), supported values include `low`, `medium`, `high`, and `max`.\n" +
		"Now the system is invoked with `thinking_effort=%s`."

	toolsRequiredWording = "The system is invoked with `tool_choice=required`.\nYou MUST call tools in the next message."
	noToolsWording       = "The system is invoked with `tool_choice=none`.\nYou MUST NOT call any tools in the next message."

	responseFormatWording = "The system is invoked with `response_format=%s`.\nYour response must be raw JSON data " +
		"without markdown code blocks (```json) or any additional formatting."
	schemaWording = "\nThe JSON data must match the following schema:\n"
)

// instruction writes a system message of the format's own.
func (w *writer) instruction(kind, body string) {
	w.open(tagMessage, "role", string(llm.System), "type", kind)
	w.text(body)
	w.endMessage()
}

func (w *writer) declareTools(wording string, tools json.RawMessage) error {
	if len(tools) == 0 {
		return nil
	}
	list, err := parseJSON(tools)
	switch {
	case err != nil:
		return fmt.Errorf("tools: %w", err)
	case list.kind != kindArray && list.kind != kindNull:
		return errors.New("tools must be an array")
	case len(list.members) > 0:
		w.instruction("tool-declare", wording+jsonBlock(list))
	}
	return nil
}

func (w *writer) effort(req llm.Request) error {
	effort := req.Effort
	switch effort {
	case "":
		effort = llm.EffortMax
	case llm.EffortLow, llm.EffortHigh, llm.EffortMax, EffortUnstated:
	default:
		return fmt.Errorf("the effort %q is not low, high or max", effort)
	}
	if !req.NoThinking && effort != EffortUnstated {
		w.instruction("thinking-effort", fmt.Sprintf(effortWording, effort))
	}
	return nil
}

func (w *writer) toolChoice(choice string) error {
	switch choice {
	case "", "auto":
	case "required":
		w.instruction("tool-choice", toolsRequiredWording)
	case "none":
		w.instruction("tool-choice", noToolsWording)
	default:
		return fmt.Errorf("the tool_choice %q is not auto, required or none", choice)
	}
	return nil
}

func (w *writer) responseFormat(raw json.RawMessage) error {
	if len(raw) == 0 || string(raw) == "null" {
		return nil
	}
	var format struct {
		Type       string
		JSONSchema struct{ Schema json.RawMessage } `json:"json_schema"`
	}
	if err := json.Unmarshal(raw, &format); err != nil {
		return errors.New(`response_format must be an object such as {"type": "json_object"}`)
	}
	body := fmt.Sprintf(responseFormatWording, format.Type)
	switch format.Type {
	case "text":
		return nil
	case "json_object":
	case "json_schema":
		schema, err := parseJSON(format.JSONSchema.Schema)
		if err != nil {
			return fmt.Errorf("response_format needs json_schema.schema: %w", err)
		}
		body += schemaWording + jsonBlock(schema)
	default:
		return fmt.Errorf("the response_format %q is not text, json_object or json_schema", format.Type)
	}
	w.instruction("response-format", body)
	return nil
}

func jsonBlock(v value) string {
	return "```json\n" + string(v.append(nil, sortedCompact)) + "\n```"
}
