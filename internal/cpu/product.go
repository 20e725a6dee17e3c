package cpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
	"nightmail/internal/cpu/kernel"
)

const (
	maxRunCols = kernel.MaxRunSteps * kernel.StepCols
	// maxBlockRows is the most rows of weights in a block. One run of them, widened, stays in the L2 cache.
	maxBlockRows = 64
	// An input of more than maxStreamedFloats would come from the L2 cache for every tile, which is too slow.
	maxStreamedFloats = 16 << 10
	// fusedBlockBytes keeps a block and the next, which is being prefetched, in an L2 cache of 512 KiB.
	fusedBlockBytes = 176 << 10
	// prefetchBytes is about what a core reads in the time that memory takes to answer, with a margin.
	prefetchBytes = 6 << 10
	// productFloats is the scratch memory that multiply needs.
	productFloats = maxInputRows*maxBlockRows + maxBlockRows*maxRunCols*3/2
)

// method is a way through a block of weights. All give the same bits.
type method uint8

const (
	// streamed reads each tile from end to end, once. It needs an input that is a single, small group.
	streamed method = iota
	// fused takes a run of every tile for each group of the input, which meanwhile stays in the L1 cache.
	fused
	// widened is like fused, but decodes each run of the weights once for all groups.
	widened
)

// product is out = in · wᵀ.
type product struct {
	in        input
	w         compute.Weights
	out       view
	method    method
	blockRows int
	// stepBytes is the size of a step of one row, and tileBytes that of a whole tile.
	stepBytes, tileBytes int
}

func newProduct(k *kernel.Set, in input, w *compute.Weights, out view) product {
	p := product{in: in, w: *w, out: out, blockRows: maxBlockRows}
	p.stepBytes = [...]int{
		compute.BF16:   2 * kernel.StepCols,
		compute.MXFP4:  kernel.StepCols / 2,
		compute.Packed: packed.BlockBytes / kernel.TileRows,
	}[w.Format]
	p.tileBytes = kernel.TileRows * w.Cols * p.stepBytes / kernel.StepCols
	switch {
	case in.format == kernel.Widened:
		p.method = widened
	case in.rows > len(k.Dot[kernel.Widened]) || in.rows > 1 && in.floats() > maxStreamedFloats:
		p.method = fused
		p.blockRows = min(max(fusedBlockBytes/p.tileBytes, 2)*kernel.TileRows, maxBlockRows)
	}
	return p
}

// rowCost estimates the time for a row of weights, in multiply-adds. Reading a weight takes about four.
func (p *product) rowCost() int { return p.w.Cols * (p.in.rows + 4) }

// spanRows rounds a number of rows of weights up to one that runs well: whole blocks if it is more than half
// of one, because every block has to read the whole input.
func (p *product) spanRows(rows int) int {
	if p.method == streamed || p.method == widened && rows <= p.blockRows/2 {
		return roundUp(max(rows, 1), 4*kernel.TileRows)
	}
	return roundUp(max(rows, 1), p.blockRows)
}

// multiply computes the outputs of rows [first, end) of the weights.
func (p *product) multiply(w *worker, scratch arena, first, end int) {
	sums := scratch.take(p.in.rows * p.blockRows)
	for first < end {
		b := block{product: p, worker: w, first: first, tiles: min(p.blockRows, end-first) / kernel.TileRows, sums: sums}
		rows := b.tiles * kernel.TileRows
		b.last = first+rows == end
		if rows == 0 {
			b.tiles, b.single, rows = 1, true, 1
		}
		clear(sums)
		switch p.method {
		case streamed:
			b.stream()
		case fused:
			b.fuse()
		case widened:
			b.widen(scratch)
		}
		p.out.colRange(first, rows).copyFrom(view{sums, p.in.rows, rows, p.blockRows})
		first += rows
	}
}

// block is some tiles of a product's weights, and their outputs so far.
type block struct {
	*product
	worker       *worker
	first, tiles int
	// single makes a tile of one row, repeated. It serves the rows after the last whole tile.
	single bool
	// last is set if the weights that follow may be another worker's.
	last bool
	sums []float32
}

func (b *block) runSteps() int { return b.worker.kernels.RunSteps }

// aim points the kernels' argument at some steps of the block's weights.
func (b *block) aim(step, steps int) *kernel.Product {
	a, w := &b.worker.product, &b.w
	a.Tiles, a.Steps, a.RunSteps, a.TileStride = b.tiles, steps, b.runSteps(), b.tileBytes
	a.RowStride, a.OutStride = b.tileBytes/kernel.TileRows, b.blockRows*floatBytes
	if w.Format == compute.Packed {
		band := b.first / kernel.TileRows
		headers, exceptions := packed.Offsets(w.Rows, w.Cols)
		a.W = w.Data[band*b.tileBytes+step*packed.BlockBytes:]
		a.Side, a.SideTileStride = w.Data[headers+band*packed.HeaderBytes:], packed.HeaderBytes
		a.Exceptions, a.FirstStep = w.Data[exceptions:], step
		return a
	}
	a.W = w.Data[b.first*a.RowStride+step*b.stepBytes:]
	if w.Format == compute.MXFP4 {
		a.Side, a.ScaleTable = w.Scales[b.first*b.in.steps+step:], b.worker.kernels.ScaleTable
		a.SideRowStride, a.SideTileStride = b.in.steps, kernel.TileRows*b.in.steps
	}
	if b.single {
		a.RowStride, a.SideRowStride = 0, 0
	}
	return a
}

