package gputest

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"nightmail/engine"
	"nightmail/internal/compute"
	"nightmail/internal/gpu"
	"nightmail/internal/llm"
	"nightmail/internal/testenv"
)

// logitTolerance is that of the goldens.
const logitTolerance = 5e-4

// answer is a sequence's tokens, and the logits behind the last of them.
type answer struct {
	tokens []int32
	logits []float32
}

type prompt struct {
	Name        string
	IDs, Greedy []int32
	Images      []string
}

func tinyDir(t testing.TB) string { return testenv.Repo(t, "testdata/tiny") }

func (open Opener) device() (compute.Device, error) { return open(gpu.Sizes{}) }

// openModel opens a model until the test ends, on the CPU if openDevice is nil.
func openModel(t *testing.T, dir string, openDevice func() (compute.Device, error)) *engine.Engine {
	t.Helper()
	model, err := engine.Open(engine.Options{Dirs: []string{dir}, OpenDevice: openDevice, Sequences: 3, ContextTokens: 512, ImageTokens: 64})
	check(t, err)
	t.Cleanup(func() { check(t, model.Close()) })
	return model
}

// generate continues prompts as one batch. After a failure it returns the tokens so far.
func generate(t *testing.T, model *engine.Engine, tokens int, prompts ...prompt) ([]answer, error) {
	t.Helper()
	answers := make([]answer, len(prompts))
	var sequences []llm.Sequence
	for _, p := range prompts {
		var images [][]byte
		for _, name := range p.Images {
			image, err := os.ReadFile(filepath.Join(tinyDir(t), name))
			check(t, err)
			images = append(images, image)
		}
		s, err := model.StartIDs(t.Context(), p.IDs, images, llm.Request{MaxTokens: tokens})
		if err != nil {
			return answers, err
		}
		defer s.Close()
		sequences = append(sequences, s)
	}
	for running := slices.Clone(sequences); len(running) > 0; {
		steps, err := model.Step(t.Context(), running)
		if err != nil {
			return answers, err
		}
		var unfinished []llm.Sequence
		for i, step := range steps {
			check(t, step.Err)
			a := &answers[slices.Index(sequences, running[i])]
			for _, token := range step.Tokens {
				a.tokens, a.logits = append(a.tokens, token.ID), slices.Clone(running[i].(*engine.Sequence).Logits())
			}
			if step.Finish == "" {
				unfinished = append(unfinished, running[i])
			}
		}
		running = unfinished
	}
	return answers, nil
}

func mustGenerate(t *testing.T, model *engine.Engine, tokens int, prompts ...prompt) []answer {
	t.Helper()
	answers, err := generate(t, model, tokens, prompts...)
	check(t, err)
	return answers
}

func goldenPrompts(t *testing.T) []prompt {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(tinyDir(t), "golden.json"))
	check(t, err)
	var goldens struct{ Prompts []prompt }
	check(t, json.Unmarshal(data, &goldens))
	return goldens.Prompts
}

// Goldens checks up to the given number of tokens for the named prompts of the tiny checkpoint, or for all of
// them, and compares the last logits with the CPU's.
func Goldens(t *testing.T, open Opener, tokens int, names ...string) {
	model, reference := openModel(t, tinyDir(t), open.device), openModel(t, tinyDir(t), nil)
	prompts := slices.DeleteFunc(goldenPrompts(t), func(p prompt) bool { return len(names) > 0 && !slices.Contains(names, p.Name) })
	if len(prompts) < max(len(names), 1) {
		t.Fatalf("the goldens lack some of %v", names)
	}
	for _, p := range prompts {
		want := p.Greedy[:min(tokens, len(p.Greedy))]
		got := mustGenerate(t, model, len(want), p)[0]
		if !slices.Equal(got.tokens, want) {
			t.Errorf("%s gives %v; want %v", p.Name, got.tokens, want)
		}
		near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= logitTolerance }
		if len(got.logits) == 0 || !slices.EqualFunc(got.logits, mustGenerate(t, reference, len(want), p)[0].logits, near) {
			t.Errorf("the logits of %s are not within %g of the CPU's", p.Name, logitTolerance)
		}
	}
}

// Invariant checks on the tiny checkpoint that decode, prefill and a batch give the same bits.
func Invariant(t *testing.T, open Opener, promptTokens int) {
	invariant(t, openModel(t, tinyDir(t), open.device), promptTokens)
}

func invariant(t *testing.T, model *engine.Engine, promptTokens int) answer {
	const tokens = 3
	var first, other prompt
	for i := range int32(promptTokens) {
		first.IDs, other.IDs = append(first.IDs, i*i%499+1), append(other.IDs, 500-i*7%499)
	}
	other.IDs = other.IDs[promptTokens/2:]
	decoded := mustGenerate(t, model, tokens, first)[0]
	prefilled := mustGenerate(t, model, 1, prompt{IDs: slices.Concat(first.IDs, decoded.tokens[:tokens-1])})[0]
	batched := mustGenerate(t, model, tokens, other, first)[1]
	if !sameBits(decoded.logits, prefilled.logits) || !sameBits(decoded.logits, batched.logits) {
		t.Errorf("decode has the bits of prefill: %t; of a batch: %t", sameBits(decoded.logits, prefilled.logits), sameBits(decoded.logits, batched.logits))
	}
	return decoded
}

func sameBits(a, b []float32) bool {
	return len(a) > 0 && slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// Slice checks the standard slice in the folder that NIGHTMAIL_SLICE names, with each of several ways to open
// the device: its known tokens, the invariant, and that all the ways give the same bits.
func Slice(t *testing.T, openers map[string]Opener) {
	dir := os.Getenv("NIGHTMAIL_SLICE")
	if dir == "" {
		t.Skip("NIGHTMAIL_SLICE does not name the standard slice")
	}
	var logits []float32
	for name, open := range openers {
		t.Run(name, func(t *testing.T) {
			model := openModel(t, dir, open.device)
			t.Log(model.Plan())
			want := []int32{98011, 53536, 121484, 50287}
			if got := mustGenerate(t, model, len(want), prompt{IDs: []int32{1008, 10484, 318, 15383, 387}})[0].tokens; !slices.Equal(got, want) {
				t.Errorf("the tokens are %v; want %v", got, want)
			}
			got := invariant(t, model, 215).logits
			if logits != nil && !sameBits(got, logits) {
				t.Error("the logits change with where the weights are")
			}
			logits = got
		})
	}
}
