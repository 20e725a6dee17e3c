// Package answer is the worker's client: it turns a job into a prompt, and the outcome into mail.
package answer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"nightmail/internal/llm"
	"nightmail/jobs"
	"nightmail/mailgw/internal/prompt"
	"nightmail/mailgw/internal/reply"
	"nightmail/mailgw/internal/thread"
)

// Settings say how questions are put to a model.
type Settings struct {
	// Instructions are added to the system message.
	Instructions string
	// Effort holds where a subject names none. Empty is the model's default.
	Effort                     llm.Effort
	MaxTokens, MaxPromptTokens int
	Temperature, TopP          float64
	// AttachReasoning sends the model's thought along as a file.
	AttachReasoning bool
}

// Client implements jobs.Client.
type Client struct {
	Store *jobs.Store
	Settings
	Writer reply.Writer
}

// cuts is what a prompt left out to fit its limit. It is stored with the prompt.
type cuts struct {
	Reasoning int `json:"lost_reasoning,omitempty"`
	Turns     int `json:"lost_turns,omitempty"`
}

// Prompt words the job's thread, as far as those who will get the answer may see it.
func (c *Client) Prompt(ctx context.Context, job jobs.Job, model llm.Model, lowered int) (jobs.Prompt, error) {
	stored, questions, err := c.load(ctx, job)
	if err != nil {
		return jobs.Prompt{}, err
	}
	newest := questions[len(questions)-1]
	result := jobs.Prompt{Audience: newest.Readers()}
	stored = stored.For(job.ID)
	for i := range stored.Mails {
		// The thread may have begun with another model.
		DropUnreadableImages(model, &stored.Mails[i].Note)
	}
	steps := stored.Conversation(result.Audience)

	limit := min(cmp.Or(lowered, c.MaxPromptTokens), c.limit(model))
	fitted, err := c.fit(model, job.Effort, steps, limit)
	if err != nil {
		return jobs.Prompt{}, err
	}
	if fitted.Tokens > limit && lowered > 0 {
		// A lowered limit is only a guess at the model's own.
		return jobs.Prompt{}, fmt.Errorf("%w: the mail alone has about %d tokens", llm.ErrContextOverflow, fitted.Tokens)
	}
	if fitted.Tokens > limit {
		return jobs.Prompt{}, fmt.Errorf("%w: the mail has %d tokens, and the limit is %d", llm.ErrContextOverflow, fitted.Tokens, limit)
	}
	result.Request = c.request(job.Effort, fitted.Messages)
	for _, step := range steps[fitted.LostTurns:] {
		if step.Answer == nil {
			result.Messages = append(result.Messages, step.Mail)
		} else {
			result.Answers = append(result.Answers, step.Job)
		}
	}
	if len(questions) == 1 && newest.Continue {
		result.Continues = lastAnswer(steps)
	}
	result.Details, err = json.Marshal(cuts{fitted.LostReasoning, fitted.LostTurns})
	return result, err
}

func lastAnswer(steps []thread.Step) int64 {
	for _, step := range slices.Backward(steps) {
		if step.Answer != nil {
			return step.Job
		}
	}
	return 0
}

// Reply writes the answer to everyone on the job's newest mail.
func (c *Client) Reply(ctx context.Context, job jobs.Job, answer jobs.Answer) (jobs.Outgoing, error) {
	_, questions, err := c.load(ctx, job)
	if err != nil {
		return jobs.Outgoing{}, err
	}
	var lost cuts
	if len(answer.Details) > 0 {
		if err := json.Unmarshal(answer.Details, &lost); err != nil {
			return jobs.Outgoing{}, err
		}
	}
	return c.Writer.Answer(reply.Answer{
		Job: job, Output: answer.Output, Questions: questions,
		LostReasoning: lost.Reasoning, LostTurns: lost.Turns, AttachReasoning: c.AttachReasoning,
	})
}

// Failure tells the asker alone.
func (c *Client) Failure(ctx context.Context, job jobs.Job, cause error) (jobs.Outgoing, error) {
	_, questions, err := c.load(ctx, job)
	if err != nil {
		return jobs.Outgoing{}, err
	}
	return c.Writer.Failure(questions[len(questions)-1], job, cause)
}

func (c *Client) load(ctx context.Context, job jobs.Job) (stored thread.Thread, questions []thread.Mail, err error) {
	err = c.Store.View(ctx, func(tx *jobs.Tx) error {
		stored, err = thread.Load(tx, job.Thread)
		return err
	})
	if questions = stored.Questions(job.ID); err == nil && len(questions) == 0 {
		err = fmt.Errorf("%w: the mail that asked it is no longer stored", llm.ErrInvalidRequest)
	}
	return stored, questions, err
}

func (c *Client) request(effort llm.Effort, messages []llm.Message) llm.Request {
	return llm.Request{
		Messages: messages, SharedMessages: prompt.SharedMessages, Effort: cmp.Or(effort, c.Effort),
		MaxTokens: c.MaxTokens, Temperature: c.Temperature, TopP: c.TopP,
	}
}

// limit bounds a prompt so that the model's context has room for an answer.
func (c *Client) limit(model llm.Model) int {
	if window := model.Info().ContextTokens; window > 0 {
		return min(c.MaxPromptTokens, window-min(c.MaxTokens, window/4))
	}
	return c.MaxPromptTokens
}

func (c *Client) fit(model llm.Model, effort llm.Effort, steps []thread.Step, limit int) (prompt.Fitted, error) {
	turns := make([]prompt.Turn, len(steps))
	for i, step := range steps {
		turns[i] = step.Turn
		turns[i].Received = step.Received.In(c.Writer.Zone)
	}
	persona := prompt.Persona{Name: c.Writer.From.Name, Instructions: c.Instructions}
	return prompt.Fit(persona, turns, limit, func(messages []llm.Message) (int, error) {
		return countTokens(model, c.request(effort, messages), limit)
	})
}
