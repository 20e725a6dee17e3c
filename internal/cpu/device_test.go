package cpu

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"nightmail/internal/compute"
	"nightmail/internal/compute/conformance"
	"nightmail/internal/cpu/kernel"
)

func TestConformance(t *testing.T) {
	eachSet(t, func(t *testing.T, kernels string) { conformance.Run(t, newDevice(t, kernels, 3)) })
}

// fenced puts a page that faults right after all weights.
type fenced struct{ *Device }

func (f fenced) AllocHost(bytes int) (compute.HostMemory, error) {
	end := roundUp(bytes, os.Getpagesize())
	m, err := newMemory(end + os.Getpagesize())
	if err != nil {
		return nil, err
	}
	m.bytes = m.mapping[end-bytes : end : end]
	return m, unix.Mprotect(m.mapping[end:], unix.PROT_NONE)
}

func TestKernelsReadNothingPastTheWeights(t *testing.T) {
	eachSet(t, func(t *testing.T, kernels string) {
		if err := conformance.SelfTest(fenced{newDevice(t, kernels, 2)}, newDevice(t, "", 1)); err != nil {
			t.Error(err)
		}
	})
}

// workload is every operation, each large enough to be shared out. Running it twice gives the same results.
type workload struct {
	run     func()
	results []compute.Matrix
}

func newWorkload(t *testing.T, d *Device) (w workload) {
	const rows, cols, heads, size = 70, 1056, 33, 32
	in := func(rows, cols int) compute.Matrix { return randomMatrix(t, d, rows, cols) }
	out := func(rows, cols int) compute.Matrix {
		w.results = append(w.results, in(rows, cols))
		return w.results[len(w.results)-1]
	}
	weights := func(format compute.Format, rows, cols int) compute.Weights {
		return randomWeights(t, d, format, rows, cols, 1)[0]
	}
	x, row, situ := in(rows, cols), in(1, cols), compute.Func{Kind: compute.Situ, GateBeta: 4, UpBeta: 25}
	products := []compute.Product{{W: weights(compute.BF16, 50, cols), Out: out(7, 50)}, {W: weights(compute.Packed, 72, cols), Out: out(7, 72)}}
	up, down := weights(compute.MXFP4, 64, cols), weights(compute.MXFP4, cols, 64)
	experts := compute.Experts{
		X: x, Sources: []int32{3, 1, 4, 1, 5}, Out: out(5, cols), Scratch: in(5, 128), Activation: situ,
		Set: []compute.Expert{{Gate: up, Up: up, Down: down, Rows: 1}, {Gate: up, Up: up, Down: down, First: 1, Rows: 4}},
	}
	head := compute.HeadMul{Out: out(rows, cols), X: x, W: weights(compute.BF16, cols, size), Heads: heads, Rows: size}
	y, history, z, some := out(rows, cols), in(3, cols), out(rows, cols), x.RowRange(0, 3)
	delta := compute.Delta{
		Out: out(3, cols), Q: some, K: some, V: some, Forget: some, Beta: some.ColRange(0, heads),
		Rate: row.ColRange(0, heads), Bias: row, LowerBound: -5, State: out(cols, size),
	}
	cache, state := in(2100, size), in(cols, size)
	attend := compute.Attend{Out: out(3, cols), Q: some, Keys: cache, Values: cache, Heads: heads, Scale: 1, Causal: true}
	inputs, index, factors := []compute.Matrix{x, y}, make([]int32, rows), slices.Repeat([]float32{0.3}, rows)
	w.run = func() {
		d.MatMul(x.RowRange(0, 7), products)
		d.Experts(experts)
		head.Transposed = false
		d.HeadMul(head)
		d.Norm(y, head.Out, row, 1e-5)
		head.Transposed = true
		d.HeadMul(head)
		d.Map(situ, y, y, x)
		d.Rotate(y, x.ColRange(0, size))
		d.Map(compute.Func{}, history, some, some)
		d.Conv(y, x.RowRange(0, 4), history)
		d.Mix(z, inputs, row, row, 1e-5)
		d.Combine(y, z, index, factors)
		d.Map(compute.Func{}, delta.State, state, state)
		d.Delta(delta)
		d.Attend(attend)
	}
	return w
}

func resultBits(t *testing.T, d *Device) (bits []byte) {
	t.Helper()
	w := newWorkload(t, d)
	w.run()
	for _, m := range w.results {
		values := make([]float32, m.Rows*m.Cols)
		if err := d.Read(values, m); err != nil {
			t.Fatal(err)
		}
		if slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) }) {
			t.Fatal("a result is NaN")
		}
		bits = append(bits, kernel.Bytes(values)...)
	}
	return bits
}

