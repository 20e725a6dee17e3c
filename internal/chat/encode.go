package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nightmail/internal/llm"
)

// Prompt is an encoded request.
type Prompt struct {
	IDs []int32
	// Shared counts the ids up to the end of the request's SharedMessages. It is zero if there are none.
	Shared int
	// Images holds a file for each media pad id, in order.
	Images [][]byte
}

// Encode ends the prompt inside the assistant's thought or, with thinking off, its response. imageSize measures an
// image file, and may be nil for a model that takes none. Every error wraps llm.ErrInvalidRequest.
func (f *Format) Encode(req llm.Request, imageSize func(file []byte) (w, h int, err error)) (Prompt, error) {
	e := encoder{writer: writer{format: f}, thinking: !req.NoThinking, imageSize: imageSize}
	if err := e.request(req); err != nil {
		if !errors.Is(err, llm.ErrInvalidRequest) {
			err = fmt.Errorf("%w: %w", llm.ErrInvalidRequest, err)
		}
		return Prompt{}, err
	}
	return Prompt{IDs: e.ids, Shared: e.shared, Images: e.images}, nil
}

type encoder struct {
	writer
	thinking  bool
	imageSize func(file []byte) (w, h int, err error)

	shared int
	images [][]byte
	// calls are the last assistant turn's, and results counts the tool turns since.
	calls   []llm.ToolCall
	results int
}

func (e *encoder) request(req llm.Request) error {
	if len(req.Messages) == 0 {
		return errors.New("there are no messages")
	}
	if req.SharedMessages < 0 || req.SharedMessages > len(req.Messages) {
		return fmt.Errorf("%d of %d messages are said to be shared", req.SharedMessages, len(req.Messages))
	}
	if err := cmp.Or(e.declareTools(toolsWording, req.Tools), e.effort(req)); err != nil {
		return err
	}
	for i, m := range withResultsInCallOrder(req.Messages) {
		if err := e.message(m); err != nil {
			return fmt.Errorf("message %d: %w", i+1, err)
		}
		if i+1 == req.SharedMessages {
			e.shared = len(e.ids)
		}
	}
	if err := cmp.Or(e.toolChoice(req.ToolChoice), e.responseFormat(req.ResponseFormat)); err != nil {
		return err
	}
	e.beginAnswer()
	return nil
}

func (e *encoder) beginAnswer() {
	e.open(tagMessage, "role", string(llm.Assistant))
	if e.thinking {
		e.open(tagThink)
	} else {
		e.open(tagResponse)
	}
}

func (e *encoder) message(m llm.Message) error {
	switch m.Role {
	case llm.System:
		if err := e.declareTools(laterToolsWording, m.Tools); err != nil || (len(m.Tools) > 0 && isBlank(m.Parts)) {
			return err
		}
	case llm.User:
	case llm.Assistant:
		e.calls, e.results = m.ToolCalls, 0
		return e.assistant(m)
	case llm.Tool:
		return e.toolResult(m)
	default:
		return fmt.Errorf("the role %q is not system, user, assistant or tool", m.Role)
	}
	e.beginMessage(m)
	defer e.endMessage()
	return e.parts(m.Parts)
}

func (e *encoder) beginMessage(m llm.Message) {
	if m.Name == "" {
		e.open(tagMessage, "role", string(m.Role))
	} else {
		e.open(tagMessage, "role", string(m.Role), "name", m.Name)
	}
}

func (e *encoder) parts(parts []llm.Part) error {
	for _, part := range parts {
		if part.Image == nil {
			e.text(part.Text)
			continue
		}
		if e.imageSize == nil {
			return errors.New("this model takes no images")
		}
		width, height, err := e.imageSize(part.Image)
		if err != nil {
			return fmt.Errorf("image %d: %w", len(e.images)+1, err)
		}
		e.special(e.format.mediaBegin)
		e.text(fmt.Sprintf("image %dx%d", width, height))
		e.special(e.format.mediaContent, e.format.mediaPad, e.format.mediaEnd)
		e.images = append(e.images, part.Image)
	}
	return nil
}

func isBlank(parts []llm.Part) bool {
	return !slices.ContainsFunc(parts, func(p llm.Part) bool { return p.Image != nil || strings.TrimSpace(p.Text) != "" })
}

