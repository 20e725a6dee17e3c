package decode

import "nightmail/engine/internal/forward"

const (
	// minMatch is the shortest repeat of the latest tokens that is taken as the start of a quotation.
	minMatch = 3
	// maxMatch is where a longer repeat stops being more convincing.
	maxMatch = 2 * forward.MaxTentative
)

// draft extends the pass's only span with a guess at the tokens to come, and reports whether it did.
func (r *Runner) draft() bool {
	s, span := r.stepping[0], &r.spans[0]
	guess := continuation(s.inputs)
	guess = guess[:min(len(guess), forward.MaxTentative-1, s.capacity-len(s.inputs)-1)]
	if len(guess) == 0 || !r.Drafting.Use(1) {
		return false
	}
	span.Inputs = append(append(s.draft[:0], span.Inputs...), guess...)
	span.Logits, span.Tentative = len(span.Inputs), true
	return true
}

// continuation finds the latest of the longest earlier repeats of the sequence's end, and returns what followed
// it. Every drafted token costs the reading of its experts, so a short repeat earns only a short draft.
func continuation(inputs []int32) []int32 {
	last := len(inputs) - 1
	best, bestEnd := minMatch-1, -1
	for end := last - 1; end >= 0 && best < maxMatch; end-- {
		n := 0
		for n <= end && n < maxMatch && inputs[end-n] == inputs[last-n] {
			n++
		}
		if n > best {
			best, bestEnd = n, end
		}
	}
	if bestEnd < 0 {
		return nil
	}
	guess := inputs[bestEnd+1:]
	guess = guess[:min(len(guess), best-1)]
	for i, id := range guess {
		if id < 0 { // part of an image
			return guess[:i]
		}
	}
	return guess
}
