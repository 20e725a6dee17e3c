package bench

import (
	"encoding/binary"
	"math"

	"nightmail/engine/internal/decode"
)

const (
	batchSize                   = 8
	shortPosition, longPosition = 16, 8192
	quotationTokens             = 40
)

// tokens measures one sequence's decode on each rig, and remembers the speed of the whole model's products for
// the forecast.
func (s *session) tokens(rigs ...*rig) ([]cost, error) {
	var ways []func() (cost, error)
	for _, r := range rigs {
		one, err := r.startSeveral(1)
		if err != nil {
			return nil, err
		}
		ways = append(ways, r.stepper(one...))
	}
	costs, err := measure(ways...)
	for i, c := range costs {
		// Beside a card, the wait for the link would be mistaken for slow products.
		if rigs[i].checkpoint == s.checkpoint && s.limits.Card == 0 {
			s.computing.noteToken(rigs[i].plan, s.weightsRate(rigs[i], c))
		}
	}
	return costs, err
}

func (s *session) token(r *rig) (cost, error) {
	costs, err := s.tokens(r)
	if err != nil {
		return cost{}, err
	}
	return costs[0], nil
}

func decodeResident(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	floor := (s.model.TrunkBytes() + s.model.RoutedBytes()) / r.limits.MemoryBytesPerSecond
	return []Figure{figure(c.seconds, "s a token", floor, "all weights at the memory rate").atMost(1.3)}, err
}

func decodeStreamingExperts(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	floor := s.model.TrunkBytes()/r.limits.MemoryBytesPerSecond + s.model.RoutedBytes()/r.limits.DriveBytesPerSecond
	return []Figure{figure(c.seconds, "s a token", floor, "trunk at the memory rate, experts at the drives'").atMost(1)}, err
}

func decodePacked(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	// On the standard slice this target is 1.0 GB.
	return []Figure{figure(c.bytes/1e9, "GB read a token", s.model.RoutedBytes()/1e9, "its experts").atMost(1.187)}, err
}

func decodeStreamingTrunk(s *session, r *rig) ([]Figure, error) {
	c, err := s.token(r)
	return []Figure{figure(c.bytes/c.seconds/1e9, "GB/s read", r.limits.DriveBytesPerSecond/1e9, "the drives' rate").atLeast(0.85)}, err
}

func batch(_ *session, r *rig) ([]Figure, error) {
	all, err := r.startSeveral(batchSize)
	if err != nil {
		return nil, err
	}
	costs, err := measure(r.stepper(all...), r.stepper(all[0]))
	if err != nil {
		return nil, err
	}
	return []Figure{figure(batchSize/costs[0].seconds, "tokens/s", 1/costs[1].seconds, "one sequence").atLeast(2.5)}, nil
}

func longContext(_ *session, r *rig) ([]Figure, error) {
	if err := require(r.plan.Context > longPosition+maxPasses+warmPasses, "the model's context is too short"); err != nil {
		return nil, err
	}
	var ways []func() (cost, error)
	for _, position := range []int{longPosition, shortPosition} {
		s, err := r.start(r.randomIDs(position+1), 0)
		if err == nil {
			err = s.Assume(noise{r}, position)
		}
		if err != nil {
			return nil, err
		}
		ways = append(ways, r.stepper(s))
	}
	costs, err := measure(ways...)
	if err != nil {
		return nil, err
	}
	return []Figure{figure(costs[0].seconds, "s a token", costs[1].seconds, "position 16").atMost(1.15)}, nil
}

// noise reads as floats of about unit size.
type noise struct{ *rig }

func (n noise) Read(p []byte) (int, error) {
	for i := 0; i+4 <= len(p); i += 4 {
		binary.LittleEndian.PutUint32(p[i:], math.Float32bits(2*n.rng.Float32()-1))
	}
	return len(p), nil
}

func prefetch(_ *session, r *rig) ([]Figure, error) {
	one, err := r.startSeveral(1)
	if err != nil {
		return nil, err
	}
	with := func(policy decode.Policy) func() (cost, error) {
		return func() (cost, error) {
			r.runner.Guessing.Policy = policy
			return r.step(one...)
		}
	}
	costs, err := measure(with(decode.Always), with(decode.Never))
	if err != nil {
		return nil, err
	}
	return []Figure{figure(costs[0].seconds, "s a token", costs[1].seconds, "without")}, nil
}

// speculation is its best case: the answer repeats a passage of the prompt.
func speculation(_ *session, r *rig) ([]Figure, error) {
	var seconds [2]float64
	for i, policy := range []decode.Policy{decode.Always, decode.Never} {
		r.runner.Drafting.Policy = policy
		ids, sampling := r.checkpoint.Quotation(quotationTokens, uint64(i))
		s, err := r.startWith(ids, len(ids), sampling)
		if err == nil {
			err = s.Assume(noise{r}, len(ids)-1)
		}
		for err == nil && !s.Full() && seconds[i] < longEnough.Seconds() {
			var c cost
			c, err = r.step(s)
			seconds[i] += c.seconds
		}
		if err != nil {
			return nil, err
		}
		seconds[i] /= float64(len(s.Output()))
	}
	return []Figure{figure(seconds[0], "s a token", seconds[1], "without")}, nil
}
