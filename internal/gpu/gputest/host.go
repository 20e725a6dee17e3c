package gputest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/gpu"
)

// The products of these tests multiply a row of ones by weights that are small whole numbers, so every result
// is known exactly.
const sumRows, sumCols = 20, 64

// SmallSizes make a device quick to open on an emulator.
func SmallSizes() gpu.Sizes { return gpu.Sizes{ScratchBytes: 64 << 10, MailboxBytes: 64 << 10} }

// fillWeights makes a matrix whose products with ones are all n·sumCols.
func fillWeights(data []byte, n int) compute.Weights {
	data = data[:2*sumRows*sumCols]
	for i := 0; i < len(data); i += 2 {
		binary.LittleEndian.PutUint16(data[i:], uint16(math.Float32bits(float32(n))>>16))
	}
	return compute.Weights{Format: compute.BF16, Rows: sumRows, Cols: sumCols, Data: data}
}

// ones returns a row of ones, and a matrix for products.
func ones(d *gpu.Device, products int) (x, out compute.Matrix, err error) {
	memory, err := d.Alloc((1 + products) * sumCols)
	if err != nil {
		return x, out, err
	}
	all, values := compute.NewMatrix(memory, 1+products, sumCols), make([]float32, sumCols)
	for i := range values {
		values[i] = 1
	}
	d.Write(all.RowRange(0, 1), values)
	return all.RowRange(0, 1), all.RowRange(1, products).ColRange(0, sumRows), nil
}

// slot is host memory that is overwritten on release, as by the next read from a drive.
type slot struct {
	bytes    []byte
	releases int
}

func (s *slot) Release() {
	clear(s.bytes)
	s.releases++
}

// Host tests the host's side of a device: the lives of borrowed weights, threads, misuse and garbage.
func Host(t *testing.T, open Opener) {
	t.Run("streaming", func(t *testing.T) { streaming(t, open.Open(t, SmallSizes())) })
	t.Run("staging", func(t *testing.T) { staging(t, open.Open(t, SmallSizes())) })
	t.Run("misuse", func(t *testing.T) { misuse(t, open) })
	t.Run("no garbage", func(t *testing.T) { noGarbage(t, open.Open(t, SmallSizes())) })
	t.Run("limits", func(t *testing.T) { limits(t, open.Open(t, SmallSizes())) })
}

// streaming sends more weights than a small ring holds without ever waiting, now adjoining and now not, and
// from a new thread each time.
func streaming(t *testing.T, d *gpu.Device) {
	const products, slotBytes = 600, 2 * sumRows * sumCols
	x, out, err := ones(d, products)
	check(t, err)
	host, err := d.AllocHost(products * (slotBytes + 8))
	check(t, err)
	slots, random, free := make([]slot, products), rand.New(rand.NewPCG(1, 1)), host.Bytes()
	for first := 0; first < products; {
		call := make([]compute.Product, min(1+random.IntN(4), products-first))
		for i := range call {
			free = free[8*random.IntN(2):]
			call[i] = compute.Product{W: fillWeights(free, (first+i)%200+1), Out: out.RowRange(first+i, 1)}
			slots[first+i].bytes, free = free[:slotBytes], free[slotBytes:]
		}
		onNewThread(func() { d.MatMul(x, call) })
		for range call {
			d.Release(&slots[first])
			first++
		}
	}
	got := make([]float32, products*sumRows)
	check(t, d.Read(got, out))
	for i, v := range got {
		if n := i / sumRows; v != float32((n%200+1)*sumCols) || slots[n].releases != 1 {
			t.Fatalf("product %d gives %g and its weights were released %d times", n, v, slots[n].releases)
		}
	}
}

func onNewThread(work func()) {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread() // A thread ends with the goroutine that is locked to it.
		defer close(done)
		work()
	}()
	<-done
}

