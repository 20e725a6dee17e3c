package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"nightmail/engine"
	"nightmail/internal/llm"
	"nightmail/internal/progress"
)

// Default lengths: an answer thinks for thousands of tokens, while bare ids never stop by themselves.
const (
	defaultAnswerTokens = 32000
	defaultIDTokens     = 16
)

type askCommand struct {
	Text []string `arg:"" optional:"" help:"The question. Without it, or with -, standard input is read."`
	engineFlags
	fetchFlags
	IDs         []string `name:"ids" sep:"none" placeholder:"1,2,3" help:"Token ids in place of the text: no chat format, and exactly --max-tokens tokens. Repeat it for a batch."`
	Image       []string `sep:"none" placeholder:"FILE" help:"A PNG, JPEG, GIF or WebP file. May be repeated."`
	MaxTokens   *int     `placeholder:"N" help:"Most tokens to generate, thought included (32000; with --ids, 16)."`
	Temperature float64  `default:"1" help:"0 is greedy."`
	TopP        float64  `default:"1" help:"Sample from the likeliest tokens that reach this probability."`
	Seed        uint64   `placeholder:"N" help:"The same seed gives the same answer."`
	Effort      string   `enum:"low,high,max" default:"max" help:"How much to think: low, high or max."`
	JSON        bool     `name:"json" help:"Print a line of JSON for each prompt."`
	Logits      bool     `help:"With --json, add the logits after the prompt's last token."`
}

func (*askCommand) Help() string {
	return `The answer streams to standard output, and the thought to standard error.

Examples:
  nightmail ask "Why is the sky blue?" --model /mnt/ssd1/k3 --model /mnt/ssd2/k3
  nightmail ask "What does this say?" --image letter.jpg --model /mnt/ssd1/k3
  nightmail ask --ids 1008,10484,318,15383,387 --max-tokens 1 --temperature 0 --json --model /mnt/ssd1/k3`
}

func (c *askCommand) Validate() error {
	switch {
	case len(c.IDs) > 0 && len(c.Text) > 0:
		return errors.New("give either a question or --ids, not both")
	case c.MaxTokens != nil && *c.MaxTokens < 1:
		return errors.New("--max-tokens must be 1 or more")
	case !(c.Temperature >= 0):
		return errors.New("--temperature must be 0 or more")
	case !(c.TopP > 0 && c.TopP <= 1):
		return errors.New("--top-p must be above 0 and at most 1")
	case c.Logits && !c.JSON:
		return errors.New("--logits needs --json")
	}
	return nil
}

// question is what ask was given: text in req, or prompts of ids.
type question struct {
	req     llm.Request
	prompts [][]int32
	images  [][]byte
}

func (c *askCommand) Run(ctx context.Context, term terminal) error {
	q, err := c.question(term.in)
	if err != nil {
		return err
	}
	begin := time.Now()
	bar := progress.New(term.err, "Loading", 0, progress.Bytes)
	defer bar.Close()
	opts := c.options(term)
	opts.Loading = bar.Set
	q.size(&opts)
	if err := c.fetchMissing(ctx, &opts); err != nil {
		return err
	}
	model, err := engine.Open(opts)
	if err != nil {
		return err
	}
	defer model.Close()
	fmt.Fprintln(term.err, "Plan:", model.Plan())
	if err := q.check(model); err != nil {
		return err
	}
	if err := model.Load(ctx); err != nil {
		return err
	}
	bar.Close()

	run := askRun{model: model, term: term, json: c.JSON, logits: c.Logits, stream: !c.JSON && q.prompts == nil}
	return run.answer(ctx, q, time.Since(begin))
}

func (c *askCommand) question(stdin io.Reader) (question, error) {
	q := question{req: llm.Request{
		MaxTokens: defaultAnswerTokens, Temperature: c.Temperature, TopP: c.TopP, Seed: c.Seed, Effort: llm.Effort(c.Effort),
	}}
	for _, list := range c.IDs {
		ids, err := parseIDs(list)
		if err != nil {
			return q, err
		}
		q.prompts, q.req.MaxTokens = append(q.prompts, ids), defaultIDTokens
	}
	if c.MaxTokens != nil {
		q.req.MaxTokens = *c.MaxTokens
	}
	turn := llm.Message{Role: llm.User}
	for _, path := range c.Image {
		file, err := os.ReadFile(path)
		if err != nil {
			return q, fmt.Errorf("--image: %w", err)
		}
		q.images, turn.Parts = append(q.images, file), append(turn.Parts, llm.Part{Image: file})
	}
	if q.prompts != nil {
		return q, nil
	}
	text, err := c.text(stdin)
	q.req.Messages = []llm.Message{{Role: llm.User, Parts: append(turn.Parts, llm.Part{Text: text})}}
	return q, err
}

func (c *askCommand) text(stdin io.Reader) (string, error) {
	text := strings.Join(c.Text, " ")
	if text == "-" || (text == "" && !isTerminal(stdin)) {
		var err error
		if text, err = readText(stdin); err != nil {
			return "", err
		}
		text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	}
	if strings.TrimSpace(text) == "" && len(c.Image) == 0 {
		return "", errors.New("there is no question: give it as an argument or on standard input, or use --ids")
	}
	return text, nil
}

// parseIDs takes commas or spaces, with or without the brackets that "model tokenize" prints.
func parseIDs(list string) ([]int32, error) {
	var ids []int32
	for _, field := range strings.Fields(strings.ReplaceAll(strings.Trim(list, "[] \r\n"), ",", " ")) {
		id, err := strconv.ParseInt(field, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("--ids: %q is not a token id", field)
		}
		ids = append(ids, int32(id))
	}
	if ids == nil {
		return nil, errors.New("--ids is empty")
	}
	return ids, nil
}

// size tells the memory plan what this run needs, which leaves the rest to the weights.
func (q question) size(opts *engine.Options) {
	opts.Sequences = max(1, len(q.prompts))
	if len(q.images) == 0 {
		opts.ImageTokens = -1
	}
	for _, ids := range q.prompts {
		opts.ContextTokens = max(opts.ContextTokens, len(ids)+len(q.images)*engine.DefaultImageTokens+min(q.req.MaxTokens, 1<<30))
	}
}

// check finds a mistake in a text question before the minutes of loading.
func (q question) check(model *engine.Engine) error {
	if q.prompts != nil {
		return nil
	}
	tokens, err := model.CountTokens(q.req)
	if limit := model.Info().ContextTokens; err == nil && tokens >= limit {
		return fmt.Errorf("the question has %d tokens, but this much memory holds a context of only %d", tokens, limit)
	}
	return err
}

func (q question) start(ctx context.Context, model *engine.Engine) ([]*engine.Sequence, error) {
	if q.prompts == nil {
		sequence, err := model.Start(ctx, q.req, llm.Resume{})
		if err != nil {
			return nil, err
		}
		return []*engine.Sequence{sequence.(*engine.Sequence)}, nil
	}
	var sequences []*engine.Sequence
	for _, ids := range q.prompts {
		sequence, err := model.StartIDs(ctx, ids, q.images, q.req)
		if err != nil {
			return nil, err
		}
		sequences = append(sequences, sequence)
	}
	return sequences, nil
}
