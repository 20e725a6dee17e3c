package schedule

// Speed is what a model's passes have cost on this machine, with recent ones counting most.
// The zero value knows nothing.
type Speed struct {
	// Token is seconds a token for a sequence alone, and Extra what each further sequence adds to its pass.
	Token mean `json:"token"`
	Extra mean `json:"extra"`
	// Position is seconds a prefilled position, and PrefillPass seconds a pass that prefills.
	Position    mean `json:"position"`
	PrefillPass mean `json:"prefill_pass"`
}

// mean is a weighted average that forgets.
type mean struct {
	Sum    float64 `json:"sum"`
	Weight float64 `json:"weight"`
}

func (m *mean) add(sum, weight float64) {
	const memory = 0.98
	m.Sum, m.Weight = m.Sum*memory+sum, m.Weight*memory+weight
}

func (m mean) or(unknown float64) float64 {
	if m.Weight == 0 {
		return unknown
	}
	return m.Sum / m.Weight
}

// Known reports whether any token has been timed.
func (s Speed) Known() bool { return s.Token.Weight > 0 }

// ObserveAlone learns from a sequence whose tokens took so long, whatever else was running.
func (s *Speed) ObserveAlone(seconds float64, tokens int) {
	s.Token.add(seconds, float64(tokens))
}

// ObservePass learns from a pass in which some sequences made tokens and others prefilled positions.
func (s *Speed) ObservePass(seconds float64, decoding, tokens, prefilled int) {
	switch {
	case prefilled > 0:
		seconds = max(seconds-float64(decoding)*s.extra(), seconds/2)
		s.Position.add(seconds, float64(prefilled))
		s.PrefillPass.add(seconds, 1)
	case tokens == 0:
	case decoding == 1:
		s.ObserveAlone(seconds, tokens)
	default:
		// A batch is no faster than one sequence and no slower than each in turn. Outside those bounds
		// it is the machine's speed that has changed.
		width := float64(decoding)
		pass := seconds * width / float64(tokens)
		if alone := min(max(s.token(), pass/width), pass); alone != s.token() {
			s.Token.add(alone, 1)
		}
		s.Extra.add(max(pass-s.token(), 0)/(width-1), 1)
	}
}

// TokensPerSecond is the rate of each sequence among so many, or zero if unknown.
func (s Speed) TokensPerSecond(sequences int) float64 {
	if s.pass(sequences) <= 0 {
		return 0
	}
	return 1 / s.pass(sequences)
}

// WithoutContention gives the speed of a server whose streams do not slow one another.
func (s Speed) WithoutContention() Speed {
	return Speed{Token: s.Token, Extra: mean{Weight: 1}}
}

func (s Speed) token() float64 { return s.Token.or(0) }

func (s Speed) extra() float64 { return min(s.Extra.or(s.token()), s.token()) }

func (s Speed) pass(sequences int) float64 { return s.token() + float64(max(sequences-1, 0))*s.extra() }

// prefill is not linear: a few dozen positions already read most of the experts that a whole pass reads.
func (s Speed) prefill(positions int) float64 {
	n := float64(positions)
	return max(n*s.Position.or(0), min(n*s.token(), s.PrefillPass.or(0)))
}
