package forward

import (
	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

// tentative lets speculation take positions back. A KDA state cannot be rewound, so a tentative span runs on a
// copy, and its inputs are kept to be replayed on the real state, which needs no streamed weight. The MLA cache
// needs nothing: rows past the state's length are overwritten.
type tentative struct {
	inputs []kdaInputs // by layer
	state  kdaState
	unused compute.Matrix
}

func (t *tentative) lay(a *arena.Arena, c *k3.Language) {
	t.inputs = make([]kdaInputs, c.Layers)
	for n, layer := range c.Stack {
		if layer.KDA != nil {
			t.inputs[n].lay(a, c.Text, MaxTentative)
		}
	}
	t.state.lay(a, c.Text)
	t.unused = a.Take(MaxTentative, c.KDAWidth())
}

// setAside keeps a layer's inputs and returns a copy of its state.
func (m *Model) setAside(layer int, in kdaInputs, state kdaState) kdaState {
	kept, spare := m.tentative.inputs[layer].rowRange(0, in.beta.Rows), m.tentative.state
	for i := range in.qkv {
		m.copy(kept.qkv[i], in.qkv[i])
		m.copy(spare.history[i], state.history[i])
	}
	m.copy(kept.forget, in.forget)
	m.copy(kept.beta, in.beta)
	m.copy(spare.memory, state.memory)
	return spare
}

// Commit advances a state by the first positions of the last pass's tentative span.
func (m *Model) Commit(state *State, positions int) {
	for n, layer := range m.c.Stack {
		if layer.KDA != nil {
			in := m.tentative.inputs[n].rowRange(0, positions)
			m.recur(m.tentative.unused.RowRange(0, positions), layer.KDA, in, state.layers[n].kda)
		}
	}
	state.positions += positions
}
