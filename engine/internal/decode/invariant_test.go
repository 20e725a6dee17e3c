package decode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"nightmail/engine/internal/forward"
	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/sample"
	"nightmail/internal/compute"
	"nightmail/internal/llm"
)

func randomIDs(rng *rand.Rand, n, vocabulary int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32(rng.IntN(vocabulary))
	}
	return ids
}

// job is a request and what a plain run of it gives.
type job struct {
	prompt   *Prompt
	sampling sample.Settings
	tokens   []int32
	logits   [][]float32
}

const jobTokens = 14

func plainJobs(t *testing.T, c *Checkpoint, device compute.Device) (jobs []job) {
	limits, err := Limits(device, 4<<30)
	check(t, err)
	r, done := load(t, c, planFor(t, c, limits), device)
	defer done()
	r.Drafting.Policy, r.Guessing.Policy = Never, Never
	rng := rand.New(rand.NewPCG(1, 1))
	image := []int32{7, c.Config.ImageToken, c.Config.PadToken, 9, c.Config.ImageToken, 11}
	for _, j := range []job{
		{prompt: newPrompt(t, c, randomIDs(rng, 1, 512))},
		{prompt: newPrompt(t, c, randomIDs(rng, 45, 512)), sampling: sample.Settings{Temperature: 1, TopP: 0.9, Seed: 5}},
		{prompt: newPrompt(t, c, image, "shrink.png", "alpha.png"), sampling: sample.Settings{Temperature: 0.7, Seed: 6}},
		quotingJob(t, c),
	} {
		rec := record(t, r, j.prompt, nil, jobTokens, j.sampling).finish(t)
		j.tokens, j.logits = rec.Output(), rec.logits
		jobs = append(jobs, j)
	}
	return jobs
}

// quotingJob's prompt holds its own answer with one token changed, so that drafts are made, taken and refused.
func quotingJob(t *testing.T, c *Checkpoint) job {
	ids, sampling := c.Quotation(jobTokens, 7)
	ids[8]++
	return job{prompt: newPrompt(t, c, ids), sampling: sampling}
}

// randomPlan draws from every way to hold the weights, whether or not a budget would lead to it.
func randomPlan(rng *rand.Rand, c *Checkpoint, roomy plan.Plan) plan.Plan {
	needs, p := c.Needs(0), roomy
	p.Rows = max(forward.MaxTentative, int(needs.MinScratch/needs.Row)+1) + rng.IntN(20)
	p.ExpertSlots, p.TrunkSlots, p.CacheSlots = 2+rng.IntN(12), 2+rng.IntN(6), rng.IntN(2)*rng.IntN(needs.Experts)
	p.AllExperts, p.ExpertsOnCard = false, false
	pin := func(most int64) plan.Pinned {
		stored := most * int64(rng.IntN(4)) / 3
		return plan.Pinned{Stored: stored, Bytes: stored * int64(7+rng.IntN(4)) / 10, Packed: rng.IntN(2) == 0}
	}
	p.Card = pin(roomy.Card.Stored)
	p.Host = pin(needs.Trunk - p.Card.Stored)
	if roomy.Card.Stored > 0 {
		p.Stage, p.EmbeddingInMemory = int64(rng.IntN(4))<<17, rng.IntN(2) == 0
	}
	return p
}

func TestLogitsAreTheSameBitsHoweverComputed(t *testing.T) {
	rounds := uint64(10)
	if testing.Short() {
		rounds = 1
	}
	testInvariant(t, rounds, func(rng *rand.Rand) compute.Device { return openCPU(t, 1+rng.IntN(5)) })
}

func testInvariant(t *testing.T, rounds uint64, open func(*rand.Rand) compute.Device) {
	c := openCheckpoint(t, tinyDir)
	jobs := plainJobs(t, c, open(rand.New(rand.NewPCG(0, 0))))
	for seed := range rounds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 2))
			device := open(rng)
			limits, err := Limits(device, 4<<30)
			check(t, err)
			r, done := load(t, c, randomPlan(rng, c, planFor(t, c, limits)), device)
			defer done()
			r.Drafting.Policy, r.Guessing.Policy = Policy(rng.IntN(3)), Policy(rng.IntN(3))
			runAtRandom(t, rng, r, jobs)
		})
	}
}

// runAtRandom steps random subsets of the jobs, and now and then restarts one from its tokens or a snapshot.
func runAtRandom(t *testing.T, rng *rand.Rand, r *Runner, jobs []job) {
	running, snapshots := make([]*recording, len(jobs)), make([][]llm.Snapshot, len(jobs))
	for i, j := range jobs {
		running[i] = record(t, r, j.prompt, nil, jobTokens, j.sampling)
	}
	for slices.ContainsFunc(running, func(rec *recording) bool { return !rec.Full() }) {
		var batch []*Sequence
		for _, i := range rng.Perm(len(jobs)) {
			if rng.IntN(8) == 0 {
				snapshots[i] = append(snapshots[i], snapshotOf(t, running[i].Sequence))
			}
			if old := running[i]; rng.IntN(10) == 0 {
				old.Close()
				running[i] = record(t, r, jobs[i].prompt, old.Output(), jobTokens, jobs[i].sampling)
				running[i].logits = old.logits
				check(t, running[i].Restore(slices.Concat(snapshots...)))
			}
			if !running[i].Full() && rng.IntN(3) > 0 {
				batch = append(batch, running[i].Sequence)
			}
		}
		check(t, r.Step(t.Context(), batch))
	}
	for i, j := range jobs {
		assertSameRun(t, running[i], j)
	}
}

func assertSameRun(t *testing.T, got *recording, want job) {
	t.Helper()
	if !slices.Equal(got.Output(), want.tokens) || !slices.EqualFunc(got.logits, want.logits, sameBits) {
		t.Errorf("a job gave %v, or other logits; a plain run gives %v", got.Output(), want.tokens)
	}
}

