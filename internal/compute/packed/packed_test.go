package packed

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"nightmail/internal/compute"
)

func weights(rows, cols int, bits func(row, col int) uint16) compute.Weights {
	w := compute.Weights{Format: compute.BF16, Rows: rows, Cols: cols, Data: make([]byte, 2*rows*cols)}
	for i := range rows * cols {
		binary.LittleEndian.PutUint16(w.Data[2*i:], bits(i/cols, i%cols))
	}
	return w
}

func bf16(v float64) uint16 { return uint16(math.Float32bits(float32(v)) >> 16) }

// roundTrip returns the packed size as a share of BF16's.
func roundTrip(t *testing.T, w compute.Weights) float64 {
	t.Helper()
	p, ok := Pack(bytes.Repeat([]byte{0xa5}, MaxSize(w.Rows, w.Cols)), w)
	if !ok {
		t.Fatal("the weights were not packed")
	}
	if back := Unpack(make([]byte, len(w.Data)), p); !bytes.Equal(back.Data, w.Data) {
		t.Fatal("the weights changed")
	}
	return float64(len(p.Data)) / float64(len(w.Data))
}

func TestSize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	normal := random.NormFloat64
	student3 := func() float64 {
		a, b, c := normal(), normal(), normal()
		return normal() / math.Sqrt((a*a+b*b+c*c)/3)
	}
	rowScale := func(row int) float64 { return math.Pow(1.37, float64(row-50)) }
	for _, c := range []struct {
		name  string
		value func(row, col int) float64
		most  float64
	}{
		{"zeros", func(int, int) float64 { return 0 }, 0.751},
		{"Gaussian", func(int, int) float64 { return 0.02 * normal() }, 0.751},
		{"heavy tails in rows of many scales", func(row, _ int) float64 { return rowScale(row) * student3() }, 0.753},
		{"Cauchy", func(row, _ int) float64 { return rowScale(row) * normal() / normal() }, 0.77},
		{"an outlier in every row", func(_, col int) float64 { return normal() + 1e6*float64(max(1-col, 0)) }, 0.752},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := weights(64, 7168, func(row, col int) uint16 { return bf16(c.value(row, col)) })
			if share := roundTrip(t, w); share > c.most {
				t.Errorf("packed to %.4f of BF16, want at most %g", share, c.most)
			}
		})
	}
}

func TestEveryBitPatternSurvives(t *testing.T) {
	t.Run("among its neighbours", func(t *testing.T) {
		roundTrip(t, weights(256, 256, func(row, col int) uint16 { return uint16(row<<8 | col) }))
	})
	t.Run("among ordinary weights", func(t *testing.T) {
		// The gap is odd, so that the patterns fall on every position in a block.
		const gap, cols = 67, 4096
		roundTrip(t, weights(gap<<16/cols, cols, func(row, col int) uint16 {
			if i := row*cols + col; i%gap == 0 {
				return uint16(i / gap)
			}
			return 0x3c00 + uint16(col%777)
		}))
	})
}

func TestRefusals(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	ones := func(int, int) uint16 { return bf16(1) }
	short, mxfp4 := weights(4, 32, ones), weights(4, 32, ones)
	short.Data, mxfp4.Format = short.Data[1:], compute.MXFP4
	for name, w := range map[string]compute.Weights{
		"odd rows": weights(5, 32, ones), "odd columns": weights(4, 33, ones), "empty": weights(0, 32, ones),
		"short data": short, "not BF16": mxfp4,
		"scattered exponents": weights(8, 256, func(int, int) uint16 { return uint16(random.Uint32()) }),
	} {
		if _, ok := Pack(make([]byte, 1<<16), w); ok {
			t.Errorf("%s: packed", name)
		}
	}
}

func TestPackStaysWithinAShortDestination(t *testing.T) {
	w := weights(8, 64, func(row, col int) uint16 { return bf16(float64(min(row+col, 1))) })
	need := MinSize(w.Rows, w.Cols) + ExceptionBytes
	for size := range need + 1 {
		room := make([]byte, 2*need)
		if _, ok := Pack(room[:size], w); ok != (size == need) {
			t.Errorf("with %d of %d bytes, packed = %t", size, need, ok)
		}
		if !bytes.Equal(room[size:], make([]byte, len(room)-size)) {
			t.Fatalf("wrote past %d bytes", size)
		}
	}
}

func BenchmarkPack(b *testing.B) {
	random := rand.New(rand.NewPCG(5, 6))
	w := weights(1152, 7168, func(int, int) uint16 { return bf16(0.02 * random.NormFloat64()) })
	dst := make([]byte, MaxSize(w.Rows, w.Cols))
	b.SetBytes(int64(len(w.Data)))
	for b.Loop() {
		if _, ok := Pack(dst, w); !ok {
			b.Fatal("the weights were not packed")
		}
	}
}
