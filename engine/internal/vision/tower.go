package vision

import (
	"context"
	"math"

	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/weights"
	"nightmail/internal/compute"
)

// towerNormEps is PyTorch's default for float32; no config key gives it.
const towerNormEps = 0x1p-23

// Tower runs the image encoder and its projector.
type Tower struct {
	C      *k3.Tower
	Set    *weights.Set
	Device compute.Device
	// Scratch holds at least ScratchBytes for the image.
	Scratch compute.Memory
	// Observe, if set, sees intermediate results by the goldens' names.
	Observe func(name string, value compute.Matrix)

	w *weights.Part
	b buffers
}

// buffers have a row for each patch, but for merged and features, which have one for each token.
type buffers struct {
	x, branch, turns compute.Matrix
	pixels           compute.Matrix
	qkv, heads       compute.Matrix
	inner            compute.Matrix
	merged, features compute.Matrix
}

func (b *buffers) lay(a *arena.Arena, c *k3.Tower, tokens int) {
	patches := tokens * c.Merge[0] * c.Merge[1]
	b.x, b.branch, b.turns = a.Take(patches, c.Hidden), a.Take(patches, c.Hidden), a.Take(patches, c.Attention/c.Heads)
	shared := a.Mark()
	b.pixels = a.Take(patches, c.PatchProj.Cols())
	a.Rewind(shared)
	b.qkv, b.heads = a.Take(patches, 3*c.Attention), a.Take(patches, c.Attention)
	a.Rewind(shared)
	b.inner = a.Take(patches, c.Inner)
	a.Rewind(shared)
	b.merged, b.features = a.Take(tokens, c.MergeProj.Rows()), a.Take(tokens, c.OutputProj.Rows())
}

// ScratchBytes is the device memory that an image of the given tokens needs.
func ScratchBytes(c *k3.Tower, tokens int) int64 {
	var a arena.Arena
	new(buffers).lay(&a, c, tokens)
	return 4 * int64(a.Peak())
}

// Encode returns the image's rows for the language model, end to end.
func (t *Tower) Encode(ctx context.Context, p *Pixels) (features []float32, err error) {
	t.Set.Begin(ctx)
	if t.w, err = t.Set.Tower(); err != nil {
		return nil, err
	}
	t.w.BeginPass(nil, false)
	t.b.lay(&arena.Arena{Memory: t.Scratch}, t.C, p.Tokens)

	t.embed(p)
	t.observe("patch_embed", t.b.x)
	for _, block := range t.C.Blocks {
		t.attention(block)
		t.feedForward(block)
	}
	t.Device.Norm(t.b.x, t.b.x, t.w.Vector(t.C.FinalNorm), towerNormEps)
	t.observe("tower", t.b.x)
	t.project(p)
	t.observe("features", t.b.features)

	features = make([]float32, t.b.features.Rows*t.b.features.Cols)
	t.Set.Fail(t.Device.Read(features, t.b.features))
	if err := t.Set.Err(); err != nil {
		t.Set.Abandon()
		return nil, err
	}
	return features, nil
}

func (t *Tower) embed(p *Pixels) {
	b := &t.b
	pixels, position, turns := make([]float32, b.pixels.Cols), make([]float32, b.x.Cols), make([]float32, b.turns.Cols)
	for i := range b.x.Rows {
		col, row := i%p.grid.X, i/p.grid.X
		p.patch(pixels, col, row)
		t.position(position, col, row, p)
		fillTurns(turns, col, row)
		t.Device.Write(b.pixels.RowRange(i, 1), pixels)
		t.Device.Write(b.branch.RowRange(i, 1), position)
		t.Device.Write(b.turns.RowRange(i, 1), turns)
	}
	t.observe("pixels", b.pixels)
	t.mul(b.x, b.pixels, t.C.PatchProj)
	t.addBranch()
}

