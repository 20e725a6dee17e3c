package cpu

import (
	"math"

	"nightmail/internal/compute"
	"nightmail/internal/compute/fmath"
	"nightmail/internal/cpu/kernel"
)

// Attention gives each head of each query a vector lane, and works on a tile of such lanes at a time. Keys are
// cut at fixed positions into segments, which are attended to independently and merged in order. So one query
// keeps many threads busy, and has the same bits as it would among many.
const (
	segmentKeys = 512
	// blockKeys is the number of keys in a step of the online softmax.
	blockKeys = 64
	// transposeCols columns of a tile stay in the L1 cache while they are transposed.
	transposeCols = 128
	// statRows is the number of rows that the Soften kernel keeps for a tile.
	statRows = 3
)

// Attend runs softmax attention with keys and values that all heads share.
func (d *Device) Attend(op compute.Attend) {
	j := &d.attend
	*j = attendJob{
		out: d.view(op.Out), q: d.view(op.Q), keys: d.view(op.Keys), values: d.view(op.Values),
		heads: op.Heads, scale: op.Scale, causal: op.Causal, width: outerWidth(d.kernels),
	}
	ok := op.Heads > 0 && j.keys.cols > 0 && j.values.cols > 0 && j.q.cols == op.Heads*j.keys.cols &&
		j.out.is(j.q.rows, op.Heads*j.values.cols) && j.values.rows == j.keys.rows
	d.require(ok, "Attend: the shapes do not match")
	d.require(j.keys.rows >= j.q.rows || !op.Causal && j.keys.rows > 0, "Attend: too few keys")
	// A tile needs room for its queries, its total and at least one segment's part.
	queryFloats, partFloats := j.keys.cols*j.width, (statRows+j.values.cols)*j.width
	if !d.require(queryFloats+2*partFloats <= len(d.shared), "Attend: a head is too large") || j.q.rows == 0 {
		return
	}
	tiles, segments := ceilDiv(j.q.rows*j.heads, j.width), ceilDiv(j.keys.rows, segmentKeys)
	// A wave has enough tiles to make good use of each segment while it is in the cache.
	waveTiles := min(tiles, max(16, 2*d.Threads()), len(d.shared)/(queryFloats+2*partFloats))
	waveSegments := (len(d.shared)/waveTiles-queryFloats)/partFloats - 1
	j.queries = dense(d.shared, waveTiles, queryFloats)
	j.parts = dense(d.shared[waveTiles*queryFloats:], waveTiles*(1+waveSegments), partFloats)
	for j.firstTile = 0; j.firstTile < tiles; j.firstTile += waveTiles {
		j.tiles = min(waveTiles, tiles-j.firstTile)
		d.pool.run((*attendBegin)(j), j.tiles)
		for j.firstSegment = 0; j.firstSegment < segments; j.firstSegment += waveSegments {
			j.segments = min(waveSegments, segments-j.firstSegment)
			d.pool.run((*attendSegment)(j), j.segments*j.tiles)
			d.pool.run((*attendMerge)(j), j.tiles)
		}
	}
}

type attendJob struct {
	out, q, keys, values view
	heads                int
	scale                float32
	causal               bool
	// width is the number of lanes in a tile.
	width int

	// The current wave. Its tiles and segments are numbered from zero.
	firstTile, tiles, firstSegment, segments int
	// queries has a row for each tile: [Keys.Cols][width].
	queries view
	// parts has a row for each tile's total, and then for each segment and tile.
	parts view
}

// part is attention over some keys, not yet divided by the sum of their weights.
type part struct {
	// stats is [statRows][width] and sums is [Values.Cols][width].
	stats, sums []float32
}

// total stands for a segment in calls of part.
const total = -1

func (j *attendJob) part(tile, segment int) part {
	row := j.parts.row((1+segment)*j.tiles + tile)
	return part{row[:statRows*j.width], row[statRows*j.width:]}
}

// lanes returns the first of a tile's (query, head) pairs, and their number.
func (j *attendJob) lanes(tile int) (first, n int) {
	first = (j.firstTile + tile) * j.width
	return first, min(j.width, j.q.rows*j.heads-first)
}

// piece returns up to transposeCols columns of a (query, head) pair in the queries or the output.
func (j *attendJob) piece(v view, pair, col int) []float32 {
	cols := v.cols / j.heads
	return v.row(pair / j.heads)[pair%j.heads*cols+col:][:min(transposeCols, cols-col)]
}

// visible returns the number of keys that a (query, head) pair sees.
func (j *attendJob) visible(pair int) int {
	if !j.causal {
		return j.keys.rows
	}
	return j.keys.rows - j.q.rows + pair/j.heads + 1
}

