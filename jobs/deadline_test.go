package jobs

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"nightmail/internal/llm/llmtest"
	"nightmail/internal/timetable"
)

var nights = flag.Int("nights", 1, "how many seeded nights to simulate at each speed and batch size")

// night is a seeded load: senders who ask unequally often, with thoughts that would take several nights.
type night struct {
	*office
	model  *llmtest.Model
	random *rand.Rand
	length time.Duration
	// least is the time that each job takes without any thought.
	least map[int64]time.Duration
}

func (n *night) question(deadline time.Time) {
	sender := []string{"alice", "alice", "alice", "bob", "carol"}[n.random.IntN(5)]
	thought, response := 20+n.random.IntN(900), 20+n.random.IntN(60)
	if deadline.IsZero() {
		thought /= 4
	}
	text := fmt.Sprintf("%d %d %s", thought, response, filler(n.random.IntN(200)))
	id := n.ask(Spec{From: sender, Deadline: deadline}, text)
	n.least[id] = time.Duration(response+2)*n.model.TokenTime + time.Duration(len(text)+50)*n.model.PrefillTime
}

func TestEveryFeasibleDeadlineIsMetAndTheModelNeverIdles(t *testing.T) {
	for seed := range uint64(*nights) {
		for _, tokenTime := range []time.Duration{time.Second, 10 * time.Second} {
			for _, slots := range []int{1, 4} {
				t.Run(fmt.Sprintf("seed %d, %v a token, %d slots", seed, tokenTime, slots), func(t *testing.T) {
					simulate(t, func(_ *testing.T, o *office) {
						model := &llmtest.Model{TokenTime: tokenTime, PrefillTime: tokenTime / 8, PrefillChunk: 128,
							MaxSequences: slots, Script: script}
						random := rand.New(rand.NewPCG(seed, uint64(tokenTime)+uint64(slots)))
						(&night{o, model, random, 2900 * tokenTime, map[int64]time.Duration{}}).play()
					})
				})
			}
		}
	}
}

func (n *night) play() {
	n.serveLocal(n.model)
	for _, text := range []string{"100 30", "300 50", "60 70"} { // Earlier answers, to learn from.
		n.await(n.ask(Spec{}, text))
	}
	began, busy := time.Now(), n.model.Stats().Busy
	morning := began.Add(n.length)
	for range 6 {
		n.question(morning)
	}
	n.question(time.Time{})
	for i := range 6 {
		time.Sleep(time.Duration(n.random.Int64N(int64(n.length / 12))))
		if i%2 == 0 {
			n.question(morning)
		} else {
			n.question(time.Now().Add(n.length/8 + time.Duration(n.random.Int64N(int64(n.length/4)))))
		}
	}
	var ended time.Time
	var least time.Duration
	cut := 0
	for id := range n.least {
		job := n.await(id)
		if least += n.least[id]; job.Finished.After(ended) {
			ended = job.Finished
		}
		if job.Cut == CutByDeadline {
			cut++
		}
		if job.State != Done || n.answer(id).Content == "" || !job.Deadline.IsZero() && job.Finished.After(job.Deadline) {
			n.t.Errorf("missed: %+v", job)
		}
	}
	if cut == 0 || least > n.length*2/3 {
		n.t.Errorf("this night proves nothing: %d thoughts cut, %v of %v needed", cut, least, n.length)
	}
	if idle := ended.Sub(began) - (n.model.Stats().Busy - busy); idle > time.Millisecond {
		n.t.Errorf("the model was idle for %v", idle)
	}
	if unused := morning.Sub(ended); unused > n.length/6 {
		n.t.Errorf("thoughts were cut although %v of the night went unused", unused)
	}
}

func TestDeadlineSleptThroughClosesTheThoughtAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serveLocal(slowModel())
		id := o.ask(Spec{Deadline: o.now().Add(8 * time.Hour)}, "5000 20")
		time.Sleep(15 * time.Minute)
		o.suspend(9 * time.Hour)
		woke := o.now()
		if status := o.status(); !status.Jobs[0].Late {
			t.Errorf("%+v", status.Jobs[0])
		}
		if job := o.await(id); job.Cut != CutByDeadline || job.Finished.Sub(woke) > 30*time.Second || job.Seconds > 16*60 {
			t.Errorf("%+v", job)
		}
		if rate := o.status().Models[0].TokensPerSecond; rate < 0.99 {
			t.Errorf("the sleep was taken for slowness: %v tokens a second", rate)
		}
	})
}

func TestDeadlineCountsOnlyWorkingHours(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		var hours timetable.Hours
		must(t, hours.Zone.UnmarshalText([]byte("UTC")))
		must(t, hours.Span.UnmarshalText([]byte("23:00-00:40")))
		o.serve(WorkerOptions{Local: slowModel(), Hours: hours})
		closing := time.Now().Add(40 * time.Minute)
		job := o.await(o.ask(Spec{Deadline: time.Now().Add(7 * time.Hour)}, "9000 300"))
		if job.Finished.After(closing) || job.ThoughtTokens < 500 {
			t.Errorf("%+v", job)
		}
	})
}

func TestImpossibleDeadlineIsForetoldAndCostsNoOtherItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serveLocal(slowModel())
		for range 3 {
			o.await(o.ask(Spec{}, "50 100"))
		}
		possible := o.ask(Spec{Deadline: time.Now().Add(5 * time.Minute)}, "1000 100")
		impossible := o.ask(Spec{From: "bob", Deadline: time.Now().Add(10 * time.Second)}, "1000 100")
		for _, job := range o.status().Jobs[:2] {
			if job.Late != (job.ID == impossible) {
				t.Errorf("%+v", job)
			}
		}
		if job := o.await(possible); job.Finished.After(job.Deadline) {
			t.Errorf("%+v", job)
		}
		if job := o.await(impossible); job.State != Done || job.ThoughtTokens < 50 || job.ThoughtTokens > 110 {
			t.Errorf("a late job gets a brief thought: %+v", job)
		}
	})
}
