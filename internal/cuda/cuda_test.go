//go:build linux

package cuda

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/gputest"
	"nightmail/internal/gpu/kernels"
)

func opener(options Options) gputest.Opener {
	return func(sizes gpu.Sizes) (*gpu.Device, error) {
		options.sizes = sizes
		return Open(options)
	}
}

func fakeCard(t *testing.T, options Options) (*gputest.Fake, gputest.Opener) {
	fake := gputest.NewFake(t, "testdata/libcuda.cpp")
	options.library = fake.Path
	return fake, opener(options)
}

func TestThePTXIsCurrent(t *testing.T) {
	prelude, err := os.ReadFile("prelude.cuh")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(ptx, fmt.Sprintf("Source SHA-256: %x\n", sha256.Sum256([]byte(kernels.Source(string(prelude)))))) {
		t.Error("the kernels have changed: run go generate ./internal/cuda")
	}
}

// Snapshots move between cards because no instruction leaves its result to the card or the driver.
func TestThePTXSuitsAnyCard(t *testing.T) {
	if !strings.Contains(ptx, "\n.version 7.0\n.target sm_60\n") {
		t.Error("the PTX is not for version 7.0 and compute capability 6.0")
	}
	for _, inexact := range []string{".approx", ".full", ".ftz", "\tmul.f32", "\tadd.f32", "\tsub.f32", "\tcall"} {
		if strings.Contains(ptx, inexact) {
			t.Errorf("the PTX has %q", inexact)
		}
	}
}

func TestConformance(t *testing.T) {
	_, open := fakeCard(t, Options{ringBytes: 8 << 20})
	gputest.Conformance(t, open)
}

func TestModel(t *testing.T) {
	fake, open := fakeCard(t, Options{})
	gputest.Model(t, fake, open)
}

func TestHost(t *testing.T) {
	// Rounds are held to a quarter of the first ring, and the second takes more rounds than it lists.
	for _, ringBytes := range []int{32 << 10, 1 << 20} {
		t.Run(fmt.Sprint(ringBytes), func(t *testing.T) {
			_, open := fakeCard(t, Options{ringBytes: ringBytes})
			gputest.Host(t, open)
		})
	}
}

func TestFaults(t *testing.T) {
	fake, open := fakeCard(t, Options{})
	gputest.Faults(t, fake, open)
}

func TestNoDriver(t *testing.T) {
	if _, err := Open(Options{library: "libnothing.so"}); !errors.Is(err, gpu.ErrNoDriver) {
		t.Errorf("without the library the error is %v", err)
	}
	if _, err := Open(Options{library: "libc.so.6"}); err == nil || !strings.Contains(err.Error(), "update it") {
		t.Errorf("without its functions the error is %v", err)
	}
}

func TestUnsuitableCards(t *testing.T) {
	fake, open := fakeCard(t, Options{})
	gputest.Refusals(t, fake, open, []gputest.Unsuitable{
		{Setting: "cards", Value: 0, Want: "CUDA_ERROR_NO_DEVICE"},
		{Setting: "major", Value: 5, Want: "compute capability 5.2"},
		{Setting: "virtual memory", Value: 0, Want: "virtual memory"},
		{Setting: "card bytes", Value: 1 << 30, Want: "12MiB more of the card's memory"},
	})
}

func TestAllThatIsOfferedFitsUnderTheCap(t *testing.T) {
	const limit = 800 << 20
	fake, open := fakeCard(t, Options{CardBytes: limit})
	fake.Set("cap bytes", limit)
	d := open.Open(t, gpu.Sizes{})
	w := compute.Weights{Rows: 1001, Cols: 1001, Data: make([]byte, 2*1001*1001)}
	for range d.Info().OwnBytes / int64(len(w.Data)) {
		if _, err := d.Keep(w); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := d.Keep(w); err == nil || !strings.Contains(err.Error(), "left on the card") {
		t.Errorf("past the cap the error is %v", err)
	}
	if _, err := d.Alloc(int(d.Info().OwnBytes / 4)); err != nil {
		t.Errorf("after a refusal the rest cannot be had: %v", err)
	}
}

func TestAMatrixLargerThanTheRingIsRefused(t *testing.T) {
	_, open := fakeCard(t, Options{ringBytes: 4 << 10})
	d := open.Open(t, gputest.SmallSizes())
	memory, err := d.Alloc(64)
	if err != nil {
		t.Fatal(err)
	}
	x := compute.NewMatrix(memory, 1, 64)
	d.MatMul(x, []compute.Product{{W: compute.Weights{Rows: 64, Cols: 64, Data: make([]byte, 8<<10)}, Out: x}})
	if err := d.Wait(); err == nil || !strings.Contains(err.Error(), "does not fit the card's ring") {
		t.Errorf("the error is %v", err)
	}
}
