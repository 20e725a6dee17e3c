package forward

import (
	"cmp"
	"slices"

	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/weights"
	"nightmail/internal/compute/fmath"
)

// router chooses each position's experts on the host, and groups the choices by expert.
type router struct {
	c *k3.Text
	// scores is [positions, experts], before the sigmoid.
	scores []float32

	// chosen, weights and resultRows are [positions, chosen experts], ascending by expert in each row.
	chosen, resultRows []int32
	weights            []float32
	// assignments give each expert in use a run of result rows; sources is the position behind each such row.
	assignments []weights.Assignment
	sources     []int32

	top  []choice
	next []int32 // by expert
}

type choice struct {
	expert        int32
	score, biased float32
}

func newRouter(c *k3.Text) router {
	return router{
		c: c, top: make([]choice, 0, c.ChosenExperts+1), next: make([]int32, c.Experts),
		assignments: make([]weights.Assignment, 0, c.Experts),
	}
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// scoresFor returns the place for the scores of a pass.
func (r *router) scoresFor(rows int) []float32 {
	r.scores = resize(r.scores, rows*r.c.Experts)
	return r.scores
}

// best returns a position's n experts with the largest biased score, best first. The lower id wins a tie.
func (r *router) best(row int, bias []float32, n int) []choice {
	top := r.top[:0]
	for expert, logit := range r.scores[row*r.c.Experts:][:r.c.Experts] {
		score := fmath.Sigmoid(logit)
		c := choice{int32(expert), score, score + bias[expert]}
		at := len(top)
		for at > 0 && c.biased > top[at-1].biased {
			at--
		}
		if at < n {
			top = slices.Insert(top, at, c)
			top = top[:min(len(top), n)]
		}
	}
	return top
}

func (r *router) route(bias []float32) {
	r.chosen, r.weights = r.chosen[:0], r.weights[:0]
	for row := range len(r.scores) / r.c.Experts {
		top := r.best(row, bias, r.c.ChosenExperts)
		slices.SortFunc(top, func(a, b choice) int { return cmp.Compare(a.expert, b.expert) })
		var total float32
		for _, c := range top {
			total += c.score
		}
		for _, c := range top {
			r.chosen = append(r.chosen, c.expert)
			r.weights = append(r.weights, c.score/(total+1e-20)*r.c.RoutedScale)
		}
	}
	r.group()
}

// group is a counting sort of the choices by expert.
func (r *router) group() {
	clear(r.next)
	for _, expert := range r.chosen {
		r.next[expert]++
	}
	r.assignments = r.assignments[:0]
	first := int32(0)
	for expert, rows := range r.next {
		if rows > 0 {
			r.assignments = append(r.assignments, weights.Assignment{Expert: expert, First: int(first), Rows: int(rows)})
		}
		r.next[expert] = first
		first += rows
	}
	r.resultRows, r.sources = resize(r.resultRows, len(r.chosen)), resize(r.sources, len(r.chosen))
	for i, expert := range r.chosen {
		r.resultRows[i] = r.next[expert]
		r.sources[r.next[expert]] = int32(i / r.c.ChosenExperts)
		r.next[expert]++
	}
}
