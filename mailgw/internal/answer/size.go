package answer

import (
	"errors"
	"fmt"
	"slices"

	"nightmail/internal/llm"
	"nightmail/mailgw/internal/thread"
)

const (
	usualBytesPerToken = 4
	// hopelessBytesPerToken is more than any real text has, so longer text need not be tokenized to be refused.
	hopelessBytesPerToken = 16
)

// Size is a question's length in tokens.
type Size struct {
	// Alone is the prompt of the mail without its thread, and Limit the most that a prompt may have.
	Alone, Limit int
	// New is what the model will have to read, given that the thread's last answer left its state behind.
	New int
}

// Measure sizes a new mail that follows the given steps. A model that cannot count now is no reason to hold up
// mail, so then the size is a guess.
func (c *Client) Measure(model llm.Model, effort llm.Effort, earlier []thread.Step, mail thread.Mail) Size {
	size := Size{Limit: c.limit(model)}
	count := func(steps []thread.Step) int {
		fitted, err := c.fit(model, effort, append(slices.Clone(steps), thread.Step{Turn: mail.Turn()}), size.Limit)
		if err != nil {
			return len(mail.Body) / usualBytesPerToken
		}
		return fitted.Tokens
	}
	size.Alone = count(nil)
	size.New = size.Alone
	unread := earlier
	for i, step := range earlier {
		if step.Answer != nil {
			unread = earlier[i+1:]
		}
	}
	if len(unread) > 0 {
		size.New = count(unread)
	}
	return size
}

// DropUnreadableImages keeps an image that the model cannot take from failing the whole question.
func DropUnreadableImages(model llm.Model, note *thread.Note) {
	var readable [][]byte
	for i, image := range note.Images {
		_, err := model.CountTokens(llm.Request{Messages: []llm.Message{{Role: llm.User, Parts: []llm.Part{{Image: image}}}}})
		if !errors.Is(err, llm.ErrInvalidRequest) {
			readable = append(readable, image)
			continue
		}
		note.Body += fmt.Sprintf("\n\n[Image %d was skipped: it could not be read.]", i+1)
		note.Remarks = append(note.Remarks, fmt.Sprintf("Skipped image %d: the model cannot read it.", i+1))
	}
	note.Images = readable
}

func countTokens(model llm.Model, request llm.Request, limit int) (int, error) {
	bytes := 0
	for _, message := range request.Messages {
		bytes += len(message.Reasoning)
		for _, part := range message.Parts {
			bytes += len(part.Text)
		}
	}
	guess := max(bytes/usualBytesPerToken, limit+1)
	if bytes/hopelessBytesPerToken > limit {
		return guess, nil
	}
	tokens, err := model.CountTokens(request)
	if errors.Is(err, llm.ErrContextOverflow) {
		return guess, nil
	}
	return tokens, err
}
