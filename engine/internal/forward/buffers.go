package forward

import (
	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

// buffers are a pass's activations, with a row for each position. Sublayers share memory, since one runs at a time.
type buffers struct {
	// stack holds the sums of finished residual blocks, of which depth are filled; sum is the running one.
	stack []compute.Matrix
	depth int
	sum   compute.Matrix
	// x is a sublayer's input and out its result.
	x, out compute.Matrix
	// mixed is room for the list of a mix's inputs.
	mixed []compute.Matrix

	kda   kdaBuffers
	mla   mlaBuffers
	dense gluBuffers
	moe   moeBuffers
}

func (b *buffers) lay(a *arena.Arena, c *k3.Text, rows int) {
	b.stack, b.depth = b.stack[:0], 0
	for layer := 0; layer < c.Layers; layer += c.ResidualBlock {
		b.stack = append(b.stack, a.Take(rows, c.Hidden))
	}
	b.sum, b.x, b.out = a.Take(rows, c.Hidden), a.Take(rows, c.Hidden), a.Take(rows, c.Hidden)

	shared := a.Mark()
	b.kda.lay(a, c, rows)
	a.Rewind(shared)
	b.mla.lay(a, c, rows)
	a.Rewind(shared)
	b.dense.lay(a, rows, c.DenseInner)
	a.Rewind(shared)
	b.moe.lay(a, c, rows)
}

// headBuffers have a row for each position that needs logits.
type headBuffers struct{ x, logits compute.Matrix }

func (b *headBuffers) lay(a *arena.Arena, c *k3.Text, rows int) {
	b.x, b.logits = a.Take(rows, c.Hidden), a.Take(rows, c.Vocabulary)
}
