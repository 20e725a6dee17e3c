package backend

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/gpu"
)

// pretendGPU has only what Open uses.
type pretendGPU struct {
	compute.Device
	verdict error
	closed  bool
}

func (*pretendGPU) Info() compute.Info { return compute.Info{Name: "cuda (pretend)"} }

func (p *pretendGPU) SelfTest(reference compute.Device) error {
	if name := reference.Info().Name; !strings.HasPrefix(name, "cpu") {
		return fmt.Errorf("the reference is %s", name)
	}
	return p.verdict
}

func (p *pretendGPU) Close() error {
	p.closed = true
	return nil
}

func TestChoice(t *testing.T) {
	missing, wrong := fmt.Errorf("cuda: %w", gpu.ErrNoDriver), errors.New("value 3 is wrong")
	for _, c := range []struct {
		name             string
		opening, verdict error
		// want begins the device's name or the error.
		want, wantLog string
	}{
		{name: "auto", want: "cuda"},
		{name: "", want: "cuda"},
		{name: "cuda", want: "cuda"},
		{name: "cpu", want: "cpu"},
		{name: "auto", opening: missing, want: "cpu", wantLog: `INFO msg="using the CPU" reason="cuda: no driver`},
		{name: "auto", opening: wrong, want: "cpu", wantLog: "WARN"},
		{name: "auto", verdict: wrong, want: "cpu", wantLog: "failed its self-test: value 3 is wrong"},
		{name: "cuda", opening: missing, want: "error: cuda: no driver"},
		{name: "cuda", verdict: wrong, want: "error: cuda (pretend) failed its self-test"},
		{name: "metal", want: "error: this build has no metal"},
		{name: "vulkan", want: `error: unknown back end "vulkan"`},
	} {
		var log strings.Builder
		pretend := &pretendGPU{verdict: c.verdict}
		built := gpuBackend{"cuda", func(Options) (compute.Device, error) { return pretend, c.opening }}
		device, err := open(c.name, Options{Threads: 1, Logger: slog.New(slog.NewTextHandler(&log, nil))}, built)
		if pretend.closed != (c.verdict != nil) {
			t.Errorf("%+v: the GPU is closed: %t", c, pretend.closed)
		}
		got := fmt.Sprint("error: ", err)
		if err == nil {
			got = device.Info().Name
			device.Close()
		}
		if !strings.HasPrefix(got, c.want) || !strings.Contains(log.String(), c.wantLog) || (c.wantLog == "") != (log.Len() == 0) {
			t.Errorf("%+v gives %q and logs %q", c, got, log.String())
		}
	}
}

func TestABuildWithoutAGPUOpensTheCPU(t *testing.T) {
	device, err := open("auto", Options{Threads: 1}, gpuBackend{})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	if name := device.Info().Name; !strings.HasPrefix(name, "cpu") {
		t.Errorf("the device is %s", name)
	}
}
