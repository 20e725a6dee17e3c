package weights

import (
	"nightmail/engine/internal/k3"
	"nightmail/expertstore"
	"nightmail/internal/compute"
)

// Assignment gives an expert its rows of a compute.Experts operation.
type Assignment struct {
	Expert      int
	First, Rows int
}

// expertFeed tracks one layer's experts from request to use.
type expertFeed struct {
	// onCard holds every expert, if they all fit the card.
	onCard []compute.Expert

	// base is the index of the layer's expert 0 among all experts.
	base int
	// waiting have no slot yet; reading and leases go in step.
	waiting, reading []Assignment
	leases           []*expertstore.Lease
	guesses          []*expertstore.Lease
	landed           []compute.Expert
}

// GuessRoom is how many experts may be guessed without keeping a token's real ones from their slots.
func (s *Set) GuessRoom() int {
	if s.plan.AllExperts {
		return 0
	}
	return max(0, s.plan.ExpertSlots-s.catalog.language.ChosenExperts)
}

// Guess starts reading an expert that the layer may choose, if the drives have nothing better to do.
func (s *Set) Guess(moe *k3.MoE, expert int) {
	if f := &s.experts; len(f.guesses) < s.GuessRoom() {
		block := s.catalog.experts[moe.Index*s.catalog.language.Experts+expert]
		f.guesses = append(f.guesses, s.source.Prefetch(block, expertstore.Guess))
	}
}

// RequestExperts starts reading a layer's chosen experts. The slice is in use until RunExperts returns.
func (s *Set) RequestExperts(moe *k3.MoE, chosen []Assignment) {
	f := &s.experts
	f.base, f.waiting = moe.Index*s.catalog.language.Experts, chosen
	if f.onCard == nil && s.err == nil {
		s.requestMore()
	}
	// Released only now, so that a right guess keeps its read.
	f.guesses = releaseAll(f.guesses)
}

func (s *Set) requestMore() {
	f := &s.experts
	for len(f.waiting) > 0 && len(f.reading) < s.plan.ExpertSlots {
		f.reading = append(f.reading, f.waiting[0])
		f.leases = append(f.leases, s.source.Prefetch(s.catalog.experts[f.base+f.waiting[0].Expert], expertstore.Expert))
		f.waiting = f.waiting[1:]
	}
}

// RunExperts runs op for each requested expert as it lands. Each writes its own rows, so the order of arrival
// leaves no trace.
func (s *Set) RunExperts(op compute.Experts) {
	f := &s.experts
	if f.onCard != nil {
		for _, a := range f.waiting {
			f.land(f.onCard[f.base+a.Expert], a)
		}
		s.runLanded(op)
		return
	}
	for staged := false; len(f.reading) > 0 && s.Err() == nil; {
		if s.collectLanded(); len(s.leases) == 0 {
			if !staged {
				s.stage.send(f.base / s.catalog.language.Experts)
				staged = true
			}
			s.awaitAny(f.leases...)
			continue
		}
		s.runLanded(op)
		s.requestMore()
	}
}

// collectLanded moves experts that are ready from reading to landed. While more are waiting for a slot it takes
// only half, so that the drives have work during the computation.
func (s *Set) collectLanded() {
	f := &s.experts
	kept := 0
	for i, lease := range f.leases {
		if !lease.Ready() || (len(f.waiting) > 0 && 2*len(s.leases) >= s.plan.ExpertSlots) {
			f.reading[kept], f.leases[kept] = f.reading[i], lease
			kept++
			continue
		}
		s.leases = append(s.leases, lease)
		if s.await(lease) {
			f.land(s.viewExpert(lease), f.reading[i])
		}
	}
	f.reading, f.leases = f.reading[:kept], f.leases[:kept]
}

func (f *expertFeed) land(e compute.Expert, a Assignment) {
	e.First, e.Rows = a.First, a.Rows
	f.landed = append(f.landed, e)
}

func (s *Set) runLanded(op compute.Experts) {
	if op.Set = s.experts.landed; s.err == nil {
		s.device.Experts(op)
	}
	s.experts.landed = s.experts.landed[:0]
	s.releaseUsed()
}

// viewExpert describes a lease's extents, which are in the order of k3.Language.Expert.
func (s *Set) viewExpert(lease *expertstore.Lease) compute.Expert {
	inner, latent := s.catalog.language.ExpertInner, s.catalog.language.ExpertLatent
	view := func(i, rows, cols int) compute.Weights {
		return compute.Weights{Format: compute.MXFP4, Rows: rows, Cols: cols, Data: lease.Bytes(2 * i), Scales: lease.Bytes(2*i + 1)}
	}
	return compute.Expert{Gate: view(0, inner, latent), Down: view(1, latent, inner), Up: view(2, inner, latent)}
}

func (s *Set) dropExperts() {
	f := &s.experts
	f.leases, f.guesses = releaseAll(f.leases), releaseAll(f.guesses)
	f.waiting, f.reading = nil, f.reading[:0]
}

func releaseAll(leases []*expertstore.Lease) []*expertstore.Lease {
	for _, lease := range leases {
		lease.Release()
	}
	return leases[:0]
}