// position resamples the learnt position table bilinearly to the image's grid.
func (t *Tower) position(dst []float32, col, row int, p *Pixels) {
	between := func(i, in, out int) (low, high int, share float32) {
		at := max(0, (float64(i)+0.5)*float64(in)/float64(out)-0.5)
		return int(at), min(int(at)+1, in-1), float32(at - math.Floor(at))
	}
	left, right, across := between(col, t.C.GridCols, p.grid.X)
	top, bottom, down := between(row, t.C.GridRows, p.grid.Y)
	table := t.w.Host(t.C.Positions)
	for i := range dst {
		along := func(y int) float32 {
			return (1-across)*table[(y*t.C.GridCols+left)*len(dst)+i] + across*table[(y*t.C.GridCols+right)*len(dst)+i]
		}
		dst[i] = (1-down)*along(top) + down*along(bottom)
	}
}

// fillTurns sets (cos, sin) pairs that turn by the patch's column and by its row alternately.
func fillTurns(dst []float32, col, row int) {
	for i := 0; i < len(dst); i += 4 {
		theta := math.Pow(10000, -float64(i)/float64(len(dst)))
		for axis, index := range [2]int{col, row} {
			sin, cos := math.Sincos(float64(index) * theta)
			dst[i+2*axis], dst[i+2*axis+1] = float32(cos), float32(sin)
		}
	}
}

func (t *Tower) attention(w k3.TowerBlock) {
	b, width, d := &t.b, t.C.Attention, t.C.Attention/t.C.Heads
	t.Device.Norm(b.branch, b.x, t.w.Vector(w.AttentionNorm), towerNormEps)
	t.mul(b.qkv, b.branch, w.QKV)
	t.Device.Rotate(b.qkv.ColRange(0, 2*width), b.turns)
	for first := 0; first < width && t.Set.Err() == nil; first += d {
		t.Device.Attend(compute.Attend{
			Out: b.heads.ColRange(first, d), Q: b.qkv.ColRange(first, d),
			Keys: b.qkv.ColRange(width+first, d), Values: b.qkv.ColRange(2*width+first, d),
			Heads: 1, Scale: float32(1 / math.Sqrt(float64(d))),
		})
	}
	t.mul(b.branch, b.heads, w.Out)
	t.addBranch()
}

func (t *Tower) feedForward(w k3.TowerBlock) {
	b := &t.b
	t.Device.Norm(b.branch, b.x, t.w.Vector(w.FeedForwardNorm), towerNormEps)
	t.mul(b.inner, b.branch, w.Up)
	t.Device.Map(compute.Func{Kind: compute.GeluTanh}, b.inner, b.inner, compute.Matrix{})
	t.mul(b.branch, b.inner, w.Down)
	t.addBranch()
}

// project joins each square of patches into one token and maps it to the language model's width.
func (t *Tower) project(p *Pixels) {
	b, side := &t.b, t.C.Merge[0]
	order, ones := make([]int32, b.x.Rows), make([]float32, b.x.Rows)
	for i := range order {
		token, inside := i/(side*side), i%(side*side)
		col, row := token%(p.grid.X/side)*side+inside%side, token/(p.grid.X/side)*side+inside/side
		order[i], ones[i] = int32(row*p.grid.X+col), 1
	}
	t.Device.Combine(b.branch, b.x, order, ones)
	joined := b.branch
	joined.Rows, joined.Cols, joined.Stride = p.Tokens, b.merged.Cols, b.merged.Cols

	t.mul(b.merged, joined, t.C.MergeProj)
	t.Device.Map(compute.Func{Kind: compute.GeluErf}, b.merged, b.merged, compute.Matrix{})
	t.mul(b.features, b.merged, t.C.OutputProj)
	t.Device.Norm(b.features, b.features, t.w.Vector(t.C.OutputNorm), t.C.ProjectorEps)
}

func (t *Tower) mul(out, x compute.Matrix, w *k3.Tensor) { t.w.Mul(x, weights.Target{W: w, Out: out}) }

func (t *Tower) addBranch() { t.Device.Map(compute.Func{Kind: compute.Add}, t.b.x, t.b.x, t.b.branch) }

func (t *Tower) observe(name string, value compute.Matrix) {
	if t.Observe != nil {
		t.Observe(name, value)
	}
}
