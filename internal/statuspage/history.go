package statuspage

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nightmail/expertstore"
	"nightmail/internal/llm"
)

const (
	sampleEvery = 10 * time.Second
	// The plots cover two hours. A point averages a minute, since a token may take many seconds.
	keptSamples, smoothing = 720, 6
)

type history struct {
	generated, prefilled atomic.Int64

	mu      sync.Mutex
	samples []sample
}

// sample holds running totals.
type sample struct {
	at        time.Time
	generated int64
	drives    []expertstore.DriveStats
}

// Count returns the model with its tokens counted for the page. It keeps nil as it is.
func (p *Page) Count(model llm.Model) llm.Model {
	if model == nil {
		return nil
	}
	return counted{model, &p.history}
}

type counted struct {
	llm.Model
	history *history
}

func (c counted) Step(ctx context.Context, sequences []llm.Sequence) ([]llm.Progress, error) {
	steps, err := c.Model.Step(ctx, sequences)
	for _, step := range steps {
		c.history.generated.Add(int64(len(step.Tokens)))
		c.history.prefilled.Add(int64(step.Prefilled))
	}
	return steps, err
}

// Record samples the totals for the plots until the context ends.
func (p *Page) Record(ctx context.Context) error {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		p.sample(time.Now())
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (p *Page) sample(at time.Time) {
	h := &p.history
	s := sample{at: at, generated: h.generated.Load()}
	if p.engine != nil {
		s.drives = p.engine.Stats().Drives
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(slices.Delete(h.samples, 0, max(0, len(h.samples)+1-keptSamples)), s)
}

// plot is a rate over time. A point is Unix seconds and a value.
type plot struct {
	Title  string       `json:"title"`
	Unit   string       `json:"unit"`
	Points [][2]float64 `json:"points"`
}

func (h *history) plots() []plot {
	h.mu.Lock()
	defer h.mu.Unlock()
	plots := []plot{h.rate("Tokens", "a second", func(s sample) float64 { return float64(s.generated) })}
	if len(h.samples) == 0 {
		return plots
	}
	for i, drive := range h.samples[0].drives {
		plots = append(plots, h.rate(drive.Dir, "GB/s", func(s sample) float64 { return float64(s.drives[i].BytesRead) / 1e9 }))
	}
	return plots
}

func (h *history) rate(title, unit string, total func(sample) float64) plot {
	p := plot{Title: title, Unit: unit, Points: [][2]float64{}}
	for i := 1; i < len(h.samples); i++ {
		from, to := h.samples[max(0, i-smoothing)], h.samples[i]
		p.Points = append(p.Points, [2]float64{float64(to.at.Unix()), (total(to) - total(from)) / to.at.Sub(from.at).Seconds()})
	}
	return p
}