func (e *encoder) assistant(m llm.Message) error {
	if ids, ok := e.ownTokens(m); ok {
		e.beginAnswer()
		e.ids = append(e.ids, ids...)
		return nil
	}
	e.beginMessage(m)
	defer e.endMessage()
	if e.thinking {
		if strings.TrimSpace(m.Reasoning) == "" {
			m.Reasoning = ""
		}
		e.element(tagThink, m.Reasoning)
	}
	e.open(tagResponse)
	if err := e.parts(m.Parts); err != nil {
		return err
	}
	e.close(tagResponse)
	return e.toolCalls(m.ToolCalls)
}

// ownTokens returns the ids that the model made for a turn, with whatever ends the turn, if they fit this prompt.
func (e *encoder) ownTokens(m llm.Message) ([]int32, bool) {
	if m.Generated == nil || m.Generated.Fingerprint != e.format.fingerprint || len(m.Generated.IDs) == 0 {
		return nil, false
	}
	parser := e.format.NewParser(e.thinking)
	for _, id := range m.Generated.IDs {
		// A stray pad would claim an image.
		if id < 0 || int(id) >= e.format.tokenizer.Size() || id == e.format.mediaPad || parser.Stopped() {
			return nil, false
		}
		parser.Feed(id)
	}
	// A turn began with a thought if it closed one, or was cut off before it said anything.
	if thought := parser.closedThought || (isBlank(m.Parts) && len(m.ToolCalls) == 0); thought != e.thinking {
		return nil, false
	}
	return slices.Concat(m.Generated.IDs, parser.finish()), true
}

func (e *encoder) toolCalls(calls []llm.ToolCall) error {
	if len(calls) == 0 {
		return nil
	}
	e.open(tagTools)
	for i, call := range calls {
		if call.Name == "" {
			return fmt.Errorf("tool call %d has no name", i+1)
		}
		e.open(tagCall, "tool", call.Name, "index", strconv.Itoa(i+1))
		e.arguments(call.Arguments)
		e.close(tagCall)
	}
	e.close(tagTools)
	return nil
}

func (e *encoder) arguments(text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	arguments, err := parseJSON([]byte(text))
	if err != nil || arguments.kind != kindObject {
		e.element(tagJSON, text, "type", kindObject)
		return
	}
	for _, argument := range arguments.members {
		body := argument.text
		if argument.kind != kindString {
			body = string(argument.append(nil, orderedSpaced))
		}
		e.element(tagArgument, body, "key", argument.key, "type", argument.kind)
	}
}

func (e *encoder) toolResult(m llm.Message) error {
	name := m.Name
	if name == "" && e.results < len(e.calls) {
		name = e.calls[e.results].Name
	}
	if name == "" {
		return errors.New("the tool's result answers no call of the assistant")
	}
	e.results++
	e.open(tagMessage, "role", string(llm.Tool), "tool", name, "index", strconv.Itoa(e.results))
	defer e.endMessage()
	return e.parts(m.Parts)
}

// withResultsInCallOrder sorts each run of tool results, and names their tools, if all of them answer known calls.
func withResultsInCallOrder(messages []llm.Message) []llm.Message {
	messages = slices.Clone(messages)
	var calls []llm.ToolCall
	var positions map[string]int
	for i := 0; i < len(messages); {
		end := i + 1
		switch messages[i].Role {
		case llm.Assistant:
			calls, positions = messages[i].ToolCalls, map[string]int{}
			for position, call := range slices.Backward(calls) {
				positions[call.ID] = position
			}
			delete(positions, "")
		case llm.Tool:
			for end < len(messages) && messages[end].Role == llm.Tool {
				end++
			}
			sortResults(messages[i:end], calls, positions)
		}
		i = end
	}
	return messages
}

func sortResults(results []llm.Message, calls []llm.ToolCall, positions map[string]int) {
	for _, result := range results {
		if _, known := positions[result.ToolCallID]; !known {
			return
		}
	}
	slices.SortStableFunc(results, func(a, b llm.Message) int { return positions[a.ToolCallID] - positions[b.ToolCallID] })
	for i := range results {
		results[i].Name = calls[positions[results[i].ToolCallID]].Name
	}
}