func TestSameBitsWithAnyThreadsAndScratch(t *testing.T) {
	eachSet(t, func(t *testing.T, kernels string) {
		want := resultBits(t, newDevice(t, kernels, 1))
		for _, threads := range []int{2, 5, 64} {
			d := newDevice(t, kernels, threads)
			for _, w := range d.pool.workers {
				fill(w.scratch, float32(math.NaN()))
			}
			// So little memory forces the chunks and waves that otherwise take thousands of rows.
			if threads == 5 {
				d.shared = d.shared[:5000]
			}
			fill(d.shared, float32(math.NaN()))
			if !slices.Equal(resultBits(t, d), want) {
				t.Errorf("the bits change with %d threads", threads)
			}
		}
	})
}

func TestNoAllocationOnceWarm(t *testing.T) {
	eachSet(t, func(t *testing.T, kernels string) {
		d := newDevice(t, kernels, 2)
		if n := testing.AllocsPerRun(4, newWorkload(t, d).run); n != 0 || d.Wait() != nil {
			t.Errorf("%g allocations, error %v", n, d.Wait())
		}
	})
}

func TestBadArgumentsFailTheDevice(t *testing.T) {
	product := func(d *Device, x compute.Matrix, w compute.Weights) { d.MatMul(x, []compute.Product{{W: w, Out: x}}) }
	for want, misuse := range map[string]func(d *Device, x compute.Matrix){
		"outside its memory": func(d *Device, x compute.Matrix) { d.Map(compute.Func{}, x.RowRange(1, x.Rows), x, x) },
		"do not fill": func(d *Device, x compute.Matrix) {
			product(d, x, compute.Weights{Rows: 32, Cols: 32, Data: make([]byte, 2047)})
		},
		"MatMul: the shapes": func(d *Device, x compute.Matrix) {
			product(d, x, compute.Weights{Rows: 1, Cols: 32, Data: make([]byte, 64)})
		},
		"out of range":    func(d *Device, x compute.Matrix) { d.Combine(x, x, []int32{0, 2}, []float32{1, 1}) },
		"unknown element": func(d *Device, x compute.Matrix) { d.Map(compute.Func{Kind: 99}, x, x, x) },
		"too few keys": func(d *Device, x compute.Matrix) {
			d.Attend(compute.Attend{Out: x, Q: x, Keys: x.RowRange(0, 1), Values: x.RowRange(0, 1), Heads: 1, Causal: true})
		},
		"closed": func(d *Device, _ compute.Matrix) { d.Close() },
	} {
		d := newDevice(t, "", 2)
		x := randomMatrix(t, d, 2, 32)
		before := slices.Clone(x.Memory.(*memory).floats())
		misuse(d, x)
		d.Write(x, make([]float32, 64))
		newWorkload(t, d).run()
		if err := d.Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if !slices.Equal(x.Memory.(*memory).floats(), before) {
			t.Errorf("%s: the device went on working", want)
		}
	}
}

func TestOptions(t *testing.T) {
	t.Setenv("NIGHTMAIL_KERNELS", "Go")
	if name := newDevice(t, "", 1).Info().Name; name != "cpu (go, 1 thread)" {
		t.Errorf("NIGHTMAIL_KERNELS gave %q", name)
	}
	numerics := map[string]bool{}
	for _, kernels := range Kernels() {
		numerics[newDevice(t, kernels, 1).Info().Numerics] = true
		numerics[newDevice(t, kernels, 2).Info().Numerics] = true
	}
	if len(numerics) != len(Kernels()) {
		t.Errorf("sets %v have numerics %v", Kernels(), numerics)
	}
	for want, options := range map[string]Options{"choose from": {Kernels: "mmx"}, "-1 threads": {Threads: -1}, "1 to 1024": {Threads: 1e6}} {
		if _, err := New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
	}
}

func TestFreeUnmaps(t *testing.T) {
	m, err := newDevice(t, "", 1).AllocHost(8 << 20)
	if err != nil {
		t.Fatal(err)
	}
	bytes := m.Bytes()
	m.Free()
	m.Free()
	if unix.Munmap(bytes) == nil {
		t.Error("the memory was still mapped")
	}
}

func TestLimitsArePlausible(t *testing.T) {
	if testing.Short() {
		t.Skip("emulated multiply-adds take minutes")
	}
	eachSet(t, func(t *testing.T, kernels string) {
		d := newDevice(t, kernels, 1)
		rate, err := d.MeasureMemoryRate(5 << 20)
		if peak := d.MeasureFMAPeak(); err != nil || !(rate > 0 && rate < 1e13) || !(peak > 0 && peak < 1e13) {
			t.Errorf("one thread reads %g bytes and does %g operations a second: %v", rate, peak, err)
		}
	})
}