// keyRange returns the keys of a segment that any lane of a tile sees. It may be empty.
func (j *attendJob) keyRange(tile, segment int) (first, end int) {
	pair, n := j.lanes(tile)
	first = (j.firstSegment + segment) * segmentKeys
	return first, min(first+segmentKeys, j.visible(pair+n-1))
}

// attendBegin scales and transposes a tile's queries.
type attendBegin attendJob

func (b *attendBegin) run(_ *worker, tile int) {
	j := (*attendJob)(b)
	first, n := j.lanes(tile)
	queries, width, scale := j.queries.row(tile), j.width, j.scale
	if n < width {
		clear(queries)
	}
	for col := 0; col < j.keys.cols; col += transposeCols {
		for lane := range n {
			to := queries[col*width+lane:]
			for i, v := range j.piece(j.q, first+lane, col) {
				to[i*width] = v * scale
			}
		}
	}
}

// attendSegment computes one tile's part for one segment.
type attendSegment attendJob

func (s *attendSegment) run(w *worker, task int) {
	j := (*attendJob)(s)
	tile, segment := task%j.tiles, task/j.tiles
	p, scores, width := j.part(tile, segment), w.scratch[:blockKeys*j.width], j.width
	// A finite peak keeps lanes that see no key of the segment free of NaN.
	fill(p.stats[:width], -math.MaxFloat32)
	clear(p.stats[width:])
	var keep []float32
	for key, end := j.keyRange(tile, segment); key < end; key += blockKeys {
		n := min(blockKeys, end-key)
		keyBytes, valueBytes := j.keys.stride*floatBytes, j.values.stride*floatBytes
		w.outer = kernel.Outer{
			ARowStride: keyBytes, AColStride: floatBytes, B: j.queries.row(tile), BStride: width * floatBytes, Depth: j.keys.cols,
			Ahead: w.kernels.OuterRows * keyBytes, AheadStep: w.kernels.OuterRows * floatBytes,
		}
		w.outerRows(j.keys.data[key*j.keys.stride:], scores, n)
		j.mask(dense(scores, n, width), tile, key)
		w.kernels.Soften(scores, p.stats, n)
		w.outer = kernel.Outer{
			ARowStride: floatBytes, AColStride: valueBytes, B: scores, BStride: width * floatBytes, Depth: n, Keep: keep,
			Ahead: 64, AheadStep: valueBytes,
		}
		w.outerRows(j.values.data[key*j.values.stride:], p.sums, j.values.cols)
		keep = p.stats[2*width:]
	}
}

// mask hides from each lane the keys after its position. They then add exactly nothing.
func (j *attendJob) mask(scores view, tile, firstKey int) {
	first, n := j.lanes(tile)
	for lane := 0; lane < n && j.visible(first+lane) < firstKey+scores.rows; lane++ {
		for r := max(j.visible(first+lane)-firstKey, 0); r < scores.rows; r++ {
			scores.row(r)[lane] = float32(math.Inf(-1))
		}
	}
}

// attendMerge adds a wave's parts to a tile's total, and after the last segment writes the result.
type attendMerge attendJob

func (m *attendMerge) run(w *worker, tile int) {
	j := (*attendJob)(m)
	sum := j.part(tile, total)
	for segment := range j.segments {
		switch first, end := j.keyRange(tile, segment); {
		case first == 0:
			copy(sum.stats, j.part(tile, segment).stats)
			copy(sum.sums, j.part(tile, segment).sums)
		case first < end:
			j.merge(w, sum, j.part(tile, segment))
		}
	}
	if (j.firstSegment+j.segments)*segmentKeys >= j.keys.rows {
		j.finish(tile, sum)
	}
}

func (j *attendJob) merge(w *worker, sum, p part) {
	width := j.width
	factors := w.scratch[:2*width]
	for lane := range width {
		peak := max(sum.stats[lane], p.stats[lane])
		factors[lane], factors[width+lane] = fmath.Exp(sum.stats[lane]-peak), fmath.Exp(p.stats[lane]-peak)
		sum.stats[lane] = peak
	}
	w.kernels.Blend(sum.stats[width:], p.stats[width:], factors, 1)
	w.kernels.Blend(sum.sums, p.sums, factors, j.values.cols)
}

func (j *attendJob) finish(tile int, sum part) {
	first, n := j.lanes(tile)
	width := j.width
	for col := 0; col < j.values.cols; col += transposeCols {
		for lane := range n {
			out, from, scale := j.piece(j.out, first+lane, col), sum.sums[col*width+lane:], 1/sum.stats[width+lane]
			for i := range out {
				out[i] = from[i*width] * scale
			}
		}
	}
}
