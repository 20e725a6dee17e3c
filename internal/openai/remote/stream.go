package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"

	"nightmail/internal/llm"
	"nightmail/internal/openai"
)

// maxAnswerBytes bounds an event, and an answer's text. A million tokens come to about 4 MB.
const maxAnswerBytes = 32 << 20

var errNotAnAPI = errors.New("the remote server's answer is not that of an OpenAI-compatible API: check remote.url, which usually ends in /v1")

// readAnswer feeds a response to a sequence. An answer is whole once it has a finish reason or the closing event.
func readAnswer(body io.Reader, key string, s *sequence) error {
	finished, count := false, 0
	for data, err := range events(body) {
		if string(data) == openai.EndOfStream && (finished || s.begun()) {
			return nil
		}
		var event struct {
			openai.Completion
			Error json.RawMessage
		}
		if err == nil {
			err = json.Unmarshal(data, &event)
		}
		switch {
		case err != nil && finished:
			return nil
		case err != nil:
			return passingError{fmt.Errorf("the remote server's stream broke off: %w", err)}
		case event.Object == "error", len(event.Error) > 0 && string(event.Error) != "null":
			return parseError(http.StatusOK, data, key)
		}
		count++
		ended, err := s.add(event.Completion)
		if err != nil {
			return err
		}
		finished = finished || ended
	}
	switch {
	case finished:
		return nil
	case count == 0:
		return passingError{errNotAnAPI}
	}
	return passingError{errors.New("the remote server's stream broke off before the answer's end")}
}

// events yields the data of each server-sent event. A server that ignores "stream" sends plain JSON: that is one event.
func events(body io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxAnswerBytes)
		var data []byte
		plain := false
		for lines.Scan() && len(data) <= maxAnswerBytes {
			line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
			plain = plain || (len(data) == 0 && bytes.HasPrefix(line, []byte("{")))
			switch field, value, _ := bytes.Cut(line, []byte(":")); {
			case plain:
				data = append(data, line...)
			case string(field) == "data":
				// JSON has no line break inside a value, so an event's lines need nothing between them.
				data = append(data, bytes.TrimSpace(value)...)
			case string(field) == "error": // older llama.cpp
				data = fmt.Appendf(nil, `{"error":%s}`, value)
			case len(line) == 0 && len(data) > 0:
				if !yield(data, nil) {
					return
				}
				data = data[:0]
			}
		}
		if len(data) > 0 && !yield(data, nil) {
			return
		}
		if lines.Err() != nil {
			yield(nil, lines.Err())
		}
	}
}

// finishOf maps a finish_reason. Servers have several words for an ordinary end.
func finishOf(reason string) (llm.Finish, error) {
	switch reason {
	case "length", "model_length":
		return llm.FinishLength, nil
	case "content_filter":
		return "", fmt.Errorf("%w: the remote server's content filter stopped the answer", llm.ErrInvalidRequest)
	case "abort", "error", "insufficient_system_resource":
		return "", passingError{fmt.Errorf("the remote server gave the answer up (%s)", reason)}
	}
	return llm.FinishStop, nil
}

// add takes one event, and reports whether it carried a finish reason.
func (s *sequence) add(event openai.Completion) (ended bool, err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.model = cmp.Or(event.Model, s.model)
	if event.Usage != nil && event.Usage.CompletionTokens > 0 {
		s.usage = *event.Usage
	}
	if len(event.Choices) == 0 {
		return false, nil
	}
	choice := event.Choices[0]
	if message := cmp.Or(choice.Delta, choice.Message); message != nil {
		s.addMessage(message)
	}
	if s.bytes > maxAnswerBytes {
		return false, fmt.Errorf("%w: the remote server's answer passed %d MiB without ending", llm.ErrInvalidRequest, maxAnswerBytes>>20)
	}
	if choice.FinishReason == nil || *choice.FinishReason == "" {
		return choice.Delta == nil && choice.Message != nil, nil
	}
	s.reason, err = finishOf(*choice.FinishReason)
	return true, err
}
