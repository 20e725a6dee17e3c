package endpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

// decode refuses by name every parameter that would otherwise be ignored to the caller's surprise.
func decode(data []byte) (*openai.Request, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, invalid("", "the request is not valid JSON: %v", err)
		}
		return nil, invalid("", "the request must be a JSON object")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !isNull(fields[name]) && !supported(name, fields[name]) {
			return nil, invalid(fmt.Sprintf("%.100s", name), "this parameter is not supported; leave it out")
		}
	}
	var body openai.Request
	err := json.Unmarshal(data, &body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, invalid(wrong.Field, "%.40s is the wrong kind of value", wrong.Value)
	}
	return &body, err
}

func isNull(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }

// supported also passes labels that do not bear on the answer, and values that change nothing.
func supported(name string, raw json.RawMessage) bool {
	is := func(neutral ...string) bool {
		var value any
		return len(raw) < 100 && json.Unmarshal(raw, &value) == nil && slices.Contains(neutral, fmt.Sprint(value))
	}
	switch name {
	case "model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "temperature", "top_p",
		"seed", "reasoning_effort", "tools", "tool_choice", "response_format":
		return true
	case "user", "metadata", "safety_identifier", "prompt_cache_key", "service_tier":
		return true
	case "n":
		return is("1")
	case "frequency_penalty", "presence_penalty", "top_logprobs":
		return is("0")
	case "logprobs", "store":
		return is("false")
	case "parallel_tool_calls":
		return is("true")
	case "stop":
		return is("[]")
	case "logit_bias":
		return is("map[]")
	case "modalities":
		return is("[text]")
	}
	return false
}

func translate(body *openai.Request, defaults llm.Request) (llm.Request, error) {
	req := defaults
	err := cmp.Or(
		setMessages(&req, body.Messages),
		setSampling(&req, body),
		setEffort(&req, body.ReasoningEffort),
		setTools(&req, body.Tools, body.ToolChoice),
		setResponseFormat(&req, body.ResponseFormat),
	)
	return req, err
}

func setSampling(req *llm.Request, body *openai.Request) error {
	if req.Seed = rand.Uint64(); body.Seed != nil {
		req.Seed = uint64(*body.Seed)
	}
	for _, limit := range []struct {
		name  string
		value *int
	}{{"max_tokens", body.MaxTokens}, {"max_completion_tokens", body.MaxCompletionTokens}} {
		if limit.value == nil {
			continue
		}
		if req.MaxTokens = *limit.value; req.MaxTokens < 1 {
			return invalid(limit.name, "must be 1 or more")
		}
	}
	if body.Temperature != nil {
		if req.Temperature = *body.Temperature; req.Temperature < 0 || req.Temperature > 2 {
			return invalid("temperature", "must be from 0 to 2")
		}
	}
	if body.TopP != nil {
		if req.TopP = *body.TopP; req.TopP < 0 || req.TopP > 1 {
			return invalid("top_p", "must be from 0 to 1")
		}
		if req.TopP == 0 {
			req.Temperature = 0 // Only the likeliest token is left.
		}
	}
	return nil
}

func setEffort(req *llm.Request, name string) error {
	switch effort := llm.Effort(name); effort {
	case "":
	case llm.EffortLow, llm.EffortHigh, llm.EffortMax:
		req.Effort = effort
	case openai.EffortNone:
		req.Effort, req.NoThinking = "", true
	default:
		return invalid("reasoning_effort", "%.40q is not none, low, high or max", name)
	}
	return nil
}

// function is a tool, or a tool_choice that names one.
type function struct {
	Type     string
	Function struct{ Name string }
}

func parseTools(param string, raw json.RawMessage) (tools []function, err error) {
	if !isNull(raw) && json.Unmarshal(raw, &tools) != nil {
		return nil, invalid(param, "must be an array of functions")
	}
	for i, tool := range tools {
		if tool.Type != "function" || tool.Function.Name == "" {
			return nil, invalid(fmt.Sprintf("%s[%d]", param, i), `must have the type "function" and a function.name`)
		}
	}
	return tools, nil
}

func setTools(req *llm.Request, raw, choice json.RawMessage) error {
	tools, err := parseTools("tools", raw)
	if err != nil {
		return err
	}
	if len(tools) > 0 {
		req.Tools = raw
	}
	var named function
	if !isNull(choice) && json.Unmarshal(choice, &named) == nil && named.Type == "function" {
		// The chat format cannot name a tool, so it is shown only that one, and told to call.
		i := slices.Index(tools, named)
		if i < 0 {
			return invalid("tool_choice", "%.100q is not among the tools", named.Function.Name)
		}
		var each []json.RawMessage
		_ = json.Unmarshal(raw, &each)
		req.Tools, req.ToolChoice = slices.Concat([]byte("["), each[i], []byte("]")), "required"
		return nil
	}
	if !isNull(choice) && (json.Unmarshal(choice, &req.ToolChoice) != nil || !slices.Contains([]string{"auto", "none", "required"}, req.ToolChoice)) {
		return invalid("tool_choice", `must be "auto", "none", "required" or a function`)
	}
	if req.Tools == nil && !slices.ContainsFunc(req.Messages, func(m llm.Message) bool { return m.Tools != nil }) {
		if req.ToolChoice == "required" {
			return invalid("tool_choice", "there are no tools")
		}
		req.ToolChoice = ""
	}
	return nil
}

func setResponseFormat(req *llm.Request, raw json.RawMessage) error {
	if isNull(raw) {
		return nil
	}
	var format struct{ Type string }
	if json.Unmarshal(raw, &format) != nil || !slices.Contains([]string{"text", "json_object", "json_schema"}, format.Type) {
		return invalid("response_format", "must be an object whose type is text, json_object or json_schema")
	}
	req.ResponseFormat = raw
	return nil
}
