package cpu

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
)

func newDevice(t testing.TB, kernels string, threads int) *Device {
	t.Helper()
	d, err := New(Options{Threads: threads, Kernels: kernels})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

// eachSet runs a test on every kernel set, or with -short, which is for emulators, on the fastest.
func eachSet(t *testing.T, test func(t *testing.T, kernels string)) {
	sets := Kernels()
	if testing.Short() {
		sets = sets[:1]
	}
	for _, kernels := range sets {
		t.Run(kernels, func(t *testing.T) { test(t, kernels) })
	}
}

func hostBytes(t testing.TB, d *Device, n int) []byte {
	m, err := d.AllocHost(n)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Free)
	return m.Bytes()
}

func randomMatrix(t testing.TB, d *Device, rows, cols int) compute.Matrix {
	m, err := d.Alloc(rows * cols)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Free)
	random, values := rand.New(rand.NewPCG(3, uint64(cols))), m.(*memory).floats()
	for i := range values {
		values[i] = random.Float32() - 0.5
	}
	return compute.NewMatrix(m, rows, cols)
}

// randomWeights returns copies of one matrix, each in memory of its own. All but packed ones are aligned as
// streamed weights are.
func randomWeights(t testing.TB, d *Device, format compute.Format, rows, cols, copies int) []compute.Weights {
	random := rand.New(rand.NewPCG(4, 5))
	w, offset := compute.Weights{Format: compute.BF16, Rows: rows, Cols: cols, Data: make([]byte, 2*rows*cols)}, 8
	for i := range rows * cols {
		binary.LittleEndian.PutUint16(w.Data[2*i:], uint16(math.Float32bits(float32(0.02*random.NormFloat64()))>>16))
	}
	switch format {
	case compute.Packed:
		w, _ = packed.Pack(make([]byte, packed.MaxSize(rows, cols)), w)
		offset = 0
	case compute.MXFP4:
		w.Format, w.Data, w.Scales = format, w.Data[:rows*cols/2], make([]byte, rows*cols/32)
		for i := range w.Scales {
			w.Scales[i] = byte(120 + random.IntN(3))
		}
	}
	all, size := make([]compute.Weights, copies), roundUp(len(w.Data)+len(w.Scales), 64)
	room := hostBytes(t, d, offset+copies*size)[offset:]
	for i := range all {
		all[i] = w
		all[i].Data, all[i].Scales = room[i*size:][:len(w.Data)], room[i*size+len(w.Data):][:len(w.Scales)]
		copy(all[i].Data, w.Data)
		copy(all[i].Scales, w.Scales)
	}
	return all
}
