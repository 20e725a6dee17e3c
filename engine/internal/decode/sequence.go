package decode

import (
	"context"
	"fmt"

	"nightmail/engine/internal/forward"
	"nightmail/engine/internal/sample"
	"nightmail/internal/llm"
)

// Request starts a sequence.
type Request struct {
	Prompt *Prompt
	// Resumed is output of an earlier run; it counts towards MaxTokens.
	Resumed []int32
	// MaxTokens bounds the output. Zero, or more than the context leaves, means what the context leaves.
	MaxTokens int
	Sampling  sample.Settings
	// Pause ends a pass at this position of the prompt, so that the state there can be saved.
	Pause int
	// Sink gets each sampled token, and says whether the same pass may add another.
	Sink func(id int32) (more bool)
}

// Sequence is a prompt and the output so far.
type Sequence struct {
	// Computed is how many inputs the last Step took in, apart from a draft.
	Computed int
	// Logits chose the latest token. They are valid until the runner's next Step.
	Logits []float32
	// Err is a failure of this sequence alone. It must not be stepped again.
	Err error

	runner   *Runner
	prompt   *Prompt
	inputs   []int32
	capacity int
	pause    int
	sampling sample.Settings
	sink     func(int32) bool
	sampled  bool
	state    *forward.State
	draft    [forward.MaxTentative]int32

	// seen holds the features of the image that a pass ended in.
	seen struct {
		start    int
		features []float32
	}
}

// Start opens a sequence without computing anything.
func (r *Runner) Start(req Request) (*Sequence, error) {
	if err := req.Sampling.Check(); err != nil {
		return nil, fmt.Errorf("%w: %w", llm.ErrInvalidRequest, err)
	}
	if err := r.checkpoint.checkIDs(req.Resumed); err != nil {
		return nil, err
	}
	if len(r.open) == r.plan.Sequences {
		return nil, fmt.Errorf("the memory plan has room for only %d open sequences", r.plan.Sequences)
	}
	prompt, known := req.Prompt.Len(), req.Prompt.Len()+len(req.Resumed)
	if prompt >= r.plan.Context || known > r.plan.Context {
		return nil, fmt.Errorf("%w: it has %d tokens and the context holds %d", llm.ErrContextOverflow, known, r.plan.Context)
	}
	s := &Sequence{runner: r, prompt: req.Prompt, capacity: r.plan.Context, pause: req.Pause, sampling: req.Sampling, sink: req.Sink}
	if req.MaxTokens > 0 {
		s.capacity = max(known, prompt+min(req.MaxTokens, r.plan.Context-prompt))
	}
	s.inputs = append(append(make([]int32, 0, s.capacity), req.Prompt.inputs...), req.Resumed...)
	var err error
	if s.state, err = r.Model.NewState(s.capacity); err != nil {
		return nil, err
	}
	r.open[s] = true
	return s, nil
}

// Output is the tokens after the prompt.
func (s *Sequence) Output() []int32 { return s.inputs[s.prompt.Len():] }

// Full reports whether the output has reached its bound.
func (s *Sequence) Full() bool { return len(s.inputs) == s.capacity }

// Force appends a token that was not sampled. The sequence must not be Full.
func (s *Sequence) Force(id int32) { s.inputs = append(s.inputs, id) }

// Positions counts the inputs that have been computed.
func (s *Sequence) Positions() int { return s.state.Positions() }

// Pending counts the inputs that are yet to be computed.
func (s *Sequence) Pending() int { return len(s.inputs) - s.Positions() }

// Prefilling reports whether the sequence is yet to sample its first token of this run.
func (s *Sequence) Prefilling() bool { return !s.sampled }

// decoding reports whether all that is left to compute is the token sampled last.
func (s *Sequence) decoding() bool { return s.sampled && s.Pending() == 1 }

// Close frees the sequence's state. It may be called again.
func (s *Sequence) Close() {
	if s.runner.open[s] {
		delete(s.runner.open, s)
		s.state.Free()
	}
}

// features returns the image rows among positions [first, end), running the tower as images come up. A file
// that cannot be decoded fails only this sequence.
func (s *Sequence) features(ctx context.Context, first, end int) (rows []float32, _ error) {
	hidden := s.runner.checkpoint.Language.Hidden
	for _, image := range s.prompt.images {
		from, to := max(first-image.start, 0), min(end-image.start, image.Tokens)
		if from >= to {
			continue
		}
		if s.seen.features == nil || s.seen.start != image.start {
			pixels, err := image.Decode()
			if err != nil {
				s.Err = fmt.Errorf("%w: %w", llm.ErrInvalidRequest, err)
				return nil, nil
			}
			if s.seen.features, err = s.runner.Tower.Encode(ctx, pixels); err != nil {
				return nil, err
			}
			s.seen.start = image.start
		}
		rows = append(rows, s.seen.features[from*hidden:to*hidden]...)
		if to == image.Tokens {
			s.seen.features = nil
		}
	}
	return rows, nil
}
