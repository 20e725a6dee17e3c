package gputest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
	"nightmail/internal/gpu"
)

// K3's sizes.
const hidden, heads, headSize, latent, inner, cacheRank, cacheCols = 7168, 96, 128, 3584, 3072, 512, 576

// bench times operations at the released widths, with the weights where the GPU reads them fastest.
type bench struct {
	*gpu.Device
	b                   *testing.B
	random              *rand.Rand
	memoryRate, fmaPeak float64
}

// Benchmark reports each operation's speed as shares of the memory's rate and of the arithmetic peak.
func Benchmark(b *testing.B, open Opener) {
	k := &bench{Device: open.Open(b, gpu.Sizes{}), b: b, random: rand.New(rand.NewPCG(1, 1))}
	var err error
	k.memoryRate, err = k.MeasureMemoryRate(1 << 30)
	check(b, err)
	k.fmaPeak = k.MeasureFMAPeak()
	b.Logf("%s: %.0f GB/s, %.1f TFLOP/s", k.Info().Name, k.memoryRate/1e9, k.fmaPeak/1e12)
	k.products(7168, 12288)
	k.products(24576, 7168)
	k.experts()
	for _, tokens := range []int{1, 512} {
		k.sequences(tokens)
	}
}

func (k *bench) run(name string, bytes, multiplications int, op func()) {
	k.b.Run(name, func(b *testing.B) {
		for range b.N {
			op()
		}
		check(b, k.Wait())
		perSecond := float64(b.N) / b.Elapsed().Seconds()
		if bytes > 0 {
			b.ReportMetric(100*float64(bytes)*perSecond/k.memoryRate, "%memory")
			b.ReportMetric(100*2*float64(multiplications)*perSecond/k.fmaPeak, "%peak")
		}
	})
}

func (k *bench) matrix(rows, cols int) compute.Matrix {
	memory, err := k.Alloc(rows * cols)
	check(k.b, err)
	m, row := compute.NewMatrix(memory, rows, cols), make([]float32, rows+cols)
	for i := range row {
		row[i] = float32(k.random.NormFloat64())
	}
	for r := range rows {
		k.Write(m.RowRange(r, 1), row[r:][:cols])
	}
	return m
}

func (k *bench) bytes(n int) []byte {
	memory, err := k.AllocHost(n)
	check(k.b, err)
	return memory.Bytes()
}

// resident returns a copy of weights, so that no cache holds them for their next use.
func (k *bench) resident(w compute.Weights) compute.Weights {
	if k.Info().OwnBytes == 0 {
		w.Data = append(k.bytes(len(w.Data))[:0], w.Data...)
		return w
	}
	w, err := k.Keep(w)
	check(k.b, err)
	return w
}

func (k *bench) products(rows, cols int) {
	const panelRows = 1024
	plain := compute.Weights{Format: compute.BF16, Rows: panelRows, Cols: cols, Data: k.bytes(2 * panelRows * cols)}
	for i := 0; i < len(plain.Data); i += 2 {
		binary.LittleEndian.PutUint16(plain.Data[i:], uint16(math.Float32bits(float32(k.random.NormFloat64()/64))>>16))
	}
	tight, _ := packed.Pack(k.bytes(packed.MaxSize(panelRows, cols)), plain)
	x, out := k.matrix(512, cols), k.matrix(512, rows)
	for i, w := range []compute.Weights{plain, tight} {
		products := make([]compute.Product, rows/panelRows)
		for panel := range products {
			products[panel] = compute.Product{W: k.resident(w), Out: out.ColRange(panel*panelRows, panelRows)}
		}
		for _, tokens := range []int{1, 4, 8, 16, 32, 512} {
			name := fmt.Sprintf("%s/%dx%d/%d", []string{"bf16", "packed"}[i], rows, cols, tokens)
			k.run(name, len(w.Data)*len(products), tokens*rows*cols, func() { k.MatMul(x.RowRange(0, tokens), products) })
		}
	}
}

func (k *bench) experts() {
	const count, mostTokens, weights = 16, 80, latent * inner
	data, scales := k.bytes(weights/2), k.bytes(weights/32)
	for i := range data {
		data[i], scales[i/16] = byte(k.random.Uint32()), 120
	}
	matrix := func(rows, cols int) compute.Weights {
		return k.resident(compute.Weights{Format: compute.MXFP4, Rows: rows, Cols: cols, Data: data, Scales: scales})
	}
	op := compute.Experts{
		X: k.matrix(512, latent), Out: k.matrix(count*mostTokens, latent), Scratch: k.matrix(count*mostTokens, 2*inner),
		Activation: compute.Func{Kind: compute.Situ, GateBeta: 4, UpBeta: 25},
	}
	for range count {
		op.Set = append(op.Set, compute.Expert{Gate: matrix(inner, latent), Up: matrix(inner, latent), Down: matrix(latent, inner)})
	}
	for range count * mostTokens {
		op.Sources = append(op.Sources, k.random.Int32N(512))
	}
	for _, tokens := range []int{1, 4, 8, 16, 32, 64, mostTokens} {
		for i := range op.Set {
			op.Set[i].First, op.Set[i].Rows = i*tokens, tokens
		}
		k.run(fmt.Sprintf("experts/%d", tokens), count*3*(len(data)+len(scales)), count*3*weights*tokens, func() { k.Experts(op) })
	}
}

func (k *bench) sequences(tokens int) {
	run := func(name string, op func()) { k.run(fmt.Sprintf("%s/%d", name, tokens), 0, 0, op) }
	x, weight := k.matrix(tokens, hidden), k.matrix(1, hidden)
	channels, out, taps := k.matrix(tokens, heads*headSize), k.matrix(tokens, heads*cacheRank), k.matrix(7, heads*headSize)
	inputs := []compute.Matrix{x, x}
	run("add", func() { k.Map(compute.Func{Kind: compute.Add}, out.ColRange(0, hidden), x, x) })
	run("norm", func() { k.Norm(out, x, weight, 1e-5) })
	run("mix", func() { k.Mix(out.ColRange(0, hidden), inputs, weight, weight, 1e-5) })
	delta := compute.Delta{
		Out: out, Q: channels, K: channels, V: channels, Forget: channels, Beta: channels,
		Rate: weight, Bias: taps, LowerBound: -5, State: k.matrix(heads*headSize, headSize),
	}
	run("delta", func() { k.Delta(delta) })
	run("conv", func() { k.Conv(channels, taps.RowRange(0, 4), taps.RowRange(4, 3)) })
	queries, cache := k.matrix(tokens, heads*cacheCols), k.matrix(8192, cacheCols)
	for _, positions := range []int{max(tokens, 16), cache.Rows} {
		keys := cache.RowRange(0, positions)
		run(fmt.Sprintf("attend%d", positions), func() {
			k.Attend(compute.Attend{Out: out, Q: queries, Keys: keys, Values: keys.ColRange(0, cacheRank), Heads: heads, Scale: 0.07, Causal: true})
		})
	}
}
