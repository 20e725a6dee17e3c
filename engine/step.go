package engine

import (
	"context"
	"errors"

	"nightmail/internal/llm"
)

// Step advances the sequences by one pass over the weights.
func (e *Engine) Step(ctx context.Context, sequences []llm.Sequence) ([]llm.Progress, error) {
	if e.runner == nil {
		return nil, errors.New("the sequences were closed with the back end")
	}
	e.stepping, e.progress = e.stepping[:0], e.progress[:0]
	for _, sequence := range sequences {
		s := sequence.(*Sequence)
		if s.beforePass(); s.active() {
			e.stepping = append(e.stepping, s.run)
		}
	}
	if err := e.runner.Step(ctx, e.stepping); err != nil {
		e.dropBrokenDevice()
		return nil, err
	}
	for _, sequence := range sequences {
		e.progress = append(e.progress, sequence.(*Sequence).afterPass())
	}
	return e.progress, nil
}

// dropBrokenDevice lets the next Start open a new device, since a device's error sticks.
func (e *Engine) dropBrokenDevice() {
	if e.device.Wait() != nil {
		e.unload()
	}
}
