package forward

import (
	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

// kdaInputs is what the recurrence consumes. Each is [positions, heads·d], but beta, which is [positions, heads].
type kdaInputs struct {
	qkv          [3]compute.Matrix
	forget, beta compute.Matrix
}

func (in *kdaInputs) lay(a *arena.Arena, c *k3.Text, rows int) {
	for i := range in.qkv {
		in.qkv[i] = a.Take(rows, c.KDAWidth())
	}
	in.forget, in.beta = a.Take(rows, c.KDAWidth()), a.Take(rows, c.KDA.Heads)
}

func (in kdaInputs) rowRange(first, n int) kdaInputs {
	for i := range in.qkv {
		in.qkv[i] = in.qkv[i].RowRange(first, n)
	}
	in.forget, in.beta = in.forget.RowRange(first, n), in.beta.RowRange(first, n)
	return in
}

type kdaBuffers struct {
	kdaInputs
	forgetLow, gate, heads compute.Matrix
}

func (b *kdaBuffers) lay(a *arena.Arena, c *k3.Text, rows int) {
	b.kdaInputs.lay(a, c, rows)
	b.forgetLow, b.gate, b.heads = a.Take(rows, c.KDA.HeadDim), a.Take(rows, c.KDAWidth()), a.Take(rows, c.KDAWidth())
}

// kda is Kimi Delta Attention, from the pass's x to its out.
func (m *Model) kda(layer int, w *k3.KDA) {
	b := &m.buf.kda
	m.w.Mul(m.buf.x, into(b.qkv[0], w.Q), into(b.qkv[1], w.K), into(b.qkv[2], w.V),
		into(b.gate, w.Gate), into(b.forgetLow, w.ForgetDown), into(b.beta, w.Beta))
	m.w.Mul(b.forgetLow, into(b.forget, w.ForgetUp))
	for i := range m.spans {
		s := &m.spans[i]
		in, state := b.rowRange(s.first, len(s.Inputs)), s.State.layers[layer].kda
		if s.Tentative {
			state = m.setAside(layer, in, state)
		}
		m.recur(s.rows(b.heads), w, in, state)
	}
	m.norm(b.heads, w.OutNorm, m.c.NormEps)
	m.gate(b.heads, b.gate)
	m.w.Mul(b.heads, into(m.buf.out, w.Out))
}

// recur advances one sequence's convolutions and recurrent state, overwriting in.qkv.
func (m *Model) recur(out compute.Matrix, w *k3.KDA, in kdaInputs, state kdaState) {
	for i, x := range in.qkv {
		m.device.Conv(x, m.w.Vector(w.Conv[i]), state.history[i])
	}
	m.device.Delta(compute.Delta{
		Out: out, Q: in.qkv[0], K: in.qkv[1], V: in.qkv[2], Forget: in.forget, Beta: in.beta,
		Rate: m.w.Vector(w.DecayRate), Bias: m.w.Vector(w.ForgetBias), LowerBound: m.c.KDA.LowerBound,
		State: state.memory,
	})
}
