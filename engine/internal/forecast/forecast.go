// Package forecast predicts a model's speed from a machine's rates and a memory plan.
package forecast

import (
	"math"

	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
)

// Rates are what the engine achieves on a machine.
type Rates struct {
	// Weights is the stored bytes a second that one token's products get through.
	Weights float64
	// FLOPs is the same for a long prompt.
	FLOPs float64
	// Drives is the bytes a second of all drives together.
	Drives float64
	// Link is the bytes a second from host memory to a card, or zero without one.
	Link float64
}

// Resource is what limits the speed.
type Resource string

// The resources.
const (
	Drives  Resource = "drives"
	Memory  Resource = "memory"
	Compute Resource = "arithmetic"
	Link    Resource = "the link to the card"
)

// Model counts the weights that one position is multiplied by.
type Model struct {
	*k3.Language
	// serial must be done before a layer's experts are known or after they are all in. Shared and routed
	// overlap with their reading.
	serial, shared, routed, head float64
}

// New counts a model's weights.
func New(c *k3.Language) Model {
	m := Model{Language: c, head: float64(c.Head.Len())}
	for _, layer := range c.Stack {
		if w := layer.MoE; w != nil {
			m.shared += float64(w.Down.Len() + w.Shared.Gate.Len() + w.Shared.Up.Len() + w.Shared.Down.Len())
			m.routed += float64(c.ChosenExperts) * float64(c.ExpertValues())
		}
	}
	m.serial = float64(c.Values(k3.Matrix, k3.FixedMatrix)) - m.shared - m.head
	return m
}

// TrunkBytes is what a token takes of the trunk and the head.
func (m Model) TrunkBytes() float64 { return 2 * (m.serial + m.shared + m.head) }

// RoutedBytes is what a token takes of the experts.
func (m Model) RoutedBytes() float64 {
	return float64(m.ExpertLayers()*m.ChosenExperts) * float64(m.ExpertBytes())
}

// PromptFLOPs is the arithmetic of a prompt's token, which needs no logits.
func (m Model) PromptFLOPs() float64 { return 2 * (m.serial + m.shared + m.routed) }

// Token predicts the seconds of one generated token.
func (m Model) Token(p plan.Plan, r Rates) (float64, Resource) {
	serial, overlapping := 2*(m.serial+m.head)/r.Weights, (2*m.shared+m.RoutedBytes())/r.Weights
	serial, overlapping, work := m.overLink(p, r, serial, overlapping, m.RoutedBytes(), Memory)
	return pass(serial, overlapping, m.RoutedBytes()*m.missShare(p)/r.Drives, float64(p.Streamed)/r.Drives, work)
}

// WeightsRate is the inverse of Token with the trunk in memory: the Rates.Weights at which a token takes the given
// seconds, if its experts take readSeconds to read. So it holds what reading ahead gains and what reading costs the cores.
func (m Model) WeightsRate(seconds, readSeconds float64) float64 {
	return max((m.TrunkBytes()+m.RoutedBytes())/seconds, 2*(m.serial+m.head)/(seconds-readSeconds))
}

// overLink stretches the parts of a pass to the time that their weights take to reach a card.
func (m Model) overLink(p plan.Plan, r Rates, serial, overlapping, experts float64, work Resource) (float64, float64, Resource) {
	if r.Link == 0 || p.ExpertsOnCard {
		return serial, overlapping, work
	}
	// What is not on the card is spread evenly over the trunk.
	sentShare := (plan.PackedShare*float64(p.Host.Stored) + float64(p.Streamed)) / m.TrunkBytes()
	sendSerial, sendOverlapping := sentShare*2*(m.serial+m.head)/r.Link, (sentShare*2*m.shared+experts)/r.Link
	// What fits the stage goes while the experts are read.
	staged := min(sendSerial, float64(p.Stage)*float64(m.ExpertLayers())/r.Link)
	sendSerial, sendOverlapping = sendSerial-staged, sendOverlapping+staged
	if sendSerial+sendOverlapping > serial+overlapping {
		work = Link
	}
	return max(serial, sendSerial), max(overlapping, sendOverlapping), work
}

// Prompt predicts the seconds to read a prompt.
func (m Model) Prompt(tokens int, p plan.Plan, r Rates) (seconds float64, bound Resource) {
	for first := 0; first < tokens; first += p.Rows {
		rows := float64(min(p.Rows, tokens-first))
		touched := 1 - math.Pow(1-float64(m.ChosenExperts)/float64(m.Experts), rows)
		experts := touched * float64(m.ExpertLayers()*m.Experts) * float64(m.ExpertBytes())
		// With few rows each, the experts' products are limited by memory rather than by arithmetic.
		routed := max(2*m.routed*rows/r.FLOPs, experts/r.Weights)
		serial, overlapping, work := m.overLink(p, r, 2*m.serial*rows/r.FLOPs, 2*m.shared*rows/r.FLOPs+routed, experts, Compute)
		took, by := pass(serial, overlapping, experts*m.missShare(p)/r.Drives, float64(p.Streamed)/r.Drives, work)
		if seconds += took; first == 0 {
			bound = by
		}
	}
	return seconds, bound
}

// missShare assumes that all experts are equally likely, so a real cache does at least as well.
func (m Model) missShare(p plan.Plan) float64 {
	if p.AllExperts {
		return 0
	}
	return 1 - float64(p.CacheSlots)/float64(m.ExpertLayers()*m.Experts)
}

// pass combines the seconds of a pass's parts. Experts can only be read once the serial work has chosen them,
// while the trunk can be read at any time.
func pass(serial, overlapping, readExperts, readTrunk float64, work Resource) (float64, Resource) {
	seconds := max(serial+max(overlapping, readExperts), readExperts+readTrunk)
	if readExperts+readTrunk > serial+overlapping {
		return seconds, Drives
	}
	return seconds, work
}
