package jobs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/internal/timetable"
)

func TestAnswerIsStoredSentAndFiled(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serveLocal(slowModel())
		job := o.await(o.ask(Spec{Subject: "Hi"}, "hello"))
		o.wantMail("Re hello.")
		if job.State != Done || job.Delivery != "sent" || job.Tokens != 14 || job.ThoughtTokens != 5 || len(o.filed) != 1 {
			t.Errorf("job %+v, filed %d", job, len(o.filed))
		}
		answer := o.answer(job.ID)
		if answer.Reasoning != "Hmm." || len(answer.Generated.IDs) != 14 || answer.Model != "fake" ||
			string(answer.Details) != "details" || !slices.Equal(answer.Sources, []int64{1}) {
			t.Errorf("answer %+v", answer)
		}
		o.wantComplaints()
	})
}

func TestFollowUpJoinsOnlyUntilTheStartAndThenWaitsForTheAnswer(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		first := o.ask(Spec{}, "one")
		if joined := o.ask(Spec{Thread: 1, Effort: llm.EffortLow}, "two"); joined != first || o.job(first).Effort != llm.EffortLow {
			t.Fatalf("the follow-up made job %d", joined)
		}
		model := slowModel()
		model.MaxSequences = 4
		o.serveLocal(model)
		time.Sleep(5 * time.Second)
		o.await(o.ask(Spec{Thread: 1}, "three"))
		o.wantMail("Re two.", "Re three.")
		if turns := model.Stats().Requests[1].Messages; len(turns) != 5 || turns[3].Role != llm.Assistant {
			t.Errorf("the second prompt lacks the first answer: %+v", turns)
		}
	})
}

func TestSendersTakeTurns(t *testing.T) {
	simulate(t, func(_ *testing.T, o *office) {
		for i := range 4 {
			o.ask(Spec{}, fmt.Sprint("a", i))
		}
		o.serveLocal(slowModel())
		time.Sleep(5 * time.Second)
		o.ask(Spec{From: "bob"}, "b0")
		o.ask(Spec{From: "bob"}, "b1")
		o.ask(Spec{From: "carol"}, "c0")
		o.await(4)
		o.wantMail("Re a0.", "Re b0.", "Re c0.", "Re a1.", "Re b1.", "Re a2.", "Re a3.")
	})
}

func TestJobsJoinAndLeaveABatch(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		model.MaxSequences = 3
		o.serveLocal(model)
		long := o.ask(Spec{}, "100 20")
		time.Sleep(20 * time.Second)
		for _, text := range []string{"a", "b", "c"} {
			o.ask(Spec{}, text)
		}
		o.await(long)
		o.wantMail("Re a.", "Re b.", "Re c.", filler(20)+".")
		if stats := model.Stats(); stats.WidestPass != 3 || len(stats.Requests) != 4 || stats.Open != 0 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestRunFirstPreemptsAtTheNextTokenAndLosesNothing(t *testing.T) {
	for _, slots := range []int{1, 2} {
		t.Run(fmt.Sprint(slots, " slots"), func(t *testing.T) {
			simulate(t, func(t *testing.T, o *office) {
				model := slowModel()
				model.MaxSequences = slots
				o.serveLocal(model)
				long := o.ask(Spec{}, "50 20")
				time.Sleep(30*time.Second + time.Second/4)
				var urgent int64
				o.update(func(tx *Tx) (err error) {
					urgent, err = ask(tx, Spec{}, "quick")
					return errors.Join(err, tx.RunFirst(urgent))
				})
				before := o.job(long).Tokens
				o.await(urgent)
				if after := o.job(long).Tokens; after != before+1 {
					t.Errorf("the other job went from %d to %d tokens", before, after)
				}
				o.await(long)
				o.wantMail("Re quick.", filler(20)+".")
				first, second := o.job(long), o.job(urgent)
				shared := len("_system") + len("You answer mail.") + 1
				if stats := model.Stats(); stats.Generated != first.Tokens+second.Tokens ||
					stats.Prefilled != first.PromptTokens+second.PromptTokens-shared {
					t.Errorf("work was repeated: %+v", stats)
				}
			})
		})
	}
}

func TestCancelFromAnotherProcessInterruptsALongPass(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.store.poll = time.Second
		model := slowModel()
		o.serveLocal(model)
		long, next := o.ask(Spec{}, strings.Repeat("long ", 10000)), o.ask(Spec{}, "next")
		time.Sleep(time.Minute)
		must(t, o.open(false).Update(t.Context(), func(tx *Tx) error { return tx.Cancel(long) }))
		cancelled := time.Now()
		if started := o.await(next).Started; started.Sub(cancelled) > 2*time.Second {
			t.Errorf("the next job started after %v", started.Sub(cancelled))
		}
		o.wantMail("Re next.")
		o.wantComplaints()
	})
}

