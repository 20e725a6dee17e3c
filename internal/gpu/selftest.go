package gpu

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"nightmail/internal/compute"
	"nightmail/internal/compute/conformance"
	"nightmail/internal/compute/packed"
	"nightmail/internal/gpu/kernels"
)

// The probe's matrices are aligned, and just large enough for two chunks in some strands and for a second tile.
const (
	probeRows, probeCols = 132, 576
	// probeTolerance is absolute: the probe's results are of the order of one.
	probeTolerance = 1e-4
)

// SelfTest compares every kernel with a device that is trusted.
func (d *Device) SelfTest(reference compute.Device) error {
	if err := conformance.SelfTest(d, reference); err != nil {
		return err
	}
	// Those cases are small and unaligned, so they reach few of the product kernels.
	defer func(usual int) { d.props.TileOutputs = usual }(d.props.TileOutputs)
	d.props.TileOutputs = 1
	got, err := runProbe(d)
	if err != nil {
		return err
	}
	want, err := runProbe(reference)
	if err != nil {
		return fmt.Errorf("on %s: %w", reference.Info().Name, err)
	}
	for i, result := range got {
		for j, v := range result.values {
			if w := want[i].values[j]; !(math.Abs(float64(v-w)) <= probeTolerance) {
				return fmt.Errorf("%s: value %d is %g, and %g on %s", result.name, j, v, w, reference.Info().Name)
			}
		}
		if whole := got[i-i%len(probeCalls())]; !slices.Equal(result.values, whole.values[:len(result.values)]) {
			return fmt.Errorf("%s has other bits than %s", result.name, whole.name)
		}
	}
	return d.checkAllLaunched()
}

func (d *Device) checkAllLaunched() error {
	needed := slices.Repeat([]bool{true}, kernels.Count)
	needed[kernels.Scan], needed[kernels.Burn] = false, false
	// Where vectors need no more alignment than floats, packed weights are never ragged.
	needed[kernels.ProductKernel(kernels.Packed, kernels.Ragged)] = d.props.VectorAlign > 4
	for format := range kernels.Formats {
		needed[kernels.ProductKernel(format, kernels.WideTile)] = d.props.WideTiles
	}
	for id, kernel := range kernels.List() {
		if needed[id] && !d.launched[id] {
			return fmt.Errorf("the self-test has not run %s", kernel.Name)
		}
	}
	return nil
}

// probeCalls lists the tokens of each call: for both kinds of tile, for a few, and for one.
func probeCalls() []int { return []int{64 + 17, 3, 1} }

type probeResult struct {
	name   string
	values []float32
}

// runProbe returns, for each format, the result of each of probeCalls.
func runProbe(device compute.Device) ([]probeResult, error) {
	random := rand.New(rand.NewPCG(1, 1))
	host, err := device.AllocHost(5 * probeRows * probeCols)
	if err != nil {
		return nil, err
	}
	defer host.Free()
	memory, err := device.Alloc(2 * probeRows * probeCols)
	if err != nil {
		return nil, err
	}
	defer memory.Free()
	x := compute.NewMatrix(memory, probeRows, probeCols)
	inputs := make([]float32, probeRows*probeCols)
	for i := range inputs {
		inputs[i] = float32(random.NormFloat64())
	}
	device.Write(x, inputs)

	var results []probeResult
	probe := func(name string, op func(out, in compute.Matrix)) {
		for _, tokens := range probeCalls() {
			out, values := x.RowRange(probeRows, tokens).ColRange(0, probeRows), make([]float32, tokens*probeRows)
			device.Write(out, values)
			op(out, x.RowRange(0, tokens))
			err = device.Read(values, out) // A device's failure sticks, so the last one tells.
			results = append(results, probeResult{fmt.Sprintf("%s of %d tokens", name, tokens), values})
		}
	}
	for _, w := range probeWeights(host.Bytes(), random) {
		probe([]string{"a BF16 product", "an MXFP4 product", "a packed product"}[w.Format], func(out, in compute.Matrix) {
			device.MatMul(in, []compute.Product{{W: w, Out: out}})
		})
	}
	probe("attention", func(out, in compute.Matrix) {
		device.Attend(compute.Attend{Out: out, Q: in, Keys: x, Values: x.ColRange(0, probeRows), Heads: 1, Scale: 0.01})
	})
	return results, err
}

// probeWeights fills host memory with a matrix in each format.
func probeWeights(host []byte, random *rand.Rand) []compute.Weights {
	const n = probeRows * probeCols
	bf16 := compute.Weights{Format: compute.BF16, Rows: probeRows, Cols: probeCols, Data: host[:2*n]}
	for i := range n {
		value := float32(random.NormFloat64() / 32)
		if i%211 == 0 {
			value /= 1 << 20 // An exception for the packed format.
		}
		binary.LittleEndian.PutUint16(bf16.Data[2*i:], uint16(math.Float32bits(value)>>16))
	}
	mxfp4 := compute.Weights{Format: compute.MXFP4, Rows: probeRows, Cols: probeCols, Data: host[4*n:][:n/2], Scales: host[4*n+n/2:][:n/32]}
	for i := range mxfp4.Data {
		mxfp4.Data[i], mxfp4.Scales[i/16] = byte(random.Uint32()), byte(118+random.IntN(4))
	}
	// If these did not pack, the self-test would miss the packed kernels and say so.
	if tight, ok := packed.Pack(host[2*n:4*n], bf16); ok {
		return []compute.Weights{bf16, mxfp4, tight}
	}
	return []compute.Weights{bf16, mxfp4}
}
