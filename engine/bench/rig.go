package bench

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/forecast"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/sample"
	"nightmail/internal/compute"
)

const (
	caseContext = 512
	// A measurement ends after this many passes, or after minPasses once it has taken longEnough.
	maxPasses, minPasses = 16, 2
	longEnough           = 20 * time.Second
	// warmPasses fill the cache before a measurement, within the same time.
	warmPasses = 6
)

// skipped is why a case does not apply to this model or machine.
type skipped string

func (s skipped) Error() string { return string(s) }

func isSkipped(err error) bool { return errors.As(err, new(skipped)) }

// rig is the model loaded under one budget.
type rig struct {
	ctx        context.Context
	checkpoint *decode.Checkpoint
	device     compute.Device
	runner     *decode.Runner
	plan       plan.Plan
	// limits were measured just before, since a shared machine's change by the minute.
	limits Limits
	rng    *rand.Rand
}

// setup asks for a rig.
type setup struct {
	// budget is the case's on the standard slice; another model gets the same share of its trunk. Zero is
	// all there is.
	budget int64
	// card does the same for a card's memory.
	card               int64
	sequences, context int
	// needs, if set, must hold of the plan.
	needs func(plan.Plan) error
	// checkpoint replaces the session's.
	checkpoint *decode.Checkpoint
}

func (s *session) load(ctx context.Context, u setup) (_ *rig, err error) {
	r := &rig{ctx: ctx, checkpoint: u.checkpoint, rng: rand.New(rand.NewPCG(1, 2))}
	if r.checkpoint == nil {
		r.checkpoint = s.checkpoint
	}
	if r.plan, err = s.planFor(r.checkpoint, u); err != nil {
		return nil, err
	}
	if r.device, err = s.OpenDevice(); err != nil {
		return nil, err
	}
	if r.limits, err = s.measureDevice(r.device); err == nil {
		r.runner, err = decode.Load(ctx, r.checkpoint, r.plan, r.device, func(_, _ int64) {})
	}
	if err != nil {
		return nil, errors.Join(err, r.device.Close())
	}
	r.runner.Drafting.Policy = decode.Never
	r.limits.DriveBytesPerSecond = s.report.Limits.DriveBytesPerSecond
	if !r.plan.AllExperts {
		// A slice of our own lies on the first drive alone.
		if r.limits.DriveBytesPerSecond, err = s.measureDrives(ctx, min(len(s.Drives), max(1, len(s.Model)))); err != nil {
			r.close()
			return nil, err
		}
	}
	return r, nil
}

func (s *session) planFor(c *decode.Checkpoint, u setup) (plan.Plan, error) {
	limits := s.limits
	limits.Sequences, limits.Context = max(1, u.sequences), max(caseContext, u.context)
	needs := c.Needs(limits.Sequences)
	p, err := plan.Divide(needs, limits)
	if err != nil {
		return p, skipped(err.Error())
	}
	share := forecast.New(c.Language).TrunkBytes() / forecast.New(k3.NewLanguage(&standardSlice().Text)).TrunkBytes()
	if u.card != 0 {
		limits.Card = min(limits.Card, int64(float64(u.card)*share))
	}
	if u.budget != 0 {
		limits.Host = min(limits.Host, int64(float64(u.budget)*share))
	}
	if within, err := plan.Divide(needs, limits); err == nil {
		p = within
	}
	if u.needs != nil {
		err = u.needs(p)
	}
	return p, err
}

func (r *rig) close() {
	r.runner.Close()
	r.device.Close()
}

func (r *rig) randomIDs(n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32(r.rng.IntN(r.checkpoint.Language.Vocabulary))
	}
	return ids
}

// start opens a sequence. It samples, since greedy synthetic weights soon loop and would flatter the cache.
func (r *rig) start(ids []int32, maxTokens int) (*decode.Sequence, error) {
	if r.plan.AllExperts && r.plan.Card.Stored > 0 {
		// There is no cache to flatter, and a card is through a few layers about as fast as the host samples.
		return r.startWith(ids, maxTokens, sample.Settings{})
	}
	return r.startWith(ids, maxTokens, sample.Settings{Temperature: 1, Seed: r.rng.Uint64()})
}

