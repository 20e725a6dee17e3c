// Package schedule decides, as a pure function, which jobs run, how long each may think, and when it will end.
//
// Senders take turns. Deadlines change that order only as far as they must. The time before a deadline goes
// first to prompts and responses; the rest is thought, shared equally among senders.
package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"

	"nightmail/internal/timetable"
)

// Machine is what the jobs run on.
type Machine struct {
	Speed Speed `json:"speed"`
	// Slots is how many jobs one pass advances.
	Slots int `json:"slots"`
	// Steerable says that a job can be interrupted without loss, and its thought closed.
	Steerable bool            `json:"steerable"`
	Hours     timetable.Hours `json:"hours,omitzero"`
}

// Job is an unfinished job.
type Job struct {
	ID, Thread int64
	Sender     string
	// Served is when a job of this sender last started.
	Served   time.Time
	Deadline time.Time
	// Urgency above zero puts the job before all others, the highest first.
	Urgency int64
	// Open jobs hold model state. Held ones cannot run just now. A Suspect one must run alone.
	Open, Held, Suspect bool

	// PrefillLeft counts positions to compute; Thought and Response count tokens made.
	PrefillLeft, Thought, Response int
	Responding                     bool
	Expect                         Lengths
}

// Entry is the plan for one job.
type Entry struct {
	ID int64
	// Run puts the job in the next pass.
	Run bool
	// CloseThinking says that its thought has had its share of the time.
	CloseThinking bool
	// Expected is when it will end, or zero while the speed is unknown.
	Expected time.Time
	// Late says that its deadline cannot be met.
	Late bool
}

// horizon bounds the jobs whose deadlines are weighed, which takes quadratic time. The rest wait their turn.
const horizon = 512

// task is a job while it is being planned.
type task struct {
	*Job
	// turn is the job's place among its sender's.
	turn int
	// waits says that it follows up on a job that must end first.
	waits bool
	// due is the working seconds by which it is promised, or infinity. guest marks a promise without a deadline.
	due         float64
	late, guest bool
	// budget is the length its thought may reach.
	budget float64
}

// Plan gives an entry for each job, in the order in which they will be served.
// Unless every job is held, at least one runs.
func Plan(now time.Time, machine Machine, jobs []Job) []Entry {
	tasks := inTurn(jobs, machine.Steerable)
	urgent := 0
	var spare []allowance
	if machine.Steerable {
		for urgent < len(tasks) && tasks[urgent].Urgency > 0 {
			urgent++
		}
		if machine.Speed.Known() {
			spare = meetDeadlines(now, machine, tasks[:urgent], tasks[urgent:min(len(tasks), urgent+horizon)])
		}
	}
	entries, opens := make([]Entry, len(tasks)), machine.Hours.Opens(now)
	for i, t := range tasks {
		// Even before the speed is known, a deadline before the working hours cannot be met.
		late := t.late || !t.Deadline.IsZero() && !opens.Before(t.Deadline)
		entries[i] = Entry{ID: t.ID, Late: late, CloseThinking: !t.Responding && t.budget < float64(t.Thought+1)}
	}
	for _, i := range nextPass(machine, tasks, spare) {
		entries[i].Run = true
	}
	if machine.Speed.Known() {
		forecast(now, machine, tasks, urgent, entries)
	}
	return entries
}

// inTurn orders the jobs as if none had a deadline.
func inTurn(jobs []Job, steerable bool) []*task {
	tasks := make([]*task, len(jobs))
	for i := range jobs {
		tasks[i] = &task{Job: &jobs[i], due: math.Inf(1), budget: math.Inf(1)}
	}
	slices.SortFunc(tasks, func(a, b *task) int { return cmp.Compare(a.ID, b.ID) })
	markFollowUps(tasks)

	precedence := func(a, b *task) int {
		urgency, open := cmp.Compare(b.Urgency, a.Urgency), trueFirst(a.Open, b.Open)
		if steerable {
			return cmp.Or(urgency, open)
		}
		return cmp.Or(open, urgency)
	}
	slices.SortStableFunc(tasks, precedence)
	turns := map[string]int{}
	for _, t := range tasks {
		t.turn = turns[t.Sender]
		turns[t.Sender]++
	}
	slices.SortFunc(tasks, func(a, b *task) int {
		return cmp.Or(precedence(a, b), cmp.Compare(a.turn, b.turn), a.Served.Compare(b.Served), cmp.Compare(a.ID, b.ID))
	})
	return tasks
}

// markFollowUps makes a job wait for the earlier answers in its thread, unless it is wanted sooner than they are.
func markFollowUps(byID []*task) {
	previous := map[int64]*task{}
	for _, t := range byID {
		if before := previous[t.Thread]; before != nil && t.Thread != 0 {
			sooner := !t.Deadline.IsZero() && (before.Deadline.IsZero() || t.Deadline.Before(before.Deadline))
			t.waits = !sooner && t.Urgency <= before.Urgency && !t.Open
		}
		previous[t.Thread] = t
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// nextPass picks the first job that can run, and those that can ride along without costing a deadline.
func nextPass(machine Machine, tasks []*task, spare []allowance) (picked []int) {
	for i, t := range tasks {
		if t.Held || t.waits {
			continue
		}
		if len(picked) > 0 {
			first := tasks[picked[0]]
			// A batch's time says nothing of one job's, so the first tokens ever are timed alone.
			alone := machine.Steerable && (first.Urgency > 0 || first.Suspect || !machine.Speed.Known())
			if alone || len(picked) >= machine.Slots || i >= horizon+machine.Slots {
				break
			}
			cost := caution * (machine.Speed.prefill(t.PrefillLeft) + machine.Speed.token())
			if machine.Steerable && t.Suspect || !borrow(spare, t.due, cost) {
				continue
			}
		}
		picked = append(picked, i)
	}
	return picked
}

// thoughtLeft is how many more tokens the job is likely to think, if it is scale times as long as usual.
// A thought that has outlasted the estimate is taken to go on for a while.
func (t *task) thoughtLeft(scale float64) float64 {
	if t.Responding {
		return 0
	}
	usual, made := scale*float64(t.Expect.Thought), float64(t.Thought)
	end := min(max(usual, made+usual/4+1), t.budget)
	if t.Expect.MaxThought > 0 {
		end = min(end, float64(t.Expect.MaxThought))
	}
	return max(end-made, 0)
}

// responseLeft is how many more tokens a response of the given length takes, with those that close the thought.
func (t *task) responseLeft(length int) float64 {
	const closingTokens = 6
	if t.Responding {
		return float64(max(length-t.Response, length/8, 1))
	}
	return float64(length + closingTokens)
}
