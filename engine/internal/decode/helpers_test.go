package decode

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/sample"
	"nightmail/expertstore"
	"nightmail/internal/compute"
	"nightmail/internal/cpu"
)

const tinyDir = "../../../testdata/tiny"

// fataler is what testing.T and rapid.T have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func openCheckpoint(t *testing.T, dir string) *Checkpoint {
	t.Helper()
	c, err := OpenCheckpoint([]string{dir}, expertstore.Options{}, 64)
	check(t, err)
	t.Cleanup(func() { check(t, c.Store.Close()) })
	return c
}

// roomyPlan keeps everything in memory.
func roomyPlan(t fataler, c *Checkpoint) plan.Plan {
	return planFor(t, c, plan.Limits{Host: 4 << 30})
}

func planFor(t fataler, c *Checkpoint, limits plan.Limits) plan.Plan {
	t.Helper()
	limits.Sequences, limits.Context = 4, 256
	p, err := plan.Divide(c.Needs(0), limits)
	check(t, err)
	return p
}

func openCPU(t fataler, threads int) compute.Device {
	t.Helper()
	device, err := cpu.New(cpu.Options{Threads: threads})
	check(t, err)
	return device
}

// load returns a runner and a function that closes it and its device.
func load(t *testing.T, c *Checkpoint, p plan.Plan, device compute.Device) (*Runner, func()) {
	t.Helper()
	r, err := Load(t.Context(), c, p, device, func(_, _ int64) {})
	check(t, err)
	return r, func() {
		r.Close()
		check(t, device.Close())
	}
}

// recording is a sequence with the logits behind each of its tokens.
type recording struct {
	*Sequence
	logits [][]float32
}

func record(t fataler, r *Runner, prompt *Prompt, resumed []int32, tokens int, sampling sample.Settings) *recording {
	t.Helper()
	rec := &recording{}
	var err error
	rec.Sequence, err = r.Start(Request{
		Prompt: prompt, Resumed: resumed, MaxTokens: tokens, Sampling: sampling,
		Sink: func(int32) bool {
			rec.logits = append(rec.logits, slices.Clone(rec.Logits))
			return true
		},
	})
	check(t, err)
	return rec
}

func (rec *recording) finish(t *testing.T) *recording {
	t.Helper()
	defer rec.Close()
	for !rec.Full() {
		check(t, rec.runner.Step(t.Context(), []*Sequence{rec.Sequence}))
		check(t, rec.Err)
	}
	return rec
}

func newPrompt(t fataler, c *Checkpoint, ids []int32, imageFiles ...string) *Prompt {
	t.Helper()
	var images [][]byte
	for _, name := range imageFiles {
		file, err := os.ReadFile(filepath.Join(tinyDir, name))
		check(t, err)
		images = append(images, file)
	}
	prompt, err := c.NewPrompt(ids, images)
	check(t, err)
	return prompt
}

func sameBits(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

func assertClose(t *testing.T, name string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s has %d values; want %d", name, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			t.Fatalf("%s[%d] is %v; want %v within %g", name, i, got[i], want[i], tolerance)
		}
	}
}

// readTensors reads a safetensors file of F32 and U8 tensors.
func readTensors(t *testing.T, path string) map[string][]float32 {
	t.Helper()
	file, err := os.ReadFile(path)
	check(t, err)
	end := 8 + binary.LittleEndian.Uint64(file)
	var header map[string]struct {
		DType   string
		Offsets [2]int `json:"data_offsets"`
	}
	check(t, json.Unmarshal(file[8:end], &header))
	tensors := map[string][]float32{}
	for name, entry := range header {
		data := file[end:][entry.Offsets[0]:entry.Offsets[1]]
		for i := range data {
			if entry.DType == "U8" {
				tensors[name] = append(tensors[name], float32(data[i]))
			} else if i%4 == 0 {
				tensors[name] = append(tensors[name], math.Float32frombits(binary.LittleEndian.Uint32(data[i:])))
			}
		}
	}
	return tensors
}
