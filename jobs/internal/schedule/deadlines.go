package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// caution stretches every measured time, and sendingSeconds is left for the mail to go out.
	caution        = 1.1
	sendingSeconds = 5
	// longThought is how much longer than usual the thoughts of waiting jobs are allowed for.
	longThought = 2
)

// allowance is the time left over when everything due by then is done.
type allowance struct{ due, seconds float64 }

// borrow takes time from every deadline before due, if all of them can spare it.
func borrow(spare []allowance, due, seconds float64) bool {
	before, _ := slices.BinarySearchFunc(spare, due, func(a allowance, due float64) int { return cmp.Compare(a.due, due) })
	if slices.ContainsFunc(spare[:before], func(a allowance) bool { return a.seconds < seconds }) {
		return false
	}
	for i := range before {
		spare[i].seconds -= seconds
	}
	return true
}

// meetDeadlines sets the tasks' budgets, reorders those that are not urgent, and says what time is left over.
func meetDeadlines(now time.Time, machine Machine, urgent, tasks []*task) []allowance {
	p := planner{machine.Speed}
	left := func(t *task) float64 { return machine.Hours.Between(now, t.Deadline).Seconds() }
	ahead := 0.0
	for _, t := range urgent {
		p.share(p.admit([]*task{t}, func(t *task) float64 { return left(t) - ahead }))
		ahead += p.likely(t)
	}
	promised := p.admit(tasks, func(t *task) float64 { return left(t) - ahead })
	promised = p.invite(promised, tasks)
	p.share(promised)
	p.reorder(tasks)

	spare := make([]allowance, len(promised))
	used := 0.0
	for i, t := range promised {
		used += p.allowed(t)
		spare[i] = allowance{t.due, p.usable(t.due) - used}
	}
	return spare
}

type planner struct{ Speed }

func (p planner) seconds(t *task, tokens float64) float64 {
	return p.prefill(t.PrefillLeft) + tokens*p.token()
}

// likely is the time that a task will probably take, and allowed the time set aside for it.
func (p planner) likely(t *task) float64 {
	return p.seconds(t, t.thoughtLeft(1)+t.responseLeft(t.Expect.Response))
}

func (p planner) allowed(t *task) float64 {
	return caution * p.seconds(t, t.thoughtLeft(longThought)+t.responseLeft(t.Expect.LongResponse))
}

func (p planner) usable(due float64) float64 { return due - sendingSeconds - 2*p.token() }

// admit promises, in turn, each deadline that can be met without breaking an earlier promise, and returns
// those tasks by deadline. It is less cautious than share, so that a job planned to the limit stays promised.
func (p planner) admit(tasks []*task, left func(*task) float64) (promised []*task) {
	least := func(t *task) float64 { return p.seconds(t, t.responseLeft(t.Expect.Response)) }
	for _, t := range tasks {
		if t.Deadline.IsZero() {
			continue
		}
		t.due = left(t)
		at := len(promised)
		for at > 0 && promised[at-1].due > t.due {
			at--
		}
		promised = slices.Insert(promised, at, t)
		used := 0.0
		if !slices.ContainsFunc(promised, func(t *task) bool { used += least(t); return used > t.due }) {
			continue
		}
		promised = slices.Delete(promised, at, at+1)
		// A short response may still make it. Where nothing can, a brief thought is worth a little more delay.
		if t.budget = 0; p.seconds(t, t.responseLeft(t.Expect.Response/4)) > t.due {
			t.budget = float64(t.Expect.Response)
		}
		t.due, t.late = math.Inf(1), true
	}
	return promised
}

// invite gives the senders who have no promise a turn before the last deadline, where their first job fits
// into an equal share of the time. Otherwise the others' thought would fill all of it.
func (p planner) invite(promised, tasks []*task) []*task {
	if len(promised) == 0 {
		return nil
	}
	last := promised[len(promised)-1].due
	free := p.usable(last)
	hasPromise := map[string]bool{}
	for _, t := range promised {
		hasPromise[t.Sender] = true
		free -= caution * p.seconds(t, t.responseLeft(t.Expect.LongResponse))
	}
	senders := len(hasPromise)
	for _, t := range tasks {
		if t.turn == 0 && !hasPromise[t.Sender] && p.likely(t) <= free/float64(senders+1) {
			t.due, t.guest = last, true
			free -= p.likely(t)
			promised = append(promised, t)
		}
	}
	return promised
}

// share sets the thought budgets of tasks sorted by deadline. All budgets rise together until some deadline
// is reached; the jobs due by then keep that level, and the later ones rise on.
func (p planner) share(promised []*task) {
	jobsOf := map[string]float64{}
	highest := 0.0
	for _, t := range promised {
		jobsOf[t.Sender]++
	}
	for _, t := range promised {
		highest = max(highest, (float64(t.Thought)+t.thoughtLeft(longThought))*jobsOf[t.Sender])
	}
	used := 0.0
	for len(promised) > 0 {
		// overrun sets a level and counts the tasks up to the last deadline that it breaks.
		overrun := func(level float64) (count int) {
			total := used
			for i, t := range promised {
				if !t.guest {
					t.budget = level / jobsOf[t.Sender]
				}
				if total += p.allowed(t); total > p.usable(t.due) {
					count = i + 1
				}
			}
			return count
		}
		if overrun(math.Inf(1)) == 0 {
			return
		}
		low, high := 0.0, highest+1
		for high-low > 0.5 {
			if middle := (low + high) / 2; overrun(middle) == 0 {
				low = middle
			} else {
				high = middle
			}
		}
		settled := max(overrun(high), 1)
		overrun(low)
		for _, t := range promised[:settled] {
			used += p.allowed(t)
		}
		promised = promised[settled:]
	}
}

// reorder moves tasks forward as far as their deadlines demand. From the back, each place goes to the task
// latest in turn that is still on time there, or else to the one due last (Lawler's rule).
func (p planner) reorder(tasks []*task) {
	end := 0.0
	for _, t := range tasks {
		end += p.allowed(t)
	}
	for place := len(tasks) - 1; place > 0; place-- {
		chosen := place
		for i := place; i >= 0 && p.usable(tasks[chosen].due) < end; i-- {
			if tasks[i].due > tasks[chosen].due {
				chosen = i
			}
		}
		t := tasks[chosen]
		copy(tasks[chosen:], tasks[chosen+1:place+1])
		tasks[place] = t
		end -= p.allowed(t)
	}
}
