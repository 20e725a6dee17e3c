package decode

import (
	"math/rand/v2"
	"slices"
	"testing"

	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/sample"
	"nightmail/internal/compute"
)

// pretendCard is the CPU with memory of its own. It counts the matrices that are staged, and those of them that
// are replaced before they are used.
type pretendCard struct {
	compute.Device
	staged       []compute.Weights
	sent, wasted int
}

func (c *pretendCard) Info() compute.Info {
	info := c.Device.Info()
	info.OwnBytes = 1 << 30
	return info
}

func (c *pretendCard) Keep(w compute.Weights) (compute.Weights, error) {
	w.Data, w.Scales, w.Kept = slices.Clone(w.Data), slices.Clone(w.Scales), c
	return w, nil
}

func (c *pretendCard) Stage(_ compute.Memory, weights []compute.Weights) {
	c.sent, c.wasted, c.staged = c.sent+len(weights), c.wasted+len(c.staged), slices.Clone(weights)
}

func (c *pretendCard) MatMul(x compute.Matrix, products []compute.Product) {
	for _, p := range products {
		c.staged = slices.DeleteFunc(c.staged, func(w compute.Weights) bool { return &w.Data[0] == &p.W.Data[0] })
	}
	c.Device.MatMul(x, products)
}

func TestLogitsAreTheSameBitsWithACard(t *testing.T) {
	if testing.Short() {
		t.Skip("it adds nothing on another processor")
	}
	testInvariant(t, 3, func(*rand.Rand) compute.Device { return &pretendCard{Device: openCPU(t, 1)} })
}

func TestOnlyWhatComesBeforeTheNextExpertsIsStaged(t *testing.T) {
	c, card := openCheckpoint(t, tinyDir), &pretendCard{Device: openCPU(t, 1)}
	p, trunk := roomyPlan(t, c), c.Needs(0).Trunk
	p.AllExperts, p.CacheSlots, p.ExpertSlots, p.Stage = false, 0, 2, 1<<20
	p.Card, p.Host = plan.Pinned{Stored: trunk / 2, Bytes: trunk}, plan.Pinned{Stored: trunk, Bytes: trunk}
	r, done := load(t, c, p, card)
	defer done()
	record(t, r, newPrompt(t, c, []int32{1, 2, 3}), nil, 4, sample.Settings{}).finish(t)
	if card.sent == 0 || card.wasted > 0 {
		t.Errorf("%d matrices were staged, %d of them in vain", card.sent, card.wasted)
	}
}