func TestCancellingOneOfABatchCostsTheOthersNothing(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		model.MaxSequences = 2
		o.serveLocal(model)
		kept, dropped := o.ask(Spec{}, "40 5"), o.ask(Spec{}, "40 6")
		time.Sleep(30*time.Second + time.Second/4)
		o.update(func(tx *Tx) error { return tx.Cancel(dropped) })
		o.await(kept)
		if starts := len(model.Stats().Requests); starts != 2 {
			t.Errorf("%d starts", starts)
		}
		o.update(func(tx *Tx) error { return tx.Retry(dropped) })
		job := o.await(dropped)
		o.wantMail(filler(5)+".", filler(6)+".")
		if repeated := model.Stats().Generated - job.Tokens - o.job(kept).Tokens; repeated > 1 {
			t.Errorf("the retry made %d tokens again", repeated)
		}
	})
}

func TestRemoteJobsNeverWaitForTheLocalModel(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		remote := &llmtest.Model{Remote: true, MaxSequences: 2, TokenTime: 10 * time.Millisecond, Script: script}
		o.serve(WorkerOptions{Local: slowModel(), Remote: remote})
		o.ask(Spec{}, strings.Repeat("long ", 10000))
		time.Sleep(time.Minute)
		began := time.Now()
		for range 3 {
			o.ask(Spec{Backend: Remote}, "200 5")
		}
		o.await(4)
		if took := time.Since(began); took > 10*time.Second || remote.Stats().WidestPass != 2 {
			t.Errorf("took %v, %d at once", took, remote.Stats().WidestPass)
		}
		if answer := o.answer(4); answer.Generated != nil || answer.Reasoning != filler(200) {
			t.Errorf("%+v", answer)
		}
	})
}

func TestAJobIsNeverMovedToAnotherBackEnd(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serve(WorkerOptions{Remote: &llmtest.Model{Remote: true}})
		o.ask(Spec{Backend: Local}, "private")
		time.Sleep(time.Minute)
		if job := o.status().Jobs[0]; job.State != Queued || !strings.Contains(job.Note, "local model") {
			t.Errorf("%+v", job)
		}
	})
}

func TestThoughtIsClosedBeforeTheLimitAndContinues(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.maxTokens = 100
		model := slowModel()
		o.serveLocal(model)
		o.await(o.ask(Spec{}, "80 10"))
		o.wantMail(filler(10) + " (cut by length).")
		if thought := o.answer(1).Reasoning; thought != filler(50) {
			t.Errorf("thought %q", thought)
		}
		answer := o.answer(o.await(o.ask(Spec{Thread: 1}, "continue")).ID)
		if answer.Reasoning != filler(80) || answer.Content != filler(10) || answer.Continues != 1 || o.job(2).Cut != "" {
			t.Errorf("%+v", answer)
		}
		if made := model.Stats().Generated; made != (50+12)+(30+12) {
			t.Errorf("made %d tokens", made)
		}
		// A complete answer has nothing to go on with, so the word is an ordinary question.
		if answer := o.answer(o.await(o.ask(Spec{Thread: 1}, "continue")).ID); answer.Content != "Re continue" || answer.Continues != 0 {
			t.Errorf("%+v", answer)
		}
	})
}

