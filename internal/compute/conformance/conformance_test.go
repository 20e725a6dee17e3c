package conformance_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/compute/conformance"
	"nightmail/internal/cpu"
)

func newCPU(t *testing.T, kernels string) compute.Device {
	t.Helper()
	dev, err := cpu.New(cpu.Options{Threads: 1, Kernels: kernels})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dev.Close() })
	return dev
}

// faulty is a device with one flaw.
type faulty struct {
	compute.Device
	flaw string
}

func (f faulty) scale(m compute.Matrix, factor float32) {
	values := make([]float32, m.Rows*m.Cols)
	if f.Read(values, m) == nil {
		for i := range values {
			values[i] *= factor
		}
		f.Write(m, values)
	}
}

const lastBit = 1 + 0x1p-23

func (f faulty) MatMul(x compute.Matrix, products []compute.Product) {
	f.Device.MatMul(x, products)
	if f.flaw == "in 5 calls: the bits" && x.Rows == 1 || f.flaw == "packed, in 1 calls: the bits" && products[0].W.Format == compute.Packed {
		f.scale(products[0].Out, lastBit)
	}
}

func (f faulty) Norm(out, x, weight compute.Matrix, eps float32) {
	if f.flaw == "Norm" {
		eps /= 10
	}
	f.Device.Norm(out, x, weight, eps)
}

func (f faulty) Rotate(x, turns compute.Matrix) {
	f.Device.Rotate(x, turns)
	if f.flaw == "outside the matrix" {
		f.Write(x.RowRange(0, 1).ColRange(x.Cols, 1), []float32{0})
	}
}

func (f faulty) Delta(op compute.Delta) {
	f.Device.Delta(op)
	if f.flaw == "Delta" {
		f.scale(op.State, 1.001)
	}
}

func (f faulty) Attend(op compute.Attend) {
	op.Causal = op.Causal && f.flaw != "Attend"
	f.Device.Attend(op)
}

func (f faulty) Wait() error {
	if f.flaw == "unplugged" {
		return errors.New(f.flaw)
	}
	return f.Device.Wait()
}

// Each flaw is named by words that its report must have.
func TestSelfTestFindsFlaws(t *testing.T) {
	dev, reference := newCPU(t, ""), newCPU(t, "go")
	if err := conformance.SelfTest(dev, reference); err != nil {
		t.Fatal(err)
	}
	for _, flaw := range []string{
		"in 5 calls: the bits", "packed, in 1 calls: the bits", "Norm", "outside the matrix", "Delta", "Attend", "unplugged",
	} {
		if err := conformance.SelfTest(faulty{dev, flaw}, reference); err == nil || !strings.Contains(err.Error(), flaw) {
			t.Errorf("flaw %q: got %v", flaw, err)
		}
	}
}

type reports []string

func (*reports) Helper() {}

func (r *reports) Errorf(format string, args ...any) { *r = append(*r, fmt.Sprintf(format, args...)) }

func TestRunReportsOnlyTheFlawedOperation(t *testing.T) {
	var got reports
	conformance.Run(&got, faulty{newCPU(t, ""), "Norm"})
	if len(got) == 0 {
		t.Error("a wrong epsilon went unnoticed")
	}
	for _, report := range got {
		if !strings.HasPrefix(report, "Norm") {
			t.Error(report)
		}
	}
}
