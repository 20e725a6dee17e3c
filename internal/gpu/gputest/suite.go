package gputest

import (
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/compute/conformance"
	"nightmail/internal/cpu"
	"nightmail/internal/gpu"
)

// Opener opens the back end under test.
type Opener func(gpu.Sizes) (*gpu.Device, error)

// Open opens a device until the test ends.
func (open Opener) Open(t testing.TB, sizes gpu.Sizes) *gpu.Device {
	t.Helper()
	device, err := open(sizes)
	check(t, err)
	t.Cleanup(func() { check(t, device.Close()) })
	return device
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Conformance runs the self-test and the conformance suite.
func Conformance(t *testing.T, open Opener) {
	t.Run("self-test", func(t *testing.T) {
		reference, err := cpu.New(cpu.Options{Threads: 1})
		check(t, err)
		defer reference.Close()
		check(t, open.Open(t, gpu.Sizes{}).SelfTest(reference))
	})
	t.Run("as it comes", func(t *testing.T) { conformance.Run(t, open.Open(t, gpu.Sizes{})) })
	t.Run("aligned, in tiles and small buffers", func(t *testing.T) {
		conformance.Run(t, aligning{open.Open(t, gpu.Sizes{ScratchBytes: 16 << 10, MailboxBytes: 8 << 10, TileOutputs: 1}), t})
	})
}

// aligning gives products the aligned inputs that the engine has and the suite avoids, so that the suite's
// cases reach the fast kernels too.
type aligning struct {
	*gpu.Device
	t *testing.T
}

// aligned returns a copy of x, whose Memory the caller frees.
func (a aligning) aligned(x compute.Matrix) compute.Matrix {
	memory, err := a.Alloc(x.Rows * x.Cols)
	check(a.t, err)
	dense := compute.NewMatrix(memory, x.Rows, x.Cols)
	a.Map(compute.Func{Kind: compute.Copy}, dense, x, x)
	return dense
}

func (a aligning) MatMul(x compute.Matrix, products []compute.Product) {
	x = a.aligned(x)
	defer x.Memory.Free()
	a.Device.MatMul(x, products)
}

func (a aligning) Experts(op compute.Experts) {
	op.X, op.Scratch = a.aligned(op.X), a.aligned(op.Scratch)
	defer op.X.Memory.Free()
	defer op.Scratch.Memory.Free()
	a.Device.Experts(op)
}

func (a aligning) Attend(op compute.Attend) {
	op.Q, op.Keys = a.aligned(op.Q), a.aligned(op.Keys)
	defer op.Q.Memory.Free()
	defer op.Keys.Memory.Free()
	a.Device.Attend(op)
}
