package decode

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nightmail/engine/internal/forward"
	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/sample"
	"nightmail/engine/internal/vision"
	"nightmail/engine/internal/weights"
	"nightmail/internal/compute"
)

var errClosed = errors.New("the sequence is closed")

// Runner is a loaded model. It belongs to one goroutine.
type Runner struct {
	Model *forward.Model
	Tower *vision.Tower
	// Guessing and Drafting decide whether experts are read ahead and tokens are speculated.
	Guessing, Drafting Trial

	checkpoint *Checkpoint
	plan       plan.Plan
	device     compute.Device
	set        *weights.Set
	sampler    sample.Sampler
	open       map[*Sequence]bool

	spans    []forward.Span
	stepping []*Sequence
}

// Load reads the weights that the plan keeps in memory.
func Load(ctx context.Context, c *Checkpoint, p plan.Plan, device compute.Device, report func(done, total int64)) (*Runner, error) {
	set, err := weights.Load(ctx, c.catalog, p, device, report)
	if err != nil {
		return nil, err
	}
	model, err := forward.New(c.Language, set, device, p.Rows, logitRows(p.Sequences))
	if err != nil {
		set.Close()
		return nil, err
	}
	return &Runner{
		Model: model, Tower: &vision.Tower{C: c.Tower, Set: set, Device: device, Scratch: model.Scratch()},
		checkpoint: c, plan: p, device: device, set: set, open: map[*Sequence]bool{},
	}, nil
}

// Idle reports whether no sequence is open.
func (r *Runner) Idle() bool { return len(r.open) == 0 }

// Waited is how long the device has stood idle for the drives.
func (r *Runner) Waited() time.Duration { return r.set.Waited() }

// Close closes all sequences and frees the weights. The device stays open.
func (r *Runner) Close() {
	for s := range r.open {
		s.Close()
	}
	r.set.Close()
	r.Model.Close()
}

// Step runs one pass. Each sequence that has computed all its inputs by then gives its Sink one or more tokens.
// After an error the sequences are closed.
func (r *Runner) Step(ctx context.Context, sequences []*Sequence) error {
	err := r.step(ctx, sequences)
	if err != nil {
		for _, s := range sequences {
			s.Close()
		}
	}
	return err
}

func (r *Runner) step(ctx context.Context, sequences []*Sequence) error {
	if err := r.schedule(ctx, sequences); err != nil || len(r.spans) == 0 {
		return err
	}
	decoding, again := true, false
	for _, s := range r.stepping {
		decoding = decoding && s.decoding()
		again = again || len(s.inputs)+1 < s.capacity || s.Pending() > s.Computed
	}
	drafted := decoding && len(r.spans) == 1 && r.draft()
	guessing := decoding && !drafted && r.Guessing.Use(len(r.spans))

	start := time.Now()
	logits, err := r.Model.Pass(ctx, r.spans, forward.Hints{Again: again, Guess: guessing})
	if err != nil {
		return err
	}
	tokens := 0
	for i, s := range r.stepping {
		n := r.spans[i].Logits * r.checkpoint.Language.Vocabulary
		tokens += r.sample(s, &r.spans[i], logits[:n])
		logits = logits[n:]
	}
	if decoding && tokens > 0 {
		seconds := time.Since(start).Seconds()
		if len(r.spans) == 1 {
			r.Drafting.Record(drafted, seconds, tokens)
		}
		if !drafted {
			r.Guessing.Record(guessing, seconds, tokens)
		}
	}
	return nil
}

// schedule shares the pass's rows out. Every sequence gets one, so that none stalls behind a long prompt;
// prompts take the rest in order.
func (r *Runner) schedule(ctx context.Context, sequences []*Sequence) error {
	r.spans, r.stepping = r.spans[:0], r.stepping[:0]
	spare := r.plan.Rows - len(sequences)
	for _, s := range sequences {
		if !r.open[s] {
			return errClosed
		}
		done := s.state.Positions()
		end := min(len(s.inputs), done+1+spare)
		if done < s.pause {
			end = min(end, s.pause)
		}
		features, err := s.features(ctx, done, end)
		if err != nil {
			return err
		}
		if s.Err != nil {
			continue
		}
		s.Computed = end - done
		spare -= s.Computed - 1
		span := forward.Span{State: s.state, Inputs: s.inputs[done:end], Features: features}
		if end == len(s.inputs) {
			span.Logits = 1
		}
		r.spans, r.stepping = append(r.spans, span), append(r.stepping, s)
	}
	return nil
}

// sample draws a token from each row of logits for as long as the span's draft foretold the one before.
// A draw depends only on its position, so the tokens are those that single steps would give.
func (r *Runner) sample(s *Sequence, span *forward.Span, logits []float32) (tokens int) {
	vocabulary := r.checkpoint.Language.Vocabulary
	for tokens < span.Logits {
		s.Logits = logits[tokens*vocabulary:][:vocabulary]
		id, err := r.sampler.Pick(s.Logits, s.sampling, len(s.inputs))
		if err != nil {
			s.Err = fmt.Errorf("at position %d: %w", len(s.inputs), err)
			return 0
		}
		s.inputs, s.sampled = append(s.inputs, id), true
		tokens++
		if more := s.sink(id); !more || tokens == span.Logits || id != span.Inputs[tokens] {
			break
		}
	}
	if span.Tentative {
		r.Model.Commit(s.state, tokens)
	}
	return tokens
}
