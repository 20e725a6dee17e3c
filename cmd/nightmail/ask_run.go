package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightmail/engine"
	"nightmail/internal/llm"
	"nightmail/internal/progress"
)

// askRun generates ask's answers and prints them.
type askRun struct {
	model                *engine.Engine
	term                 terminal
	json, logits, stream bool

	begin    time.Time
	prefill  *progress.Bar
	thinking bool
}

// askResult is a line of ask --json.
type askResult struct {
	PromptIDs      []int32    `json:"prompt_ids"`
	IDs            []int32    `json:"ids"`
	Text           string     `json:"text"`
	Reasoning      string     `json:"reasoning"`
	Finish         llm.Finish `json:"finish"`
	LoadSeconds    float64    `json:"load_seconds"`
	PrefillSeconds float64    `json:"prefill_seconds"`
	DecodeSeconds  float64    `json:"decode_seconds"`
	BytesRead      int64      `json:"bytes_read"`
	Logits         []float32  `json:"logits,omitempty"`

	sequence *engine.Sequence
}

func (r *askRun) answer(ctx context.Context, q question, loading time.Duration) error {
	r.begin = time.Now()
	loadedBytes := r.model.Stats().BytesRead
	sequences, err := q.start(ctx, r.model)
	if err != nil {
		return err
	}
	var results []*askResult
	promptTokens := 0
	for _, s := range sequences {
		results = append(results, &askResult{PromptIDs: s.PromptIDs(), LoadSeconds: loading.Seconds(), sequence: s})
		promptTokens += s.Output().PromptTokens
	}
	r.prefill = progress.New(r.term.err, "Reading the prompt", int64(promptTokens), "tokens")
	defer r.prefill.Close()
	if err := r.generate(ctx, slices.Clone(results)); err != nil {
		return err
	}
	for _, result := range results {
		out := result.sequence.Output()
		result.Text, result.Reasoning, result.BytesRead = out.Content, out.Reasoning, r.model.Stats().BytesRead-loadedBytes
		if err := r.print(result, out); err != nil {
			return err
		}
	}
	return nil
}

func (r *askRun) generate(ctx context.Context, running []*askResult) error {
	var sequences []llm.Sequence
	for len(running) > 0 {
		sequences = sequences[:0]
		for _, result := range running {
			sequences = append(sequences, result.sequence)
		}
		steps, err := r.model.Step(ctx, sequences)
		if err != nil {
			return err
		}
		for i, step := range steps {
			if step.Err != nil {
				return step.Err
			}
			r.record(running[i], step)
		}
		running = slices.DeleteFunc(running, func(result *askResult) bool { return result.Finish != "" })
	}
	return nil
}

func (r *askRun) record(result *askResult, step llm.Progress) {
	elapsed := time.Since(r.begin).Seconds()
	if result.IDs == nil {
		r.prefill.Add(int64(step.Prefilled))
		result.PrefillSeconds = elapsed
		if r.logits {
			result.Logits = slices.Clone(result.sequence.Logits())
		}
	}
	result.DecodeSeconds, result.Finish = elapsed-result.PrefillSeconds, step.Finish
	for _, token := range step.Tokens {
		result.IDs = append(result.IDs, token.ID)
		if r.stream && token.Text != "" {
			r.show(token)
		}
	}
}

func (r *askRun) show(token llm.Token) {
	r.prefill.Close()
	if token.Channel == llm.Thought {
		r.thinking = true
		fmt.Fprint(r.term.err, token.Text)
		return
	}
	if r.thinking {
		r.thinking = false
		fmt.Fprint(r.term.err, "\n\n")
	}
	fmt.Fprint(r.term.out, token.Text)
}

func (r *askRun) print(result *askResult, out llm.Output) (err error) {
	r.prefill.Close()
	switch {
	case r.json:
		return json.NewEncoder(r.term.out).Encode(result)
	case r.stream:
		_, err = fmt.Fprintln(r.term.out)
		if out.Finish == llm.FinishLength {
			fmt.Fprintf(r.term.err, "Cut off after %d tokens: raise --max-tokens, or lower --effort.\n", out.Tokens)
		}
	default:
		_, err = fmt.Fprintln(r.term.out, strings.ReplaceAll(strings.Trim(fmt.Sprint(result.IDs), "[]"), " ", ","))
	}
	fmt.Fprintf(r.term.err, "%s: %d prompt tokens in %.1f s, %d tokens in %.1f s more.\n",
		out.Model, out.PromptTokens, result.PrefillSeconds, out.Tokens, result.DecodeSeconds)
	return err
}