// dot adds the products of one group of the input with the weights aimed at.
func (b *block) dot(group, step int) {
	a := &b.worker.product
	first, rows, values := b.in.group(group, step)
	a.X, a.Out = values, b.sums[first*b.blockRows:]
	b.worker.kernels.Dot[b.in.format][rows-1](a)
}

// stream prefetches in the order of the addresses, because memory serves one stream faster than several.
func (b *block) stream() {
	a := b.aim(0, b.in.steps)
	a.Ahead, a.AheadStep, a.AheadTile = prefetchBytes, kernel.TileRows*b.stepBytes, b.tileBytes
	if b.w.Format != compute.Packed {
		a.Ahead += b.tileBytes // the first step already reads from the tile's last row
	}
	a.SideAhead = 2 * a.SideTileStride
	b.dot(0, 0)
}

// fuse prefetches the next block from end to end while it works on this one, at an even pace.
func (b *block) fuse() {
	next, aheadStep := b.tiles*b.tileBytes+prefetchBytes, ceilDiv(kernel.TileRows*b.stepBytes, b.in.groups)
	if b.last {
		next, aheadStep = 0, 0
	}
	for step := 0; step < b.in.steps; step += b.runSteps() {
		a := b.aim(step, min(b.runSteps(), b.in.steps-step))
		here := kernel.Distance(b.w.Data[b.first*b.tileBytes/kernel.TileRows:], a.W)
		a.AheadStep, a.AheadTile, a.SideAhead = aheadStep, a.Steps*aheadStep, b.tiles*a.SideTileStride
		for group := range b.in.groups {
			a.Ahead = next - here
			b.dot(group, step)
			next += b.tiles * a.AheadTile
		}
	}
}

// widen has each of the last groups prefetch a row of every tile of the next run. The others prefetch the group
// that follows them.
func (b *block) widen(scratch arena) {
	wide := scratch.take(maxBlockRows * maxRunCols)
	for step := 0; step < b.in.steps; step += b.runSteps() {
		a := b.aim(step, min(b.runSteps(), b.in.steps-step))
		next, rowStride := b.nextRun(a, step)
		next += kernel.Distance(kernel.Bytes(wide), a.W)
		if cols := b.w.Cols - step*kernel.StepCols; cols < a.Steps*kernel.StepCols {
			pad(a, kernel.Bytes(scratch), cols)
		}
		a.Out = wide
		b.worker.kernels.Widen[b.w.Format](a)

		a.W, a.TileStride = kernel.Bytes(wide), a.Steps*kernel.TileRows*kernel.StepCols*floatBytes
		for group := range b.in.groups {
			if row := group - max(b.in.groups-kernel.TileRows, 0); row >= 0 {
				a.Ahead, a.AheadStep, a.AheadTile = next+row*rowStride, b.stepBytes, b.tileBytes
			} else {
				_, rows, values := b.in.group(group+1, step)
				a.Ahead, a.AheadStep = kernel.Distance(a.W, kernel.Bytes(values)), ceilDiv(rows*kernel.StepCols*floatBytes, b.tiles)
				a.AheadTile = a.Steps * a.AheadStep
			}
			b.dot(group, step)
		}
	}
}

// nextRun returns how far past the weights aimed at the next run begins, and the distance between its rows.
func (b *block) nextRun(a *kernel.Product, step int) (offset, rowStride int) {
	stride, rowStride := b.stepBytes, a.RowStride
	if b.w.Format == compute.Packed {
		stride, rowStride = packed.BlockBytes, b.runSteps()*b.stepBytes
	}
	if step+a.Steps < b.in.steps {
		return a.Steps * stride, rowStride
	}
	return b.tiles*b.tileBytes - step*stride, rowStride
}

// pad aims at a copy of the last cols columns of BF16 weights, filled with zeros to a whole step.
func pad(a *kernel.Product, room []byte, cols int) {
	stride := 2 * a.Steps * kernel.StepCols
	for r := range a.Tiles * kernel.TileRows {
		row := room[r*stride:][:stride]
		clear(row[copy(row, a.W[r*a.RowStride:][:2*cols]):])
	}
	a.W, a.RowStride, a.TileStride = room, stride, kernel.TileRows*stride
}
