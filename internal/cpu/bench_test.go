package cpu

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"nightmail/internal/compute"
)

// The benchmarks run at the released model's shapes, on weights too large for any cache. Shared machines change
// speed from second to second, so each round also measures the limits, and the median ratios are reported.
// NIGHTMAIL_KERNELS picks the set.

const panelRows = 1152

type bench struct {
	*Device
	block []byte
}

func newBench(b *testing.B) *bench {
	d := newDevice(b, "", 0)
	s := &bench{d, hostBytes(b, d, (128+32*d.Threads())<<20)}
	d.touch(s.block)
	return s
}

func (s *bench) measure(b *testing.B, bytes, flops int, op func()) {
	var rates, speeds, ofMemory, ofPeak []float64
	for b.Loop() {
		b.StopTimer()
		memoryRate, peak := s.memoryRate(s.block), s.fmaRate()
		b.StartTimer()
		start := time.Now()
		op()
		seconds := time.Since(start).Seconds()
		rate, speed := float64(bytes)/seconds, float64(flops)/seconds
		rates, ofMemory = append(rates, rate/1e9), append(ofMemory, 100*rate/memoryRate)
		speeds, ofPeak = append(speeds, speed/1e9), append(ofPeak, 100*speed/peak)
	}
	if err := s.Wait(); err != nil {
		b.Fatal(err)
	}
	for unit, values := range map[string][]float64{"GB/s": rates, "GFLOP/s": speeds, "%memory": ofMemory, "%peak": ofPeak} {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}

func (s *bench) matMul(b *testing.B, panels []compute.Weights, rows int) {
	x, out := randomMatrix(b, s.Device, rows, panels[0].Cols), randomMatrix(b, s.Device, rows, len(panels)*panels[0].Rows)
	products := make([]compute.Product, len(panels))
	for i, w := range panels {
		products[i] = compute.Product{W: w, Out: out.ColRange(i*w.Rows, w.Rows)}
	}
	s.measure(b, len(panels)*len(panels[0].Data), 2*rows*x.Cols*out.Cols, func() { s.MatMul(x, products) })
}

func BenchmarkTrunk(b *testing.B) {
	s := newBench(b)
	for _, format := range []compute.Format{compute.BF16, compute.Packed} {
		b.Run(map[compute.Format]string{compute.BF16: "bf16", compute.Packed: "packed"}[format], func(b *testing.B) {
			panels := randomWeights(b, s.Device, format, panelRows, 7168, 24)
			for _, rows := range []int{1, 4, 8, 32, 256} {
				b.Run(fmt.Sprint(rows), func(b *testing.B) { s.matMul(b, panels[:min(24, 256*s.Threads()/rows)], rows) })
			}
		})
	}
}

func BenchmarkExperts(b *testing.B) {
	const latent, inner, count = 3584, 3072, 24
	s := newBench(b)
	ins, downs := randomWeights(b, s.Device, compute.MXFP4, inner, latent, 2*count), randomWeights(b, s.Device, compute.MXFP4, latent, inner, count)
	for _, rows := range []int{1, 2, 4, 10, 32} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			n := min(count, 64*s.Threads()/rows)
			op := compute.Experts{
				X: randomMatrix(b, s.Device, 1, latent), Sources: make([]int32, n*rows), Out: randomMatrix(b, s.Device, n*rows, latent),
				Scratch: randomMatrix(b, s.Device, n*rows, 2*inner), Set: make([]compute.Expert, 1),
				Activation: compute.Func{Kind: compute.Situ, GateBeta: 4, UpBeta: 25},
			}
			// Streamed experts are computed one by one, as they arrive.
			s.measure(b, n*3*latent*inner*17/32, n*rows*6*latent*inner, func() {
				for i := range n {
					op.Set[0] = compute.Expert{Gate: ins[2*i], Up: ins[2*i+1], Down: downs[i], First: i * rows, Rows: rows}
					s.Experts(op)
				}
			})
		})
	}
}

