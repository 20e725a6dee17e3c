package forward

import (
	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

type gluBuffers struct{ gate, up compute.Matrix }

func (b *gluBuffers) lay(a *arena.Arena, rows, inner int) {
	b.gate, b.up = a.Take(rows, inner), a.Take(rows, inner)
}

// glu is a gated feed-forward block of the pass's x.
func (m *Model) glu(out compute.Matrix, w *k3.GLU, b gluBuffers) {
	m.w.Mul(m.buf.x, into(b.gate, w.Gate), into(b.up, w.Up))
	m.device.Map(m.situ, b.gate, b.gate, b.up)
	m.w.Mul(b.gate, into(out, w.Down))
}

type moeBuffers struct {
	scores, latent, routed compute.Matrix
	// results and inner have a row for each choice of an expert by a position.
	results, inner compute.Matrix
	shared         gluBuffers
	sharedOut      compute.Matrix
}

func (b *moeBuffers) lay(a *arena.Arena, c *k3.Text, rows int) {
	b.scores, b.latent, b.routed = a.Take(rows, c.Experts), a.Take(rows, c.ExpertLatent), a.Take(rows, c.ExpertLatent)
	b.results, b.sharedOut = a.Take(rows*c.ChosenExperts, c.ExpertLatent), a.Take(rows, c.Hidden)
	// The shared experts are done before the routed ones start.
	mark := a.Mark()
	b.shared.lay(a, rows, c.SharedExperts*c.ExpertInner)
	a.Rewind(mark)
	b.inner = a.Take(rows*c.ChosenExperts, 2*c.ExpertInner)
}

// moe is the mixture of experts, from the pass's x to its out. It routes first, so that everything else runs
// while the drives read.
func (m *Model) moe(w *k3.MoE) {
	b, r := &m.buf.moe, &m.router
	if !m.score(w) {
		return
	}
	r.route(m.w.Host(w.RouterBias))
	m.set.RequestExperts(w, r.assignments)
	if m.Routed != nil {
		m.Routed(m.c.DenseLayers+w.Index, r.chosen, r.weights)
	}

	m.w.Mul(m.buf.x, into(b.latent, w.Down))
	m.glu(b.sharedOut, w.Shared, b.shared)
	m.set.RunExperts(compute.Experts{X: b.latent, Sources: r.sources, Out: b.results, Scratch: b.inner, Activation: m.situ})
	m.device.Combine(b.routed, b.results, r.resultRows, r.weights)

	m.norm(b.routed, w.LatentNorm, m.c.NormEps)
	m.w.Mul(b.routed, into(m.buf.out, w.Up))
	m.add(m.buf.out, b.sharedOut)
}

// score brings the router's view of the pass's x to the host. This is where the host waits for the device.
func (m *Model) score(w *k3.MoE) bool {
	scores := m.buf.moe.scores
	m.w.Mul(m.buf.x, into(scores, w.Router))
	m.set.Fail(m.device.Read(m.router.scoresFor(scores.Rows), scores))
	return m.set.Err() == nil
}

// guessExperts routes as if the layer's attention added nothing, and starts reading the best of those experts.
func (m *Model) guessExperts(l *k3.Layer) {
	rows := m.buf.x.Rows
	each := min(m.set.GuessRoom(), m.c.ChosenExperts/2*rows) / rows
	if each == 0 {
		return
	}
	m.mix(m.buf.x, 0, l.FeedForwardMix, l.FeedForwardNorm)
	if !m.score(l.MoE) {
		return
	}
	for row := range rows {
		for _, c := range m.router.best(row, m.w.Host(l.MoE.RouterBias), each) {
			m.set.Guess(l.MoE, int(c.expert))
		}
	}
}