// staging offers three matrices to a room for two, and then another.
func staging(t *testing.T, d *gpu.Device) {
	const bytes = 2 * sumRows * sumCols
	x, out, err := ones(d, 3)
	check(t, err)
	host, err := d.AllocHost(3 * bytes)
	check(t, err)
	room, err := d.Alloc(2 * bytes / 4)
	check(t, err)
	var weights []compute.Weights
	var products []compute.Product
	for i := range 3 {
		weights = append(weights, fillWeights(host.Bytes()[i*bytes:], i+1))
		products = append(products, compute.Product{W: weights[i], Out: out.RowRange(i, 1)})
	}
	for round, offered := range [][]compute.Weights{weights, weights[2:]} {
		d.Stage(room, offered)
		d.MatMul(x, products)
		got := make([]float32, 3)
		check(t, d.Read(got, out.ColRange(sumRows-1, 1)))
		if got[0] != sumCols || got[1] != 2*sumCols || got[2] != 3*sumCols {
			t.Errorf("the products are %v", got)
		}
		if d.Info().OwnBytes > 0 && d.LinkBytes() != int64((round+1)*3*bytes) {
			t.Errorf("%d bytes crossed the link in %d rounds; want each matrix once a round", d.LinkBytes(), round+1)
		}
	}
}

func misuse(t *testing.T, open Opener) {
	copying := compute.Func{Kind: compute.Copy}
	for want, op := range map[string]func(d *gpu.Device, x, out compute.Matrix){
		"overruns":          func(d *gpu.Device, x, _ compute.Matrix) { d.Map(copying, x.RowRange(2, 1), x, x) },
		"is needed":         func(d *gpu.Device, x, out compute.Matrix) { d.Map(copying, x, out, out) },
		"freed":             func(d *gpu.Device, x, _ compute.Matrix) { x.Memory.Free(); d.Map(copying, x, x, x) },
		"do not fill":       func(d *gpu.Device, x, _ compute.Matrix) { d.Write(x, []float32{1}) },
		"row 1 is not":      func(d *gpu.Device, x, _ compute.Matrix) { d.Combine(x, x, []int32{1}, []float32{1}) },
		"use the cpu back ": func(d *gpu.Device, x, _ compute.Matrix) { d.Conv(x, x.RowRange(0, 9), x) },
		"are not a 20 by 64": func(d *gpu.Device, x, out compute.Matrix) {
			d.MatMul(x, []compute.Product{{W: compute.Weights{Rows: sumRows, Cols: sumCols, Data: make([]byte, 9)}, Out: out}})
		},
		"closed": func(d *gpu.Device, x, _ compute.Matrix) {
			check(t, d.Close())
			d.Map(copying, x, x, x)
			x.Memory.Free()
		},
	} {
		d, err := open(SmallSizes())
		check(t, err)
		x, out, err := ones(d, 1)
		check(t, err)
		op(d, x, out)
		var lease slot
		d.Release(&lease)
		if err := d.Read(make([]float32, sumCols), x); err == nil || !strings.Contains(err.Error(), want) || lease.releases != 1 {
			t.Errorf("the error is %v after %d releases; want %q after one", err, lease.releases, want)
		}
		check(t, d.Close())
	}
}

func noGarbage(t *testing.T, d *gpu.Device) {
	x, out, err := ones(d, 1)
	check(t, err)
	host, err := d.AllocHost(2 * sumRows * sumCols)
	check(t, err)
	products, inputs := []compute.Product{{W: fillWeights(host.Bytes(), 1), Out: out}}, []compute.Matrix{x}
	index, values, lease := []int32{0}, make([]float32, sumCols), new(slot)
	// The race detector drops a share of what purego pools.
	if allocations := testing.AllocsPerRun(20, func() {
		d.Write(out, values)
		d.MatMul(x, products)
		d.Release(lease)
		d.Mix(out, inputs, x, x, 1)
		d.Combine(out, x, index, values)
		d.Attend(compute.Attend{Out: out, Q: x, Keys: x, Values: x.ColRange(0, sumRows), Heads: 1, Causal: true})
		check(t, d.Read(values, x))
	}); allocations > 0 && !raceDetector() {
		t.Errorf("a round of operations allocates %g times", allocations)
	}
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func limits(t *testing.T, d *gpu.Device) {
	before := d.Info().OwnBytes
	memoryRate, err := d.MeasureMemoryRate(1 << 20)
	check(t, err)
	if peak := d.MeasureFMAPeak(); memoryRate <= 0 || peak <= 0 {
		t.Errorf("the memory rate is %g and the peak %g", memoryRate, peak)
	}
	if linkRate, err := d.MeasureLinkRate(); (err == nil && linkRate > 0) != (before > 0) {
		t.Errorf("the link's rate is %g, %v on a device with %d bytes of its own", linkRate, err, before)
	}
	if after := d.Info().OwnBytes; after != before {
		t.Errorf("measuring took %d bytes of the card for good", before-after)
	}
}
