package plan_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
)

const gib = 1 << 30

func needs(layers, experts int) plan.Model {
	c := k3.Released().Text
	c.Layers, c.Experts = layers, experts
	return decode.LanguageNeeds(k3.NewLanguage(&c), c.ExpertBytes()+16<<10, 0)
}

func divide(t *testing.T, m plan.Model, limits plan.Limits) plan.Plan {
	t.Helper()
	p, err := plan.Divide(m, limits)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAPlanStaysWithinItsLimits(t *testing.T) {
	rng, models := rand.New(rand.NewPCG(1, 1)), []plan.Model{needs(93, 896), needs(4, 128)}
	for range 3000 {
		m := models[rng.IntN(2)]
		limits := plan.Limits{
			Host: gib << rng.IntN(12) * (100 + rng.Int64N(100)) / 100, Card: rng.Int64N(2) * rng.Int64N(150*gib),
			DeviceHost: rng.Int64N(gib / 4), Sequences: rng.IntN(2) * rng.IntN(9), Context: rng.IntN(2) * rng.IntN(50000),
			PreferPacked: rng.IntN(2) == 0,
		}
		p, err := plan.Divide(m, limits)
		if small := (*plan.TooSmallError)(nil); errors.As(err, &small) {
			if small.OnCard {
				limits.Card = small.Need
			} else {
				limits.Host = small.Need
			}
			if _, err := plan.Divide(m, limits); errors.As(err, &small) && (!small.OnCard || limits.Card == small.Need) {
				t.Fatalf("%+v was said to be enough: %v", limits, err)
			}
			continue
		}
		device := m.Fixed + int64(p.Rows)*m.Row + int64(p.Sequences)*(m.State+int64(p.Context)*m.Position) + p.Card.Bytes + p.Stage
		host := m.Heap + limits.DeviceHost + p.Host.Bytes + int64(p.ExpertSlots+p.TrunkSlots+p.CacheSlots)*m.Slot
		if p.EmbeddingInMemory {
			host += m.Embedding
		}
		if p.ExpertsOnCard {
			device += int64(m.Experts) * m.Slot
		}
		if limits.Card == 0 {
			host, device = host+device, 0
		}
		switch {
		case host >= p.HostBytes || p.HostBytes > limits.Host || device > limits.Card:
			t.Fatalf("%+v is exceeded by %v", limits, p)
		case p.Card.Stored+p.Host.Stored+p.Streamed != m.Trunk:
			t.Fatalf("the trunk's parts do not add up in %v", p)
		case p.Streamed > 0 && p.CacheSlots > 0:
			t.Fatalf("experts are cached while the trunk streams: %v", p)
		case limits.Sequences > 0 && p.Sequences != limits.Sequences, limits.Context > 0 && p.Context != limits.Context:
			t.Fatalf("%+v was not granted by %v", limits, p)
		}
	}
}

func TestTheFullModelRunsFrom8GiB(t *testing.T) {
	p := divide(t, needs(93, 896), plan.Limits{Host: 8 * gib})
	if p.Context < 32000 || p.Rows < 512 || p.ExpertSlots < 16 {
		t.Errorf("no room for a whole answer, a question in one pass or a layer's experts: %v", p)
	}
}

func TestPackingLetsTheTrunkFit(t *testing.T) {
	for name, p := range map[string]plan.Plan{
		"a 128 GiB machine":  divide(t, needs(93, 896), plan.Limits{Host: 106 * gib}),
		"the slice in 7 GiB": divide(t, needs(4, 128), plan.Limits{Host: 7 * gib, Sequences: 1, Context: 512}),
	} {
		if p.Streamed > 0 || !p.Host.Packed {
			t.Errorf("%s: %v", name, p)
		}
	}
}

func TestTooLittleMemoryNamesTheCure(t *testing.T) {
	_, err := plan.Divide(needs(93, 896), plan.Limits{Host: gib})
	if err == nil || !strings.Contains(err.Error(), "at least") || !strings.Contains(err.Error(), "--memory") {
		t.Errorf("got %v", err)
	}
}

func TestASmallCardHelps(t *testing.T) {
	p := divide(t, needs(93, 896), plan.Limits{Host: 106 * gib, Card: 22 * gib})
	if p.Streamed > 0 || p.Card.Stored < 10*gib || !p.Host.Packed || p.Stage == 0 || p.Context < 32000 {
		t.Errorf("the trunk is not shared between the card and the host, packed and staged: %v", p)
	}
}