func (r *rig) startWith(ids []int32, maxTokens int, sampling sample.Settings) (*decode.Sequence, error) {
	prompt, err := r.checkpoint.NewPrompt(ids, nil)
	if err != nil {
		return nil, err
	}
	return r.runner.Start(decode.Request{Prompt: prompt, MaxTokens: maxTokens, Sampling: sampling, Sink: func(int32) bool { return true }})
}

func (r *rig) startSeveral(n int) (sequences []*decode.Sequence, _ error) {
	for range n {
		s, err := r.start(r.randomIDs(1), 0)
		if err != nil {
			return nil, err
		}
		sequences = append(sequences, s)
	}
	return sequences, nil
}

// cost is what a pass took.
type cost struct {
	seconds float64
	// computing is the part of the seconds that was not spent waiting for a drive, and reading the part for
	// which a drive was busy, on average.
	computing, reading float64
	// bytes were read from drives, and sent crossed the link to a card.
	bytes, sent float64
}

func (c cost) plus(other cost, weight float64) cost {
	return cost{
		c.seconds + weight*other.seconds, c.computing + weight*other.computing, c.reading + weight*other.reading,
		c.bytes + weight*other.bytes, c.sent + weight*other.sent,
	}
}

// spent is the cost of everything since begin, on top of what the counters held then.
func (r *rig) spent(begin time.Time) cost {
	took, stats := time.Since(begin), r.checkpoint.Store.Stats()
	c := cost{seconds: took.Seconds(), computing: (took - r.runner.Waited()).Seconds(), bytes: float64(stats.BytesRead)}
	for _, drive := range stats.Drives {
		c.reading += drive.Busy.Seconds() / float64(len(stats.Drives))
	}
	if l, ok := r.device.(link); ok {
		c.sent = float64(l.LinkBytes())
	}
	return c
}

func (r *rig) step(sequences ...*decode.Sequence) (cost, error) {
	begin := time.Now()
	before := r.spent(begin)
	err := r.runner.Step(r.ctx, sequences)
	after := r.spent(begin)
	for _, s := range sequences {
		err = errors.Join(err, s.Err)
	}
	return after.plus(before, -1), err
}

func (r *rig) stepper(sequences ...*decode.Sequence) func() (cost, error) {
	return func() (cost, error) { return r.step(sequences...) }
}

// measure gives each way's typical pass. The ways take turns, so that they meet the same machine.
func measure(ways ...func() (cost, error)) ([]cost, error) {
	if _, err := takeTurns(ways, 1, warmPasses); err != nil {
		return nil, err
	}
	passes, err := takeTurns(ways, minPasses, maxPasses)
	if err != nil {
		return nil, err
	}
	typical := make([]cost, len(ways))
	for i := range ways {
		typical[i] = middleMean(passes[i])
	}
	return typical, nil
}

func takeTurns(ways []func() (cost, error), least, most int) ([][]cost, error) {
	passes := make([][]cost, len(ways))
	for n, begin := 0, time.Now(); n < least || (n < most && time.Since(begin) < longEnough); n++ {
		for i, way := range ways {
			c, err := way()
			if err != nil {
				return nil, err
			}
			passes[i] = append(passes[i], c)
		}
	}
	return passes, nil
}

// middleMean averages the passes without the fastest and the slowest quarter.
func middleMean(passes []cost) (mean cost) {
	slices.SortFunc(passes, func(a, b cost) int { return cmp.Compare(a.seconds, b.seconds) })
	passes = passes[len(passes)/4 : len(passes)-len(passes)/4]
	for _, c := range passes {
		mean = mean.plus(c, 1/float64(len(passes)))
	}
	return mean
}
