package prompt

import (
	"slices"
	"sort"

	"nightmail/internal/llm"
)

// Fitted is a conversation cut to a limit.
type Fitted struct {
	Messages []llm.Message
	// Tokens is above the limit when the last turn alone is.
	Tokens int
	// LostReasoning and LostTurns count what was left out.
	LostReasoning, LostTurns int
}

// Fit words the turns within a limit of tokens. It leaves out the oldest reasoning first, then the oldest
// turns, and never the last turn.
func Fit(persona Persona, turns []Turn, limit int, count func([]llm.Message) (int, error)) (Fitted, error) {
	var failure error
	measure := func(cuts int) Fitted {
		fitted := cut(persona, turns, cuts)
		if failure == nil {
			fitted.Tokens, failure = count(fitted.Messages)
		}
		return fitted
	}
	fitted := measure(0)
	if fitted.Tokens > limit {
		most := reasonings(turns) + len(turns) - 1
		fitted = measure(sort.Search(most, func(cuts int) bool { return measure(cuts).Tokens <= limit }))
	}
	return fitted, failure
}

func (t Turn) hasReasoning() bool { return t.Answer != nil && t.Answer.Reasoning != "" }

func reasonings(turns []Turn) (count int) {
	for _, turn := range turns {
		if turn.hasReasoning() {
			count++
		}
	}
	return count
}

// cut makes so many cuts, each of one reasoning or, once none is left, of one turn.
func cut(persona Persona, turns []Turn, cuts int) Fitted {
	var fitted Fitted
	turns = slices.Clone(turns)
	for i, turn := range turns {
		if turn.hasReasoning() && fitted.LostReasoning < cuts {
			turns[i].Answer = &Answer{Content: turn.Answer.Content}
			fitted.LostReasoning++
		}
	}
	fitted.LostTurns = cuts - fitted.LostReasoning
	// An answer makes no sense without its question.
	for fitted.LostTurns < len(turns)-1 && turns[fitted.LostTurns].Answer != nil {
		fitted.LostTurns++
	}
	fitted.Messages = Messages(persona, turns[fitted.LostTurns:])
	return fitted
}
