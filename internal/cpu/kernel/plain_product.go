package kernel

import (
	"math"

	"nightmail/internal/compute/packed"
)

const stepFloats = TileRows * StepCols

func order(column func(place int) int) (o [StepCols]uint8) {
	for place := range o {
		o[place] = uint8(column(place))
	}
	return o
}

// mxfp4 returns the value of a nibble at a scale. It is always a BF16 value too.
func mxfp4(nibble, scale byte) float32 {
	values := [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
	factor := uint32(scale) << 23
	if scale == 0 || scale == 255 {
		factor |= 1 << 22 // 2⁻¹²⁷ and NaN
	}
	return values[nibble] * math.Float32frombits(factor)
}

func widenBF16(p *Product) {
	for i := range p.Tiles * p.Steps * TileRows {
		tile, step, row := i/TileRows/p.Steps, i/TileRows%p.Steps, i%TileRows
		FromBF16(p.Out[i*StepCols:][:StepCols], p.W[tile*p.TileStride+row*p.RowStride+step*2*StepCols:])
	}
}

func widenMXFP4(p *Product) {
	for i := range p.Tiles * p.Steps * TileRows {
		tile, step, row := i/TileRows/p.Steps, i/TileRows%p.Steps, i%TileRows
		scale := p.Side[tile*p.SideTileStride+row*p.SideRowStride+step]
		out := p.Out[i*StepCols:][:StepCols]
		for j, pair := range p.W[tile*p.TileStride+row*p.RowStride+step*StepCols/2:][:StepCols/2] {
			out[2*j], out[2*j+1] = mxfp4(pair&15, scale), mxfp4(pair>>4, scale)
		}
	}
}

func widenPacked(p *Product) {
	var block packed.Block
	for i := range p.Tiles * p.Steps {
		tile, step := i/p.Steps, i%p.Steps
		block.Decode(p.W[tile*p.TileStride+step*packed.BlockBytes:], p.Side[tile*p.SideTileStride:], p.Exceptions, p.FirstStep+step)
		for j := range stepFloats {
			p.Out[i*stepFloats+j] = fromBF16(block[j/StepCols][j%StepCols])
		}
	}
}

// dotWidened takes one row of X, and at most one run.
func dotWidened(p *Product) {
	weights := Floats(p.W)
	for tile := range p.Tiles {
		var s0, s1, s2, s3 float32
		for step := range p.Steps {
			w := (*[stepFloats]float32)(weights[(tile*p.Steps+step)*stepFloats:])
			for j, x := range (*[StepCols]float32)(p.X[step*StepCols:]) {
				s0 += float32(x * w[j])
				s1 += float32(x * w[StepCols+j])
				s2 += float32(x * w[2*StepCols+j])
				s3 += float32(x * w[3*StepCols+j])
			}
		}
		out := p.Out[tile*TileRows:]
		out[0], out[1], out[2], out[3] = out[0]+s0, out[1]+s1, out[2]+s2, out[3]+s3
	}
}
