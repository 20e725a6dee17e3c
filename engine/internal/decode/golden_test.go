package decode

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"nightmail/engine/internal/forward"
	"nightmail/engine/internal/sample"
	"nightmail/internal/compute"
)

// The tolerances of the reference data: absolute for logits and pixels, and a share of the largest magnitude
// for intermediate results.
const (
	logitTolerance        = 5e-4
	intermediateTolerance = 5e-5
	pixelTolerance        = 1e-6
)

type goldenPrompt struct {
	Name       string
	IDs        []int32
	Greedy     []int32
	Positions  int
	LogitsFrom int `json:"logits_from"`
	Images     []string
}

type goldens struct {
	Prompts []goldenPrompt
	Images  []struct {
		Name, File            string
		Width, Height, Tokens int
	}
	tensors map[string][]float32
}

func readGoldens(t *testing.T) goldens {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(tinyDir, "golden.json"))
	check(t, err)
	g := goldens{tensors: readTensors(t, filepath.Join(tinyDir, "golden.safetensors"))}
	check(t, json.Unmarshal(data, &g))
	if len(g.Prompts) != 7 || len(g.Images) != 3 {
		t.Fatalf("the goldens have %d prompts and %d images", len(g.Prompts), len(g.Images))
	}
	return g
}

func TestGoldens(t *testing.T) { testGoldens(t, openCPU(t, 0)) }

func testGoldens(t *testing.T, device compute.Device) {
	g, c := readGoldens(t), openCheckpoint(t, tinyDir)
	limits, err := Limits(device, 4<<30)
	check(t, err)
	r, done := load(t, c, planFor(t, c, limits), device)
	defer done()
	for _, p := range g.Prompts {
		t.Run(p.Name, func(t *testing.T) { g.testPrompt(t, r, p) })
	}
	t.Run("layers", func(t *testing.T) { g.testLayers(t, r) })
	t.Run("tower", func(t *testing.T) { g.testTower(t, r) })
}

func (g goldens) testPrompt(t *testing.T, r *Runner, p goldenPrompt) {
	prompt := newPrompt(t, r.checkpoint, p.IDs, p.Images...)
	if prompt.Len() != p.Positions {
		t.Fatalf("the prompt has %d positions; want %d", prompt.Len(), p.Positions)
	}
	rec := record(t, r, prompt, nil, len(p.Greedy), sample.Settings{}).finish(t)
	if !slices.Equal(rec.Output(), p.Greedy) {
		t.Errorf("the tokens are %v; want %v", rec.Output(), p.Greedy)
	}
	assertClose(t, "the last step's logits", rec.logits[len(p.Greedy)-1], g.tensors[p.Name+".last_step_logits"], logitTolerance)

	s := record(t, r, prompt, nil, 1, sample.Settings{})
	defer s.Close()
	var logits []float32
	for end := p.LogitsFrom + 1; end <= p.Positions; end++ {
		features, err := s.features(t.Context(), s.Positions(), end)
		check(t, err)
		span := forward.Span{State: s.state, Inputs: s.inputs[s.Positions():end], Features: features, Logits: 1}
		row, err := r.Model.Pass(t.Context(), []forward.Span{span}, forward.Hints{})
		check(t, err)
		logits = append(logits, row...)
	}
	assertClose(t, "the prompt's logits", logits, g.tensors[p.Name+".logits"], logitTolerance)
}

func (g goldens) testLayers(t *testing.T, r *Runner) {
	seen, layers := 0, r.checkpoint.Language.Layers
	r.Model.Observe = func(layer int, name string, value compute.Matrix) {
		if seen++; layer < layers {
			name = fmt.Sprintf("layers.%d.%s", layer, name)
		}
		g.assertIntermediate(t, "p5."+name, readMatrix(t, r, value))
	}
	r.Model.Routed = func(layer int, experts []int32, weights []float32) {
		seen++
		want := g.tensors[fmt.Sprintf("p5.layers.%d.experts", layer)]
		if !slices.EqualFunc(experts, want, func(id int32, want float32) bool { return float32(id) == want }) {
			t.Errorf("layer %d chose %v; want %v", layer, experts, want)
		}
		g.assertIntermediate(t, fmt.Sprintf("p5.layers.%d.expert_weights", layer), weights)
	}
	defer func() { r.Model.Observe, r.Model.Routed = nil, nil }()

	ids := g.Prompts[1].IDs
	state, err := r.Model.NewState(len(ids))
	check(t, err)
	defer state.Free()
	_, err = r.Model.Pass(t.Context(), []forward.Span{{State: state, Inputs: ids, Logits: len(ids)}}, forward.Hints{})
	check(t, err)
	if want := 4*layers + r.checkpoint.Language.ExpertLayers() + 1; seen != want {
		t.Errorf("compared %d results; want %d", seen, want)
	}
}

func (g goldens) testTower(t *testing.T, r *Runner) {
	defer func() { r.Tower.Observe = nil }()
	for _, image := range g.Images {
		picture := newPrompt(t, r.checkpoint, []int32{r.checkpoint.Config.ImageToken}, image.File).images[0]
		if picture.Width != image.Width || picture.Height != image.Height || picture.Tokens != image.Tokens {
			t.Fatalf("%s is %d x %d in %d tokens; want %+v", image.Name, picture.Width, picture.Height, picture.Tokens, image)
		}
		seen := 0
		r.Tower.Observe = func(name string, value compute.Matrix) {
			seen++
			got := readMatrix(t, r, value)
			if name == "pixels" {
				assertClose(t, image.Name+".pixels", got, g.tensors[image.Name+".pixels"], pixelTolerance)
			}
			g.assertIntermediate(t, image.Name+"."+name, got)
		}
		pixels, err := picture.Decode()
		check(t, err)
		_, err = r.Tower.Encode(t.Context(), pixels)
		check(t, err)
		if seen != 4 {
			t.Errorf("compared %d results; want 4", seen)
		}
	}
}

func (g goldens) assertIntermediate(t *testing.T, name string, got []float32) {
	t.Helper()
	largest := 0.0
	for _, v := range g.tensors[name] {
		largest = max(largest, math.Abs(float64(v)))
	}
	assertClose(t, name, got, g.tensors[name], intermediateTolerance*largest)
}

func readMatrix(t *testing.T, r *Runner, m compute.Matrix) []float32 {
	t.Helper()
	values := make([]float32, m.Rows*m.Cols)
	check(t, r.device.Read(values, m))
	return values
}
