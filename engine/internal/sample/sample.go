// Package sample picks the next token. A draw depends only on the logits, the seed and the position.
package sample

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// ErrNotFinite reports logits that no sound weights produce.
var ErrNotFinite = errors.New("the model's output is not a number: its weights are probably damaged; run 'nightmail model verify'")

// Settings shape the distribution.
type Settings struct {
	// Temperature zero is greedy.
	Temperature float64
	// TopP keeps the likeliest tokens that together reach this probability. Zero keeps all.
	TopP float64
	Seed uint64
}

// Check refuses settings that mean nothing.
func (s Settings) Check() error {
	if !(s.Temperature >= 0 && s.Temperature <= math.MaxFloat32) {
		return fmt.Errorf("the temperature is %v; it must be 0 or more", s.Temperature)
	}
	if !(s.TopP >= 0 && s.TopP <= 1) {
		return fmt.Errorf("top-p is %v; it must be from 0 to 1", s.TopP)
	}
	return nil
}

type candidate struct {
	id     int32
	weight float32
}

// Sampler holds scratch memory, so that Pick allocates only once.
type Sampler struct {
	candidates []candidate
	falloff    *falloff
}

// Pick draws the token that follows a sequence of the given length.
func (s *Sampler) Pick(logits []float32, settings Settings, position int) (int32, error) {
	best, finite := likeliest(logits)
	if !finite {
		return 0, ErrNotFinite
	}
	temperature := float32(settings.Temperature)
	if temperature == 0 {
		return int32(best), nil
	}

	if s.falloff == nil {
		s.falloff = newFalloff()
	}
	s.candidates = slices.Grow(s.candidates[:0], len(logits))
	total := 0.0
	for id, logit := range logits {
		weight := s.falloff.at((logits[best] - logit) / temperature)
		s.candidates = append(s.candidates, candidate{int32(id), weight})
		total += float64(weight)
	}
	candidates := s.candidates
	if settings.TopP > 0 && settings.TopP < 1 {
		candidates, total = nucleus(candidates, total, settings.TopP)
	}
	target, sum := uniform(settings.Seed, position)*total, 0.0
	for _, c := range candidates {
		if sum += float64(c.weight); sum > target {
			return c.id, nil
		}
	}
	return int32(best), nil
}

// nucleus keeps the fewest candidates that reach topP of the total, and returns their weight.
func nucleus(candidates []candidate, total, topP float64) ([]candidate, float64) {
	// All candidates below this floor together weigh less than what is cut, so they need no sorting.
	floor := (1 - topP) * total / float64(len(candidates))
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return float64(c.weight) < floor })
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.id, b.id))
	})
	sum := 0.0
	for i, c := range candidates {
		if sum += float64(c.weight); sum >= topP*total {
			return candidates[:i+1], sum
		}
	}
	return candidates, sum
}

// uniform is SplitMix64's output for a position in the seed's stream, in [0, 1).
func uniform(seed uint64, position int) float64 {
	return float64(scramble(scramble(seed)+uint64(position+1)*0x9e3779b97f4a7c15)>>11) / (1 << 53)
}

func scramble(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
