// Package fmath has float32 functions that give the same bits on every architecture, which those of package
// math do not. They work in float64, and convert every product explicitly so that no compiler fuses it.
package fmath

import "math"

// Exp returns e to the power x.
func Exp(x float32) float32 { return float32(exp(float64(x))) }

// Sigmoid returns 1 / (1 + Exp(−x)).
func Sigmoid(x float32) float32 { return float32(1 / (1 + exp(-float64(x)))) }

// Tanh returns the hyperbolic tangent of x.
func Tanh(x float32) float32 {
	scale, rest := splitExp(2 * float64(x))
	expm1 := float64(scale*rest) + (scale - 1)
	return float32(expm1 / (expm1 + 2))
}

// Erf returns the error function of x.
func Erf(x float32) float32 {
	const roundsToOne = 4
	v := float64(x)
	if math.Abs(v) >= roundsToOne {
		return float32(math.Copysign(1, v))
	}
	// erf(v) = 2/√π · exp(−v²) · Σ v·(2v²)ⁿ / (2n+1)!!, whose terms all have one sign.
	square := float64(v * v)
	term, sum := v, v
	for odd := 3.0; math.Abs(term) > 1e-10*math.Abs(sum); odd += 2 {
		term = float64(term * (2 * square / odd))
		sum += term
	}
	return float32(2 / math.SqrtPi * exp(-square) * sum)
}

// Rsqrt returns 1 / sqrt(x).
func Rsqrt(x float32) float32 { return float32(1 / math.Sqrt(float64(x))) }

func exp(x float64) float64 {
	scale, rest := splitExp(x)
	return float64(scale*rest) + scale
}

// splitExp returns a power of two and a rest such that exp(x) = scale · (1 + rest).
func splitExp(x float64) (scale, rest float64) {
	const beyondFloat32 = 200
	if math.IsNaN(x) {
		return 1, x
	}
	x = min(max(x, -beyondFloat32), beyondFloat32)
	n := math.Floor(float64(x*math.Log2E) + 0.5)
	r := x - float64(n*math.Ln2)
	for _, c := range [...]float64{1. / 362880, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1} {
		rest = float64((rest + c) * r)
	}
	return math.Float64frombits(uint64(int64(n)+1023) << 52), rest
}
