package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"nightmail/engine/internal/plan"
	"nightmail/internal/bytesize"
)

const imageCase = "image"

// benchCase measures one thing under one budget. Its figures are ratios to limits, or between its own ways.
type benchCase struct {
	name, title string
	// slow cases run only when asked for.
	slow bool
	// On a card, hostOnly cases give way to cardCases, and hostTarget cases have no target.
	hostOnly, hostTarget bool
	setup                setup
	run                  func(*session, *rig) ([]Figure, error)
}

func cases() []benchCase {
	const gib = bytesize.GiB
	return append(cardCases(), []benchCase{
		{name: "resident", title: "Decode, everything resident", hostOnly: true, setup: setup{needs: allResident}, run: decodeResident},
		{name: "experts", title: "Decode, experts streamed", hostOnly: true, setup: setup{budget: 10 * gib, needs: trunkResident}, run: decodeStreamingExperts},
		{name: "packed", title: "Decode, trunk packed", hostOnly: true, setup: setup{budget: 7 * gib, needs: trunkPacked}, run: decodePacked},
		{name: "trunk", title: "Decode, trunk streamed", hostOnly: true, setup: setup{budget: 3 * gib, needs: trunkStreamed}, run: decodeStreamingTrunk},
		{name: "prefill", title: "Prefill of 256 tokens", hostOnly: true, setup: setup{budget: 10 * gib}, run: prefill},
		{name: "batch", title: "Eight sequences in one pass", hostTarget: true, setup: setup{budget: 14 * gib, sequences: batchSize}, run: batch},
		{name: "context", title: "Decode at position 8,192", hostTarget: true, setup: setup{sequences: 2, context: longPosition + caseContext}, run: longContext},
		{name: "prefetch", title: "Reading likely experts ahead", setup: setup{budget: 7 * gib, needs: expertsStreamed}, run: prefetch},
		{name: "speculation", title: "Speculation on a quotation", setup: setup{budget: 10 * gib, sequences: 2}, run: speculation},
		{name: "forecast", title: "The forecast, tried on another depth", run: checkForecast},
		{name: imageCase, title: "A 1024 x 768 image", hostTarget: true, slow: true, run: encodeImage},
	}...)
}

// CaseNames lists what Options.Cases may hold.
func CaseNames() (names []string) {
	for _, c := range cases() {
		names = append(names, c.name)
	}
	return names
}

func chooseCases(names []string) ([]benchCase, error) {
	for _, name := range names {
		if !slices.Contains(CaseNames(), name) {
			return nil, fmt.Errorf("there is no case %q; the cases are %s", name, strings.Join(CaseNames(), ", "))
		}
	}
	return slices.DeleteFunc(cases(), func(c benchCase) bool {
		return !slices.Contains(names, c.name) && (len(names) > 0 || c.slow)
	}), nil
}

func (s *session) runCase(ctx context.Context, c benchCase) error {
	s.say("%s", c.title)
	result := Case{Name: c.name, Title: c.title}
	err := s.measureCase(ctx, c, &result)
	if isSkipped(err) {
		result.Skipped, err = err.Error(), nil
	}
	s.report.Cases = append(s.report.Cases, result)
	return err
}

func (s *session) measureCase(ctx context.Context, c benchCase, result *Case) (err error) {
	if !s.suits(c) {
		return skipped("it is for another kind of back end")
	}
	switch c.name {
	case "forecast":
		c.setup, err = s.otherDepth()
	case imageCase:
		if blind := s.checkpoint.Blind; blind != nil {
			err = skipped(blind.Error())
		}
	}
	if err != nil {
		return err
	}
	r, err := s.load(ctx, c.setup)
	if err != nil {
		return err
	}
	defer r.close()
	result.MemoryBytes, result.Plan, result.Limits = r.plan.Budget, r.plan.String(), r.limits
	result.Figures, err = c.run(s, r)
	if c.hostTarget && s.limits.Card > 0 {
		for i := range result.Figures {
			result.Figures[i].AtLeast, result.Figures[i].AtMost = 0, 0
		}
	}
	return err
}

func require(holds bool, otherwise string) error {
	if !holds {
		return skipped(otherwise)
	}
	return nil
}

func allResident(p plan.Plan) error {
	return require(p.AllExperts, "the model does not fit in memory")
}

func expertsStreamed(p plan.Plan) error {
	return require(!p.AllExperts, "the model is too small to stream")
}

func trunkResident(p plan.Plan) error {
	return cmp.Or(require(p.Streamed == 0, "the trunk does not fit in memory"), expertsStreamed(p))
}

func trunkPacked(p plan.Plan) error {
	return cmp.Or(trunkResident(p), require(p.Host.Packed || p.Card.Packed, "the trunk fits without packing"))
}

func trunkStreamed(p plan.Plan) error {
	return require(p.Streamed > 0, "the trunk is too small to stream")
}
