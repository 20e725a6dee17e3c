package schedule

import (
	"math"
	"slices"
	"time"
)

// forecast plays the tasks through in order, as many at once as there are slots, and notes when each ends.
// The first few are urgent, and run alone.
func forecast(now time.Time, machine Machine, tasks []*task, urgent int, entries []Entry) {
	type running struct {
		index int
		// lastPass is the pass that makes its last token.
		lastPass float64
	}
	var batch []running
	passes := 0.0
	spend := func(seconds float64) { now = machine.Hours.After(now, time.Duration(seconds*float64(time.Second))) }
	finishOne := func() {
		first := 0
		for i, r := range batch {
			if r.lastPass < batch[first].lastPass {
				first = i
			}
		}
		spend((batch[first].lastPass - passes) * machine.Speed.pass(len(batch)))
		passes = batch[first].lastPass
		entries[batch[first].index].end(now, tasks[batch[first].index])
		batch = slices.Delete(batch, first, first+1)
	}
	for i, t := range tasks {
		spend(machine.Speed.prefill(t.PrefillLeft))
		batch = append(batch, running{i, passes + t.thoughtLeft(1) + t.responseLeft(t.Expect.Response)})
		if i < urgent || len(batch) >= machine.Slots {
			finishOne()
		}
	}
	for len(batch) > 0 {
		finishOne()
	}
}

func (e *Entry) end(at time.Time, t *task) {
	e.Expected = at
	if t.Deadline.IsZero() || !at.After(t.Deadline) {
		return
	}
	// Others give way to a promised job when its time runs short, which the play-through leaves out.
	if promised := !math.IsInf(t.due, 1) && !t.late; promised {
		e.Expected = t.Deadline
	} else {
		e.Late = true
	}
}
