package kernel

import (
	"encoding/binary"
	"math"
	"runtime"

	"nightmail/internal/compute/fmath"
)

// The plain kernels convert each product explicitly, so that no compiler fuses it with the sum that follows
// and they give the same bits on every architecture.

const (
	plainLanes = 4
	plainWidth = OuterVectors * plainLanes
	floatBytes = 4
)

func plainSet() *Set {
	s := &Set{
		Lanes: plainLanes,
		Widen: [Widened]func(*Product){widenBF16, widenMXFP4, widenPacked},
		Outer: outer, OuterOne: outer, OuterRows: 1, Soften: soften, Blend: blend,
		DeltaWide:   func(d *Delta) { DeltaColumns(d, DeltaVectors*plainLanes) },
		DeltaNarrow: func(d *Delta) { DeltaColumns(d, plainLanes) },
		FromBF16:    FromBF16, Inner: Inner,

		Add:        each(func(_, a, b, _, _ float32) float32 { return a + b }),
		Mul:        each(func(_, a, b, p, _ float32) float32 { return a * p * b }),
		Scale:      each(func(_, a, _, p, _ float32) float32 { return a * p }),
		AddProduct: each(func(out, a, b, _, _ float32) float32 { return out + float32(a*b) }),
		AddScaled:  each(func(out, a, _, p, _ float32) float32 { return out + float32(a*p) }),
		Gate:       each(func(_, a, b, _, _ float32) float32 { return a * fmath.Sigmoid(b) }),
		Decay:      each(func(_, a, b, p, q float32) float32 { return fmath.Exp(q * fmath.Sigmoid(p*(a+b))) }),
		Situ: each(func(_, a, b, p, q float32) float32 {
			return p * fmath.Tanh(a/p) * fmath.Sigmoid(a) * (q * fmath.Tanh(b/q))
		}),
		GeluTanh: each(func(_, a, _, _, _ float32) float32 {
			const linear, cubic = 2 * math.Sqrt2 / math.SqrtPi, 0.044715
			return a * fmath.Sigmoid(linear*a*(1+float32(cubic*a*a)))
		}),

		Reads: []func([]byte){read}, Spin: spin, SpinFLOPs: 12,
	}
	s.Dot[Widened] = []func(*Product){dotWidened}
	for format := range s.Order {
		s.Order[format] = order(func(place int) int { return place })
	}
	return s
}

func each(f func(out, a, b, p, q float32) float32) Map {
	return func(out, a, b []float32, p, q float32) {
		for i := range out {
			out[i] = f(out[i], a[i], b[i], p, q)
		}
	}
}

// GeluErf is a Map for the exact GELU. Only the image projector uses it, so it has no vector form.
func GeluErf(out, a, _ []float32, _, _ float32) {
	for i := range out {
		out[i] = 0.5 * a[i] * (1 + fmath.Erf(a[i]*(1/math.Sqrt2)))
	}
}

// FromBF16 is Set.FromBF16 for any length.
func FromBF16(out []float32, src []byte) {
	for i := range out {
		out[i] = fromBF16(binary.LittleEndian.Uint16(src[2*i:]))
	}
}

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// Inner is Set.Inner for any length.
func Inner(a, b []float32) float32 {
	var sum float64
	for i, v := range a {
		sum += float64(float64(v) * float64(b[i]))
	}
	return float32(sum)
}

// DeltaColumns advances a strip of any width.
func DeltaColumns(d *Delta, cols int) {
	stride := d.Stride / floatBytes
	for j := range cols {
		var recalled, out float32
		for i := range d.Rows {
			recalled += float32(d.DecayedK[i] * d.State[i*stride+j])
		}
		change := d.Beta * (d.V[j] - recalled)
		for i := range d.Rows {
			s := float32(d.Decay[i]*d.State[i*stride+j]) + float32(d.K[i]*change)
			d.State[i*stride+j] = s
			out += float32(d.Q[i] * s)
		}
		d.Out[j] = out
	}
}

func outer(o *Outer) {
	var sums [plainWidth]float32
	for j := range o.Keep {
		sums[j] = float32(o.C[j] * o.Keep[j])
	}
	for k := range o.Depth {
		a := o.A[k*o.AColStride/floatBytes]
		for j, b := range (*[plainWidth]float32)(o.B[k*o.BStride/floatBytes:]) {
			sums[j] += float32(a * b)
		}
	}
	copy(o.C, sums[:])
}

func soften(scores, stats []float32, n int) {
	for j := range plainWidth {
		peak := stats[j]
		for i := range n {
			peak = max(peak, scores[i*plainWidth+j])
		}
		factor := fmath.Exp(stats[j] - peak)
		var sum float32
		for i := range n {
			scores[i*plainWidth+j] = fmath.Exp(scores[i*plainWidth+j] - peak)
			sum += scores[i*plainWidth+j]
		}
		stats[j], stats[plainWidth+j], stats[2*plainWidth+j] = peak, sum+float32(stats[plainWidth+j]*factor), factor
	}
}

func blend(total, part, factors []float32, n int) {
	for i := range n * plainWidth {
		total[i] = float32(total[i]*factors[i%plainWidth]) + float32(part[i]*factors[plainWidth+i%plainWidth])
	}
}

func read(data []byte) {
	le := binary.LittleEndian
	var all uint64
	for ; len(data) >= 32; data = data[32:] {
		all ^= le.Uint64(data) ^ le.Uint64(data[8:]) ^ le.Uint64(data[16:]) ^ le.Uint64(data[24:])
	}
	runtime.KeepAlive(all)
}

func spin(n int) {
	var a, b, c, d, e, f float32 = 1, 2, 3, 4, 5, 6
	for range n {
		a, b, c, d, e, f = a*0.25+1, b*0.25+1, c*0.25+1, d*0.25+1, e*0.25+1, f*0.25+1
	}
	runtime.KeepAlive(a + b + c + d + e + f)
}
