package metal

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/gputest"
	"nightmail/internal/gpu/kernels"
)

func fakeMac(t *testing.T) (*gputest.Fake, gputest.Opener) {
	fake := gputest.NewFake(t, "testdata/libobjc.cpp")
	return fake, func(sizes gpu.Sizes) (*gpu.Device, error) {
		return open(libraries{fake.Path, fake.Path, fake.Path, fake.Path}, sizes)
	}
}

func TestConformance(t *testing.T) {
	_, open := fakeMac(t)
	gputest.Conformance(t, open)
}

func TestModel(t *testing.T) {
	fake, open := fakeMac(t)
	gputest.Model(t, fake, open)
}

// With these buffers the streamed weights take several windows, and some lie across the end of one.
func TestHost(t *testing.T) {
	fake, open := fakeMac(t)
	fake.Set("max buffer length", 1<<20+100)
	fake.Set("default device", 0)
	gputest.Host(t, open)
}

func TestFaults(t *testing.T) {
	fake, open := fakeMac(t)
	gputest.Faults(t, fake, open)
}

func TestNoMetal(t *testing.T) {
	if device, err := Open(); device != nil || !errors.Is(err, gpu.ErrNoDriver) {
		t.Errorf("on Linux, Open gives %v and %v", device, err)
	}
}

func TestUnsuitableMacs(t *testing.T) {
	fake, open := fakeMac(t)
	gputest.Refusals(t, fake, open, []gputest.Unsuitable{
		{Setting: "devices", Value: 0, Want: "offers no GPU"},
		{Setting: "unified memory", Value: 0, Want: "Apple silicon"},
		{Setting: "argument buffers", Value: 0, Want: "Apple silicon"},
		{Setting: "macOS", Value: 12, Want: "macOS 13"},
		{Setting: "threads", Value: 128, Want: "128 threads a group"},
		{Setting: "threadgroup memory", Value: 8 << 10, Want: "threadgroup memory"},
		{Setting: "working set", Value: 1 << 20, Want: "iogpu.wired_limit_mb"},
		{Setting: "max buffer length", Value: 1 << 20, Want: "largest buffer"},
	})
}

func TestAllThatIsOfferedFitsTheWorkingSet(t *testing.T) {
	_, open := fakeMac(t)
	d := open.Open(t, gpu.Sizes{})
	for range 2 {
		host, err := d.AllocHost(int(d.Info().MaxHostBytes))
		if err != nil {
			t.Fatal(err)
		}
		host.Free()
	}
}

func TestWeightsThatTheGPUCannotSeeAreRefused(t *testing.T) {
	fake, open := fakeMac(t)
	window := 16 * os.Getpagesize()
	fake.Set("max buffer length", window)
	for want, onHeap := range map[string]bool{"outside the memory": true, "none of the GPU's buffers": false} {
		d := open.Open(t, gputest.SmallSizes())
		memory, errMemory := d.Alloc(window / 4)
		host, errHost := d.AllocHost(2 * window)
		if err := errors.Join(errMemory, errHost); err != nil {
			t.Fatal(err)
		}
		x, w := compute.NewMatrix(memory, 1, window/4), compute.Weights{Rows: 4, Cols: window / 4, Data: host.Bytes()}
		if onHeap {
			w.Data = make([]byte, len(w.Data))
		}
		d.MatMul(x, []compute.Product{{W: w, Out: x}})
		if err := d.Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v; want %q", err, want)
		}
	}
}

// The emulator has no address spaces, and Metal wants one on every pointer and reference.
func TestEveryPointerNamesItsAddressSpace(t *testing.T) {
	code := regexp.MustCompile(`//.*`).ReplaceAllString(kernels.Source(""), "")
	// A star or ampersand that touches the word before it declares; as an operator it has a space on both sides.
	declarations := regexp.MustCompile(`((?:\w+ )*)[\w:]+(?:<[\w, ]+>)?[*&]`).FindAllStringSubmatch(code, -1)
	if len(declarations) < 100 {
		t.Fatalf("found only %d pointers and references", len(declarations))
	}
	space := regexp.MustCompile(`\b(DEVICE|CONSTANT|SHARED|LOCAL) `)
	for _, declaration := range declarations {
		if !space.MatchString(declaration[1]) {
			t.Errorf("%q has no address space", declaration[0])
		}
	}
}
