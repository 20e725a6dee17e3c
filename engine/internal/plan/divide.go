package plan

import "nightmail/internal/bytesize"

const (
	// PackedShare is the expected size of packed weights over BF16.
	PackedShare = 0.76
	// packedHeadroom leaves room for real weights, whose tails are heavier than a Gaussian's.
	packedHeadroom = 0.80

	// MaxAutoSequences is the most sequences that the plan chooses by itself.
	MaxAutoSequences = 8

	minRows, goodRows, maxRows = 8, 256, 4096
	minContext, goodContext    = 512, 65536

	// goodStage holds what a released layer has, packed, between one layer's experts and the next routing.
	goodStage = 768 * bytesize.MiB

	minSlots, goodTrunkSlots = 2, 24
)

// purse is memory that is yet to be given out.
type purse struct{ total, left int64 }

// grow raises *count towards want at the given bytes each, spending no more than limit.
func (p *purse) grow(count *int, want int, each, limit int64) {
	more := int64(want - *count)
	if each > 0 {
		more = min(more, min(limit, p.left)/each)
	}
	if more > 0 {
		*count += int(more)
		p.left -= more * each
	}
}

// divider holds a plan in the making. Without a card, device and host are the same purse.
type divider struct {
	Plan
	limits       Limits
	host, device *purse
}

// Divide makes the plan. After the bare needs, memory goes to what saves the most reading: enough slots to keep
// the drives busy, passes long enough for a prompt, the trunk, and only then a cache of experts.
func Divide(m Model, limits Limits) (Plan, error) {
	d := divider{Plan: Plan{Budget: limits.Host, model: m}, limits: limits, host: &purse{limits.Host, limits.Host}}
	d.device = d.host
	if limits.Card > 0 {
		d.device = &purse{limits.Card, limits.Card}
	}
	if err := d.bareNeeds(); err != nil {
		return Plan{}, err
	}
	d.growContext(d.device.left / 3)
	d.host.grow(&d.ExpertSlots, m.Chosen+m.Chosen/2, m.Slot, d.host.left/3)
	d.device.grow(&d.Rows, min(goodRows, d.Sequences*d.Context), m.Row, d.device.left/3)

	// Comforts come out of what the trunk leaves, or, if it cannot fit anyway, out of a share.
	spare, rows := d.device.left-int64(packedHeadroom*float64(m.Trunk)), maxRows
	if d.device.left < int64(PackedShare*float64(m.Trunk)) {
		// Longer passes would save a long prompt less reading than their memory costs its answer.
		spare, rows = d.device.left/4, maxRows/4
		d.host.grow(&d.TrunkSlots, goodTrunkSlots, m.Slot, d.host.left/4)
	}
	if limits.Sequences == 0 {
		d.device.grow(&d.Sequences, MaxAutoSequences, d.sequenceBytes(), spare/2)
	}
	d.device.grow(&d.Rows, min(rows, d.Sequences*d.Context), m.Row, spare/2)
	d.host.grow(&d.ExpertSlots, 4*m.Chosen, m.Slot, min(spare/8, d.host.left/4))

	d.placeWeights()
	// A card gets through a model that is all in memory so fast that the read of one row would show.
	if d.EmbeddingInMemory = limits.Card > 0 && d.AllExperts && m.Embedding <= d.host.left; d.EmbeddingInMemory {
		d.host.left -= m.Embedding
	}
	d.HostBytes = d.host.total - d.host.left
	return d.Plan, nil
}

// runtimeBytes is set aside for the Go runtime, the gateway and their garbage.
func runtimeBytes(budget int64) int64 {
	return min(max(budget/32, 40*bytesize.MiB), bytesize.GiB)
}

func (d *divider) sequenceBytes() int64 { return d.model.State + int64(d.Context)*d.model.Position }

func (d *divider) bareNeeds() error {
	m := d.model
	d.Sequences = max(1, d.limits.Sequences)
	d.Context = min(minContext, m.MaxPositions)
	if d.limits.Context > 0 {
		d.Context = min(d.limits.Context, m.MaxPositions)
	}
	d.Rows = max(minRows, d.Sequences, int((m.MinScratch+m.Row-1)/m.Row))
	d.ExpertSlots, d.TrunkSlots = minSlots, minSlots

	d.host.left -= runtimeBytes(d.host.total) + m.Heap + d.limits.DeviceHost + 2*minSlots*m.Slot
	d.device.left -= m.Fixed + int64(d.Rows)*m.Row + int64(d.Sequences)*d.sequenceBytes()
	if d.host.left < 0 {
		rest := d.host.total - d.host.left - runtimeBytes(d.host.total)
		return &TooSmallError{Have: d.host.total, Need: rest + runtimeBytes(rest+rest/31+1)}
	}
	if d.device.left < 0 {
		return &TooSmallError{OnCard: true, Have: d.device.total, Need: d.device.total - d.device.left}
	}
	return nil
}

func (d *divider) growContext(limit int64) {
	if d.limits.Context == 0 {
		d.device.grow(&d.Context, min(goodContext, d.model.MaxPositions), int64(d.Sequences)*d.model.Position, limit)
	}
}

func (d *divider) placeWeights() {
	m := d.model
	experts := int64(m.Experts) * m.Slot
	d.Streamed = m.Trunk
	if d.device != d.host {
		if overflow := int64(packedHeadroom*float64(m.Trunk)) - d.device.left; overflow > 0 && experts > 0 && overflow+experts > d.host.left {
			d.Stage = min(goodStage, overflow, d.host.left, d.device.left/4)
			d.device.left -= d.Stage
		}
		d.Card = d.pin(d.device, experts)
		d.ExpertsOnCard = d.Streamed == 0 && experts <= d.device.left
	}
	if d.ExpertsOnCard {
		d.AllExperts = true
		return
	}
	d.Host = d.pin(d.host, experts)
	if d.Streamed == 0 {
		d.host.grow(&d.CacheSlots, m.Experts, m.Slot, d.host.left)
		d.AllExperts = d.CacheSlots == m.Experts
	}
}

// pin gives the unplaced trunk what it can of a purse. It is packed where that saves reading: when the trunk
// would not fit otherwise, when it crosses the link to a card for every token, or when the saving would cache
// a tenth of the experts that do not fit.
func (d *divider) pin(from *purse, experts int64) Pinned {
	trunk := d.Streamed
	saving := int64((1 - packedHeadroom) * float64(trunk))
	pinned := Pinned{Stored: trunk, Bytes: trunk}
	if trunk > from.left || from != d.device || d.limits.PreferPacked || (trunk+experts > from.left && saving > experts/10) {
		pinned = Pinned{
			Stored: min(trunk, int64(float64(from.left)/PackedShare)),
			Bytes:  min(trunk-saving, from.left),
			Packed: true,
		}
	}
	from.left -= pinned.Bytes
	d.Streamed -= pinned.Stored
	return pinned
}
