package fmath

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"testing"
)

type function struct {
	name  string
	ours  func(float32) float32
	exact func(float64) float64
	// digest was recorded on amd64. CI also checks it on arm64.
	digest uint32
}

func functions() []function {
	return []function{
		{"Exp", Exp, math.Exp, 0x03353f54},
		{"Sigmoid", Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, 0xb1336669},
		{"Tanh", Tanh, math.Tanh, 0x2943b3d8},
		{"Erf", Erf, math.Erf, 0x0429c6f2},
		{"Rsqrt", Rsqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }, 0x19da6f3b},
	}
}

// inputs has the special values, and some of every exponent and sign.
func inputs() []float32 {
	all := []float32{0, float32(math.Inf(1)), float32(math.Inf(-1)), 88.7, 88.8, -87.4, -103.9, -104}
	for bits := uint64(1); bits < 1<<32; bits += 40_009 {
		all = append(all, math.Float32frombits(uint32(bits)))
	}
	return all
}

func TestWithinOneUnitInTheLastPlace(t *testing.T) {
	for _, f := range functions() {
		for _, x := range inputs() {
			got, want := f.ours(x), float32(f.exact(float64(x)))
			bothNaN := math.IsNaN(float64(got)) && math.IsNaN(float64(want))
			if !bothNaN && got != want && math.Nextafter32(got, want) != want {
				t.Fatalf("%s(%g) = %g, want %g", f.name, x, got, want)
			}
		}
	}
}

func TestSameBitsOnEveryArchitecture(t *testing.T) {
	for _, f := range functions() {
		var results []byte
		for _, x := range inputs() {
			if y := f.ours(x); !math.IsNaN(float64(y)) {
				results = binary.LittleEndian.AppendUint32(results, math.Float32bits(y))
			}
		}
		if got := crc32.ChecksumIEEE(results); got != f.digest {
			t.Errorf("%s has digest %#x, want %#x", f.name, got, f.digest)
		}
	}
}
