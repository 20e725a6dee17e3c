package engine

import (
	"context"
	"errors"
	"fmt"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/sample"
	"nightmail/internal/chat"
	"nightmail/internal/llm"
)

var errNoTokenizer = errors.New("the model's folder lacks tiktoken.model or tokenizer_config.json, which text needs")

// CountTokens gives a prompt's length, images included.
func (e *Engine) CountTokens(req llm.Request) (int, error) {
	_, prompt, err := e.encode(req)
	if err != nil {
		return 0, err
	}
	return prompt.Len(), nil
}

func (e *Engine) encode(req llm.Request) (chat.Prompt, *decode.Prompt, error) {
	if e.format == nil {
		return chat.Prompt{}, nil, errNoTokenizer
	}
	encoded, err := e.format.Encode(req, func(file []byte) (w, h int, err error) {
		picture, err := e.checkpoint.Measure(file)
		if err != nil {
			return 0, 0, err
		}
		return picture.Width, picture.Height, nil
	})
	if err != nil {
		return encoded, nil, err
	}
	prompt, err := e.checkpoint.NewPrompt(encoded.IDs, encoded.Images)
	return encoded, prompt, err
}

// Start opens a conversation's next turn. The result is a *Sequence.
func (e *Engine) Start(ctx context.Context, req llm.Request, resume llm.Resume) (llm.Sequence, error) {
	encoded, prompt, err := e.encode(req)
	if err != nil {
		return nil, err
	}
	s := &Sequence{
		promptIDs: encoded.IDs, parser: e.format.NewParser(!req.NoThinking),
		thinkingTokens: req.ThinkingTokens, shared: prompt.Position(encoded.Shared),
	}
	if err := e.start(ctx, s, prompt, req, resume); err != nil {
		return nil, err
	}
	return s, nil
}

// StartIDs opens a sequence on bare token ids: no chat format, no stop token, exactly req.MaxTokens tokens.
// Of req it takes only that and the sampling settings. The images replace the placeholder ids in order.
func (e *Engine) StartIDs(ctx context.Context, ids []int32, images [][]byte, req llm.Request) (*Sequence, error) {
	prompt, err := e.checkpoint.NewPrompt(ids, images)
	if err != nil {
		return nil, err
	}
	if req.MaxTokens > e.info.ContextTokens-prompt.Len() {
		return nil, fmt.Errorf("%w: it has %d tokens, %d are to follow, and the context holds %d",
			llm.ErrContextOverflow, prompt.Len(), req.MaxTokens, e.info.ContextTokens)
	}
	s := &Sequence{promptIDs: ids}
	if err := e.start(ctx, s, prompt, req, llm.Resume{}); err != nil {
		return nil, err
	}
	return s, nil
}

func (e *Engine) start(ctx context.Context, s *Sequence, prompt *decode.Prompt, req llm.Request, resume llm.Resume) (err error) {
	if err := e.Load(ctx); err != nil {
		return err
	}
	s.engine, s.promptTokens = e, prompt.Len()
	s.run, err = e.runner.Start(decode.Request{
		Prompt: prompt, Resumed: resume.Tokens, MaxTokens: req.MaxTokens, Pause: s.shared, Sink: s.take,
		Sampling: sample.Settings{Temperature: req.Temperature, TopP: req.TopP, Seed: req.Seed},
	})
	if err != nil {
		e.dropBrokenDevice()
		return err
	}
	for _, id := range resume.Tokens {
		s.parser.Feed(id)
	}
	return s.run.Restore(resume.Snapshots)
}
