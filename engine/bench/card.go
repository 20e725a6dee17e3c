package bench

import (
	"cmp"
	"slices"

	"nightmail/engine/internal/plan"
	"nightmail/internal/bytesize"
)

const cardPrefillTokens = 512

// link is a device with memory of its own, to which weights in host memory must be sent.
type link interface {
	MeasureLinkRate() (float64, error)
	LinkBytes() int64
}

// cardCases take the place, on a card, of the cases that divide the weights between host memory and drives.
func cardCases() []benchCase {
	// These are what caps of 12 GiB and 4 GiB leave once the driver and the ring have had their share.
	const gib, trunkCard, smallCard = bytesize.GiB, 11 * bytesize.GiB, 3 * bytesize.GiB
	return []benchCase{
		{name: "card", title: "Decode, everything on the card", setup: setup{needs: allOnCard}, run: decodeOnCard},
		{name: "link", title: "Decode, experts in host memory", setup: setup{card: trunkCard, needs: expertsInHost}, run: decodeOverLink},
		{name: "link-small", title: "The same with 4 GiB of the card", setup: setup{card: smallCard, needs: expertsInHost}, run: decodeOverLink},
		{name: "drive", title: "Decode, experts on the drives", setup: setup{card: trunkCard, budget: 3 * gib, needs: trunkResident}, run: decodeFromDrives},
		{name: "drive-small", title: "The same with 4 GiB of the card", setup: setup{card: smallCard, budget: 6 * gib, needs: expertsStreamed}, run: decodeFromDrives},
		{name: "card-prefill", title: "Prefill of 512 tokens", setup: setup{context: cardPrefillTokens + 1}, run: prefillOnCard},
	}
}

// suits says whether a case means anything on this kind of device.
func (s *session) suits(c benchCase) bool {
	if s.limits.Card == 0 {
		return !slices.ContainsFunc(cardCases(), func(other benchCase) bool { return other.name == c.name })
	}
	return !c.hostOnly
}

func allOnCard(p plan.Plan) error {
	return require(p.ExpertsOnCard, "the model does not fit on the card")
}

func expertsInHost(p plan.Plan) error {
	return cmp.Or(allResident(p), require(!p.ExpertsOnCard, "the model is too small to leave the card"))
}

func decodeOnCard(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	s.computing.plain = s.model.WeightsRate(c.seconds, 0)
	return []Figure{figure(s.computing.plain/1e9, "GB/s of weights", r.limits.MemoryBytesPerSecond/1e9, "the card's memory rate").atLeast(0.6)}, err
}

func decodeOverLink(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	return []Figure{figure(c.sent/c.seconds/1e9, "GB/s sent", r.limits.LinkBytesPerSecond/1e9, "the link's rate").atLeast(0.8)}, err
}

func decodeFromDrives(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	return []Figure{
		figure(c.reading, "s of reading", c.seconds, "a token").atLeast(0.8),
		figure(c.bytes/c.seconds/1e9, "GB/s read", r.limits.DriveBytesPerSecond/1e9, "the drives' rate"),
	}, err
}

func prefillOnCard(s *session, r *rig) ([]Figure, error) {
	if err := require(r.plan.Context > cardPrefillTokens, "the model's context is too short"); err != nil {
		return nil, err
	}
	card, err := r.prefill(cardPrefillTokens)
	if err != nil {
		return nil, err
	}
	work := cardPrefillTokens * s.model.PromptFLOPs()
	if r.plan.ExpertsOnCard {
		s.computing.flops = work / card.seconds
	}
	figures := []Figure{figure(work/card.seconds/1e9, "GFLOP/s", r.limits.FLOPs/1e9, "the FMA peak")}

	// The processor gets the host memory that the card's plan leaves.
	host := *s
	host.OpenDevice, host.limits = openCPU, plan.Limits{Host: s.limits.Host - r.plan.HostBytes}
	cores, err := host.load(r.ctx, setup{context: cardPrefillTokens + 1})
	if isSkipped(err) {
		return figures, nil
	} else if err != nil {
		return nil, err
	}
	defer cores.close()
	cpu, err := cores.prefill(cardPrefillTokens)
	return append(figures, figure(cardPrefillTokens/card.seconds, "tokens/s", cardPrefillTokens/cpu.seconds, cores.device.Info().Name).atLeast(10)), err
}
