package schedule

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func machine(slots int) Machine {
	m := Machine{Slots: slots, Steerable: true}
	m.Speed.ObservePass(1, 1, 1, 0)
	m.Speed.ObservePass(50, 0, 0, 500)
	return m
}

func now() time.Time { return time.Unix(1_800_000_000, 0) }

func job(id int64, sender string, due time.Duration) Job {
	j := Job{ID: id, Sender: sender, Expect: Lengths{Thought: 3000, Response: 100, LongResponse: 200}}
	if due != 0 {
		j.Deadline = now().Add(due)
	}
	return j
}

func order(entries []Entry) (ids []int64) {
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	return ids
}

func TestDeadlinesChangeTheTurnsOnlyWhereTheyMust(t *testing.T) {
	for due, want := range map[time.Duration][]int64{10 * time.Hour: {1, 3, 2}, 3 * time.Hour: {2, 1, 3}} {
		jobs := []Job{job(1, "alice", 0), job(2, "alice", due), job(3, "bob", 24*time.Hour)}
		if got := order(Plan(now(), machine(1), jobs)); !slices.Equal(got, want) {
			t.Errorf("due in %v: %v, want %v", due, got, want)
		}
	}
}

func TestFiftyDeadlinesDoNotStarveOneQuestion(t *testing.T) {
	for _, due := range []time.Duration{0, 8 * time.Hour} {
		var jobs []Job
		for id := range int64(50) {
			jobs = append(jobs, job(id+1, "alice", 8*time.Hour))
		}
		plan := Plan(now(), machine(1), append(jobs, job(51, "bob", due)))
		if bob := plan[1]; bob.ID != 51 || bob.Expected.Sub(plan[0].Expected) < 3000*time.Second {
			t.Errorf("due in %v, the second is %+v: not bob's, with his whole thought", due, bob)
		}
	}
}

func TestThoughtIsSharedAmongSendersNotJobs(t *testing.T) {
	// An hour leaves about 2,400 tokens of thought: 1,200 for bob, and 400 for each of alice's three.
	for thought, want := range map[int][]bool{350: {false, false}, 450: {true, false}, 1500: {true, true}} {
		for i, sender := range []string{"alice", "bob"} {
			left := time.Hour - time.Duration(thought)*time.Second
			jobs := []Job{job(1, "alice", left), job(2, "bob", left), job(3, "alice", left), job(4, "alice", left)}
			jobs[i].Open, jobs[i].Thought = true, thought
			if first := Plan(now(), machine(1), jobs)[0]; first.CloseThinking != want[i] || first.ID != jobs[i].ID {
				t.Errorf("%s after %d tokens: %+v", sender, thought, first)
			}
		}
	}
}

func TestNobodyRidesAlongAtTheCostOfADeadline(t *testing.T) {
	for due, want := range map[time.Duration]bool{10 * time.Minute: false, 5 * time.Hour: true} {
		rider := job(2, "bob", 0)
		rider.PrefillLeft = 2000
		if plan := Plan(now(), machine(4), []Job{job(1, "alice", due), rider}); !plan[0].Run || plan[1].Run != want {
			t.Errorf("due in %v: %+v", due, plan)
		}
	}
}

func TestDeadlineBeforeTheWorkingHoursIsLateAtAnySpeed(t *testing.T) {
	untimed := Machine{Slots: 1, Steerable: true}
	if err := untimed.Hours.Span.UnmarshalText([]byte(now().Add(3*time.Hour).Format("15:04-") + now().Add(9*time.Hour).Format("15:04"))); err != nil {
		t.Fatal(err)
	}
	plan := Plan(now(), untimed, []Job{job(1, "alice", time.Hour), job(2, "bob", 8*time.Hour)})
	if !plan[0].Late || plan[1].Late {
		t.Errorf("%+v", plan)
	}
}

func TestSpeedFollowsAMachineThatSlowsDownInABatch(t *testing.T) {
	speed := machine(4).Speed
	for range 400 {
		speed.ObservePass(40, 4, 4, 0)
	}
	if alone, batched := speed.TokensPerSecond(1), speed.TokensPerSecond(4); alone > 0.11 || math.Abs(batched-0.025) > 0.002 {
		t.Errorf("%v alone, %v in a batch", alone, batched)
	}
}

func TestAnyPlanIsCompleteAndKeepsTheModelBusy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(most int) int { return rapid.IntRange(0, most).Draw(t, "") }
		jobs := make([]Job, 1+number(20))
		for i := range jobs {
			j := job(int64(i+1), fmt.Sprint(number(3)), time.Duration(number(1)*(number(40000)-1000))*time.Second)
			j.Thread, j.Urgency, j.Open, j.Suspect = int64(number(8)), int64(number(9)/9), number(4) == 4, number(9) == 9
			j.PrefillLeft, j.Thought, j.Responding = number(5000), number(9000), number(3) == 3
			jobs[i] = j
		}
		m := machine(1 + number(7))
		m.Steerable = number(4) < 4
		plan := Plan(now(), m, slices.Clone(jobs))
		running := 0
		for _, entry := range plan {
			j := jobs[entry.ID-1]
			if entry.Run {
				running++
			}
			overdue := !j.Deadline.IsZero() && entry.Expected.After(j.Deadline)
			if !entry.Expected.After(now()) || overdue && !entry.Late || j.Deadline.IsZero() && (entry.Late || entry.CloseThinking) {
				t.Fatalf("%+v for %+v", entry, j)
			}
		}
		if ids := order(plan); running < 1 || running > m.Slots || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(jobs) {
			t.Fatalf("%d running in %v", running, ids)
		}
		slices.Reverse(jobs)
		if !slices.Equal(plan, Plan(now(), m, jobs)) {
			t.Fatal("the plan depends on the order of its input")
		}
	})
}

func BenchmarkPlanOfTenThousand(b *testing.B) {
	jobs := make([]Job, 10000)
	for i := range jobs {
		jobs[i] = job(int64(i+1), fmt.Sprint(i%300), time.Duration(i+1)*time.Minute*5)
	}
	for b.Loop() {
		Plan(now(), machine(8), jobs)
	}
}