func TestResponseContinuesAfterALengthStop(t *testing.T) {
	simulate(t, func(_ *testing.T, o *office) {
		o.maxTokens = 100
		o.serveLocal(slowModel())
		o.await(o.ask(Spec{}, "9 250"))
		o.await(o.ask(Spec{Thread: 1}, "continue"))
		o.await(o.ask(Spec{Thread: 1}, "continue"))
		o.wantMail(filler(90)+".", filler(190)+".", filler(250)+".")
	})
}

func TestThoughtIsClosedBeforeTheContextEnds(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.maxTokens = 1000
		model := slowModel()
		model.ContextTokens = 150
		o.serveLocal(model)
		if job := o.await(o.ask(Spec{}, "500 10")); job.PromptTokens+job.Tokens > 150 {
			t.Errorf("%+v", job)
		}
		o.wantMail(filler(10) + " (cut by length).")
	})
}

func TestWorkingHoursAndMainsPower(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.store.poll = time.Second
		var hours timetable.Hours
		must(t, hours.Zone.UnmarshalText([]byte("UTC")))
		must(t, hours.Span.UnmarshalText([]byte("00:10-00:20"))) // The simulated clock starts at midnight.
		var battery, awake atomic.Bool
		model := slowModel()
		o.serve(WorkerOptions{Local: model, Hours: hours, SnapshotBudget: 1 << 20,
			Pause:     func() string { return map[bool]string{true: "on battery"}[battery.Load()] },
			KeepAwake: func() func() { awake.Store(true); return func() { awake.Store(false) } }})
		id := o.ask(Spec{}, "2000 10")
		check := func(after time.Duration, state State, note string) {
			t.Helper()
			time.Sleep(after)
			job := o.status().Jobs[0]
			if working := state == Running; job.State != state || !strings.Contains(job.Note, note) ||
				awake.Load() != working || (model.Stats().Open == 1) != working {
				t.Errorf("at %v: awake %v, %+v", time.Now().UTC(), awake.Load(), job)
			}
		}
		check(9*time.Minute, Queued, "working hours, 00:10-00:20")
		check(2*time.Minute, Running, "")
		battery.Store(true)
		rests := model.Stats().Rests
		check(2*time.Minute, Queued, "on battery")
		battery.Store(false)
		check(time.Minute, Running, "")
		check(8*time.Minute, Queued, "working hours")
		if stats, job := model.Stats(), o.job(id); stats.Rests != rests+2 || stats.Prefilled != job.PromptTokens {
			t.Errorf("%+v", stats)
		}
	})
}

func TestIdleModelGivesItsMemoryBackOnce(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		o.serveLocal(model)
		o.await(o.ask(Spec{}, "hello"))
		time.Sleep(restAfter - time.Minute)
		early := model.Stats().Rests
		time.Sleep(restAfter)
		if late := model.Stats().Rests; early != 0 || late != 1 {
			t.Errorf("rested %d times, then %d", early, late)
		}
	})
}

func TestStatusForecastsFromPastJobs(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serve(WorkerOptions{Local: slowModel(), Notes: func() []string { return []string{"drive 1: 7 GB/s"} }})
		for range 3 {
			o.await(o.ask(Spec{}, "200 100"))
		}
		o.ask(Spec{}, "200 100")
		o.ask(Spec{From: "bob"}, "200 100")
		time.Sleep(time.Minute)
		var status Status
		must(t, o.open(false).View(t.Context(), func(tx *Tx) (err error) { status, err = tx.Status("", 1); return err }))
		if !status.Serving || len(status.Jobs) != 3 || status.Notes[0] != "drive 1: 7 GB/s" || status.Jobs[0].Tokens < 50 ||
			fmt.Sprintf("%.2f", status.Jobs[0].TokensPerSecond) != "1.00" {
			t.Fatalf("%+v", status)
		}
		own := view(o, func(tx *Tx) (Status, error) { return tx.Status(status.Jobs[1].From, 0) })
		if len(own.Jobs) != 1 || own.Jobs[0].Position != 2 {
			t.Errorf("one sender sees %+v", own.Jobs)
		}
		for _, job := range status.Jobs[:2] {
			if miss := o.await(job.ID).Finished.Sub(job.Expected).Abs(); miss > 15*time.Second {
				t.Errorf("job %d missed its forecast by %v", job.ID, miss)
			}
		}
	})
}
