package forward

import (
	"math"

	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

// mlaNormEps is fixed in the reference; config.json's epsilon does not apply to MLA's two norms.
const mlaNormEps = 1e-6

type mlaBuffers struct {
	queryLow compute.Matrix // [positions, query rank]
	latent   compute.Matrix // [positions, cache rank + shared]
	query    compute.Matrix // [positions, heads·(key + shared)]
	folded   compute.Matrix // [positions, heads·(cache rank + shared)]
	attended compute.Matrix // [positions, heads·cache rank]
	gate     compute.Matrix // [positions, heads·value]
	heads    compute.Matrix // [positions, heads·value]
}

func (b *mlaBuffers) lay(a *arena.Arena, c *k3.Text, rows int) {
	b.queryLow, b.latent = a.Take(rows, c.QueryRank), a.Take(rows, c.CacheWidth())
	b.query, b.folded = a.Take(rows, c.Heads*(c.KeyDim+c.SharedDim)), a.Take(rows, c.Heads*c.CacheWidth())
	b.attended = a.Take(rows, c.Heads*c.CacheRank)
	b.gate, b.heads = a.Take(rows, c.Heads*c.ValueDim), a.Take(rows, c.Heads*c.ValueDim)
}

// mla is multi-head latent attention, from the pass's x to its out. Keys and values are never expanded: the key
// half of CacheUp is folded into the query, and its value half is applied after the weighted sum.
func (m *Model) mla(layer int, w *k3.MLA) {
	c, b := m.c, &m.buf.mla
	m.w.Mul(m.buf.x, into(b.queryLow, w.QueryDown), into(b.latent, w.CacheDown), into(b.gate, w.Gate))
	m.norm(b.queryLow, w.QueryNorm, mlaNormEps)
	m.norm(b.latent.ColRange(0, c.CacheRank), w.CacheNorm, mlaNormEps)
	m.w.Mul(b.queryLow, into(b.query, w.QueryUp))

	up := m.w.Fixed(w.CacheUp)
	m.device.HeadMul(compute.HeadMul{Out: b.folded, X: b.query, W: up, Heads: c.Heads, Rows: c.KeyDim, Transposed: true})
	m.copy(byHead(b.folded, c.Heads).ColRange(c.CacheRank, c.SharedDim), byHead(b.query, c.Heads).ColRange(c.KeyDim, c.SharedDim))
	for i := range m.spans {
		s := &m.spans[i]
		cache := s.State.layers[layer].cache
		m.copy(cache.RowRange(s.State.positions, len(s.Inputs)), s.rows(b.latent))
		m.attend(s.rows(b.attended), s.rows(b.folded), cache, s.State.positions)
	}
	m.device.HeadMul(compute.HeadMul{Out: b.heads, X: b.attended, W: up, Heads: c.Heads, First: c.KeyDim, Rows: c.ValueDim})

	m.gate(b.heads, b.gate)
	m.w.Mul(b.heads, into(m.buf.out, w.Out))
}

// attend runs queries that follow the given number of positions, few enough at a time to be cancelled.
func (m *Model) attend(out, queries, cache compute.Matrix, before int) {
	c := m.c
	step := max(1, compute.CallWork/(2*c.Heads*c.CacheWidth()*(before+queries.Rows)))
	for first := 0; first < queries.Rows && m.set.Err() == nil; first += step {
		n := min(step, queries.Rows-first)
		seen := cache.RowRange(0, before+first+n)
		m.device.Attend(compute.Attend{
			Out: out.RowRange(first, n), Q: queries.RowRange(first, n),
			Keys: seen, Values: seen.ColRange(0, c.CacheRank),
			Heads: c.Heads, Scale: float32(1 / math.Sqrt(float64(c.KeyDim+c.SharedDim))), Causal: true,
		})
	}
}

// byHead views [positions, heads·n], whose rows lie end to end, as [positions·heads, n].
func byHead(x compute.Matrix, heads int) compute.Matrix {
	x.Rows, x.Cols, x.Stride = x.Rows*heads, x.Cols/heads, x.Cols/heads
	return x
}
