package schedule

import "slices"

// Lengths are what to expect of an answer, in tokens.
type Lengths struct {
	Thought, Response int
	// LongResponse is what a deadline leaves time for.
	LongResponse int
	// MaxThought, if set, is where the thought is closed in any case.
	MaxThought int
}

// Sample is a finished answer.
type Sample struct {
	Thought, Response int
	// Cut says that the thought would have gone on.
	Cut bool
}

// enoughSamples is how many answers outweigh the first guess.
const enoughSamples = 3

// Learn gives the lengths to expect after the given answers. Until there are enough, it guesses.
func Learn(samples []Sample, guess Lengths) Lengths {
	var thoughts, responses []int
	for _, sample := range samples {
		responses = append(responses, sample.Response)
		if !sample.Cut {
			thoughts = append(thoughts, sample.Thought)
		}
	}
	if len(thoughts) >= enoughSamples {
		guess.Thought = quantile(thoughts, 0.5)
	}
	if len(responses) >= enoughSamples {
		guess.Response = quantile(responses, 0.5)
		guess.LongResponse = max(quantile(responses, 0.95)*5/4, 2*guess.Response)
	}
	return guess
}

// FirstGuess is what to expect on a machine that has answered nothing.
func FirstGuess() Lengths { return Lengths{Thought: 3000, Response: 600, LongResponse: 1500} }

func quantile(values []int, q float64) int {
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

// Within fits the lengths into a limit on the whole output. Zero is no limit.
func (l Lengths) Within(maxTokens int) Lengths {
	if maxTokens > 0 {
		l.MaxThought = ThoughtLimit(maxTokens)
		l.Thought = min(l.Thought, l.MaxThought)
		l.LongResponse = min(l.LongResponse, maxTokens)
		l.Response = min(l.Response, maxTokens-l.Thought)
	}
	return l
}

// ThoughtLimit is where a thought is closed so that a response fits into maxTokens. It depends on nothing
// measured, so that a resumed answer is cut where an unbroken one is.
func ThoughtLimit(maxTokens int) int {
	return maxTokens - max(maxTokens/4, min(maxTokens/2, 256))
}
