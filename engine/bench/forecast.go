package bench

import (
	"cmp"
	"slices"
	"time"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/forecast"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
	"nightmail/internal/bytesize"
)

// The job that the forecast is for.
const (
	questionTokens, answerTokens = 500, 2000
	night                        = 8 * time.Hour
)

// computing is the engine's speed apart from the drives. Zero means not measured.
type computing struct {
	// plain and packed are stored bytes a second of a token's products, from a trunk held either way.
	plain, packed float64
	flops         float64
}

func isPacked(p plan.Plan) bool {
	return (p.Host.Packed || p.Card.Packed) && p.Streamed < p.Host.Stored+p.Card.Stored
}

func (c *computing) noteToken(p plan.Plan, rate float64) {
	if isPacked(p) {
		c.packed = rate
	} else {
		c.plain = rate
	}
}

// weightsRate explains a measured token as the forecast would.
func (s *session) weightsRate(r *rig, token cost) float64 {
	if r.plan.Streamed > 0 { // the drives hide the products' speed
		return s.model.WeightsRate(token.computing, 0)
	}
	read := min(token.bytes, s.model.RoutedBytes()) / r.limits.DriveBytesPerSecond
	// The bound keeps a slow drive's jitter from passing for a fast processor.
	return s.model.WeightsRate(token.seconds, min(read, token.seconds-token.computing/2))
}

// rates gives what to expect under a plan. For a case that did not run, its target stands in.
func (s *session) rates(p plan.Plan, drives float64) forecast.Rates {
	c, limits := s.computing, s.report.Limits
	weights := cmp.Or(c.plain, c.packed, limits.MemoryBytesPerSecond/1.3)
	if isPacked(p) {
		weights = cmp.Or(c.packed, weights)
	}
	return forecast.Rates{Weights: weights, FLOPs: cmp.Or(c.flops, 0.55*limits.FLOPs), Drives: drives, Link: limits.LinkBytesPerSecond}
}

// checkBudget holds the packed trunk and next to no experts, as a large machine does of the full model.
const checkBudget = 7 * bytesize.GiB

// otherDepth sets up the model's first half, whose mix of work differs from all that was measured.
func (s *session) otherDepth() (setup, error) {
	layers := s.checkpoint.Language.Layers / 2
	if err := require(layers > s.checkpoint.Language.DenseLayers, "the model is too shallow"); err != nil {
		return setup{}, err
	}
	shallower, err := s.checkpoint.Shallower(layers)
	return setup{budget: checkBudget, checkpoint: shallower}, err
}

// checkForecast predicts the shallower model from the whole one. Where there is room for both they take turns,
// so that a change in the machine's speed is not held against the forecast.
func checkForecast(s *session, r *rig) ([]Figure, error) {
	beside := *s
	beside.limits.Host -= r.plan.HostBytes
	whole, err := beside.load(r.ctx, setup{budget: checkBudget, needs: func(p plan.Plan) error {
		return cmp.Or(require(p.Streamed == 0, "it does not fit"), require(s.limits.Card == 0, "the card is in use"))
	}})
	rigs := []*rig{r}
	if err == nil {
		defer whole.close()
		rigs = append(rigs, whole)
	} else if !isSkipped(err) {
		return nil, err
	}
	costs, err := s.tokens(rigs...)
	if err != nil {
		return nil, err
	}
	predicted, _ := forecast.New(r.checkpoint.Language).Token(r.plan, s.rates(r.plan, r.limits.DriveBytesPerSecond))
	return []Figure{figure(predicted, "s a token forecast", costs[0].seconds, "measured").atLeast(0.8).atMost(1.2)}, nil
}

func (s *session) forecastFullModel() {
	drives := s.report.Limits.DriveBytesPerSecond
	fastest := slices.MaxFunc(s.report.Drives, func(a, b Drive) int { return cmp.Compare(a.BytesPerSecond, b.BytesPerSecond) })
	s.report.Forecast = Forecast{
		QuestionTokens: questionTokens, AnswerTokens: answerTokens,
		Here:         s.outlook(s.limits.Host, drives),
		OneMoreDrive: s.outlook(s.limits.Host, drives+fastest.BytesPerSecond),
		TwiceMemory:  s.outlook(2*s.limits.Host, drives),
		WholeTrunk:   s.outlook(max(s.limits.Host, wholeTrunkBudget), drives),
	}
}

// wholeTrunkBudget is what "auto" takes of a 128 GiB machine, which holds the packed trunk.
const wholeTrunkBudget = 106 * bytesize.GiB

func (s *session) outlook(budget int64, drives float64) Outlook {
	o := Outlook{MemoryBytes: budget, DriveBytesPerSecond: drives}
	full := k3.NewLanguage(&k3.Released().Text)
	limits := s.limits
	limits.Host = budget
	p, err := plan.Divide(decode.LanguageNeeds(full, full.ExpertBytes(), 0), limits)
	if err != nil {
		o.Impossible = err.Error()
		return o
	}
	model, rates := forecast.New(full), s.rates(p, drives)
	token, tokenBound := model.Token(p, rates)
	question, questionBound := model.Prompt(questionTokens, p, rates)
	o.Plan, o.TokenSeconds, o.TokenBound = p.String(), token, string(tokenBound)
	o.QuestionSeconds, o.QuestionBound = question, string(questionBound)
	o.AnswersANight = night.Seconds() / (question + answerTokens*token)
	return o
}