func snapshotOf(t *testing.T, s *Sequence) llm.Snapshot {
	var saved bytes.Buffer
	check(t, s.Save(&saved))
	if int64(saved.Len()) != s.State().Bytes {
		t.Fatalf("a snapshot has %d bytes; %d were announced", saved.Len(), s.State().Bytes)
	}
	return offer(s.State(), saved.Bytes())
}

func offer(id llm.StateID, data []byte) llm.Snapshot {
	return llm.Snapshot{StateID: id, Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
}

func TestDraftsSavePassesAndChangeNothing(t *testing.T) {
	c := openCheckpoint(t, tinyDir)
	want := plainJobs(t, c, openCPU(t, 0))[3]
	r, done := load(t, c, roomyPlan(t, c), openCPU(t, 0))
	defer done()
	r.Drafting.Policy = Always
	rec, passes := record(t, r, want.prompt, nil, jobTokens, want.sampling), 0
	for ; !rec.Full(); passes++ {
		check(t, r.Step(t.Context(), []*Sequence{rec.Sequence}))
	}
	assertSameRun(t, rec, want)
	if passes > jobTokens-4 {
		t.Errorf("%d tokens of a quotation took %d passes", jobTokens, passes)
	}
}

func TestDamagedSnapshotsAreReportedAndReplayed(t *testing.T) {
	c := openCheckpoint(t, tinyDir)
	want := plainJobs(t, c, openCPU(t, 0))[1]
	r, done := load(t, c, roomyPlan(t, c), openCPU(t, 0))
	defer done()
	first := record(t, r, want.prompt, nil, jobTokens, want.sampling)
	check(t, r.Step(t.Context(), []*Sequence{first.Sequence}))
	var saved bytes.Buffer
	check(t, first.Save(&saved))
	id, whole := first.State(), saved.Bytes()
	first.Close()

	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for name, data := range map[string][]byte{
		"whole": whole, "flipped": flipped, "short": whole[:len(whole)-1], "empty": nil,
		"newer": bytes.Replace(whole, []byte("state 1"), []byte("state 2"), 1),
	} {
		var reported error
		snapshot := offer(id, data)
		snapshot.Damaged = func(err error) { reported = err }
		rec := record(t, r, want.prompt, want.tokens[:1], jobTokens, want.sampling)
		check(t, rec.Restore([]llm.Snapshot{snapshot}))
		if used := rec.Positions() > 0; used != (name == "whole") || used != (reported == nil) {
			t.Errorf("%s: resumed at %d, and reported %v", name, rec.Positions(), reported)
		}
		rec.logits = want.logits[:1:1]
		assertSameRun(t, rec.finish(t), want)
	}
}

func streamingPlan(t *testing.T, c *Checkpoint) plan.Plan {
	p := roomyPlan(t, c)
	p.Host, p.CacheSlots, p.AllExperts = plan.Pinned{}, 0, false
	return p
}

func TestACancelledPassLeavesTheRunnerSound(t *testing.T) {
	c := openCheckpoint(t, tinyDir)
	want := plainJobs(t, c, openCPU(t, 0))[1]
	r, done := load(t, c, streamingPlan(t, c), openCPU(t, 0))
	defer done()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.Model.Routed = func(int, []int32, []float32) { cancel() }
	if err := r.Step(ctx, []*Sequence{record(t, r, want.prompt, nil, 2, want.sampling).Sequence}); !errors.Is(err, context.Canceled) {
		t.Fatalf("the step gave %v", err)
	}
	if !r.Idle() {
		t.Error("the sequence is still open")
	}
	assertSameRun(t, record(t, r, want.prompt, nil, jobTokens, want.sampling).finish(t), want)
}

func TestAPromptReadsEachWeightOnce(t *testing.T) {
	c := openCheckpoint(t, tinyDir)
	r, done := load(t, c, streamingPlan(t, c), openCPU(t, 0))
	defer done()
	read := func(ids []int32) (bytes, experts int64) {
		before := c.Store.Stats()
		record(t, r, newPrompt(t, c, ids), nil, 1, sample.Settings{}).finish(t)
		after := c.Store.Stats()
		return after.BytesRead - before.BytesRead, after.CacheMisses - before.CacheMisses
	}
	oneBytes, _ := read([]int32{1})
	bytes, experts := read(randomIDs(rand.New(rand.NewPCG(3, 3)), 200, 512))
	// Beyond one token's reads come only the other experts and the embedding rows, each padded to whole blocks.
	all := int64(c.Needs(0).Experts)
	if limit := oneBytes + all*c.catalog.SlotBytes() + 200*2*4096; experts > all || bytes > limit {
		t.Errorf("200 tokens read %d of %d experts and %d bytes; the limit is %d", experts, all, bytes, limit)
	}
}

func TestTheTokenLoopDoesNotAllocate(t *testing.T) {
	c := openCheckpoint(t, tinyDir)
	for name, p := range map[string]plan.Plan{"resident": roomyPlan(t, c), "streamed": streamingPlan(t, c)} {
		r, done := load(t, c, p, openCPU(t, 0))
		s, err := r.Start(Request{
			Prompt: newPrompt(t, c, []int32{1, 2, 3}), Sampling: sample.Settings{Temperature: 1, TopP: 0.95},
			Sink: func(int32) bool { return true },
		})
		check(t, err)
		batch := []*Sequence{s}
		step := func() { check(t, r.Step(t.Context(), batch)) }
		for range 10 {
			step()
		}
		if allocations := testing.AllocsPerRun(20, step); allocations > 0 {
			t.Errorf("%s: a token allocates %v times", name, allocations)
		}
		done()
	}
}