func BenchmarkLatentAttention(b *testing.B) {
	const heads, keyCols, valueCols, headSize = 96, 576, 512, 128
	s := newBench(b)
	for _, c := range []struct{ queries, keys, layers int }{{1, 8192, 12}, {256, 256, 1}, {64, 4096, 1}} {
		b.Run(fmt.Sprintf("attend/%dx%d", c.queries, c.keys), func(b *testing.B) {
			cache := randomMatrix(b, s.Device, c.layers*c.keys, keyCols)
			op := compute.Attend{
				Out: randomMatrix(b, s.Device, c.queries, heads*valueCols), Q: randomMatrix(b, s.Device, c.queries, heads*keyCols),
				Heads: heads, Scale: 0.07, Causal: true,
			}
			pairs := c.queries*c.keys - c.queries*(c.queries-1)/2
			s.measure(b, 4*cache.Rows*keyCols, c.layers*pairs*heads*2*(keyCols+valueCols), func() {
				for layer := range c.layers {
					op.Keys = cache.RowRange(layer*c.keys, c.keys)
					op.Values = op.Keys.ColRange(0, valueCols)
					s.Attend(op)
				}
			})
		})
	}
	weights := randomWeights(b, s.Device, compute.BF16, heads*2*headSize, valueCols, 16)
	for _, rows := range []int{1, 8, 256} {
		for _, transposed := range []bool{false, true} {
			b.Run(fmt.Sprintf("heads/%d/transposed=%t", rows, transposed), func(b *testing.B) {
				op := compute.HeadMul{
					Out: randomMatrix(b, s.Device, rows, heads*keyCols), X: randomMatrix(b, s.Device, rows, heads*keyCols),
					Heads: heads, Rows: headSize, Transposed: transposed,
				}
				layers := weights[:min(16, 512/rows)]
				count := len(layers) * heads * headSize * valueCols
				s.measure(b, 2*count, 2*rows*count, func() {
					for _, op.W = range layers {
						s.HeadMul(op)
					}
				})
			})
		}
	}
}

func BenchmarkRecurrence(b *testing.B) {
	const heads, size = 96, 128
	s := newBench(b)
	for _, positions := range []int{1, 256} {
		wide := func() compute.Matrix { return randomMatrix(b, s.Device, positions, heads*size) }
		b.Run(fmt.Sprint("delta/", positions), func(b *testing.B) {
			layers := max(1, 48/positions)
			states := randomMatrix(b, s.Device, layers*heads*size, size)
			op := compute.Delta{
				Out: wide(), Q: wide(), K: wide(), V: wide(), Forget: wide(), Beta: wide().ColRange(0, heads),
				Rate: wide().RowRange(0, 1).ColRange(0, heads), Bias: wide().RowRange(0, 1), LowerBound: -5,
			}
			s.measure(b, 2*4*states.Rows*size, 7*positions*states.Rows*size, func() {
				for layer := range layers {
					op.State = states.RowRange(layer*heads*size, heads*size)
					s.Delta(op)
				}
			})
		})
	}
}

// BenchmarkVision has the patches of a 1024 × 768 image.
func BenchmarkVision(b *testing.B) {
	const patches, heads, size = 4144, 12, 128
	s := newBench(b)
	for _, shape := range [][2]int{{1024, 588}, {4608, 1024}, {1024, 4096}} {
		b.Run(fmt.Sprintf("product/%dx%d", shape[0], shape[1]), func(b *testing.B) {
			s.matMul(b, randomWeights(b, s.Device, compute.BF16, shape[0], shape[1], 1), patches)
		})
	}
	b.Run("attend", func(b *testing.B) {
		qkv, out := randomMatrix(b, s.Device, patches, 3*heads*size), randomMatrix(b, s.Device, patches, heads*size)
		s.measure(b, 0, 4*patches*patches*size, func() {
			s.Attend(compute.Attend{
				Out: out.ColRange(0, size), Q: qkv.ColRange(0, size), Keys: qkv.ColRange(heads*size, size),
				Values: qkv.ColRange(2*heads*size, size), Heads: 1, Scale: 0.09,
			})
		})
	})
	b.Run("gelu", func(b *testing.B) {
		x, out := randomMatrix(b, s.Device, patches, 4096), randomMatrix(b, s.Device, patches, 4096)
		s.measure(b, 2*4*patches*x.Cols, 0, func() { s.Map(compute.Func{Kind: compute.GeluTanh}, out, x, x) })
	})
}
