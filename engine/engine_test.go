package engine

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/cpu"
	"nightmail/internal/llm"
	"nightmail/internal/testenv"
	"nightmail/internal/toy"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openToy(t *testing.T, opts Options) *Engine {
	t.Helper()
	opts.Dirs, opts.Memory = []string{t.TempDir()}, 1<<30
	check(t, toy.Extract(opts.Dirs[0]))
	e, err := Open(opts)
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

func question(turns ...llm.Message) llm.Request {
	first := []llm.Message{llm.TextMessage(llm.System, "Answer briefly."), llm.TextMessage(llm.User, "What is the capital of France?")}
	return llm.Request{Messages: append(first, turns...), SharedMessages: 1, MaxTokens: 200, Temperature: 1, Seed: 3}
}

// turn is a sequence run to its end.
type turn struct {
	llm.Output
	ids       []int32
	logits    []float32
	prefilled int
	// shared and last are snapshots after the shared messages and at the end.
	shared, last llm.Snapshot
}

func answer(t *testing.T, e *Engine, req llm.Request, resume llm.Resume) (out turn) {
	t.Helper()
	s, err := e.Start(t.Context(), req, resume)
	check(t, err)
	defer s.Close()
	out.ids = slices.Clone(resume.Tokens)
	for finished := false; !finished; {
		steps, err := e.Step(t.Context(), []llm.Sequence{s})
		check(t, err)
		check(t, steps[0].Err)
		for _, token := range steps[0].Tokens {
			out.ids = append(out.ids, token.ID)
		}
		if steps[0].AtSharedPrefix {
			out.shared = save(t, s)
		}
		out.prefilled += steps[0].Prefilled
		finished = steps[0].Finish != ""
	}
	out.Output, out.last, out.logits = s.Output(), save(t, s), slices.Clone(s.(*Sequence).Logits())
	return out
}

func save(t *testing.T, s llm.Sequence) llm.Snapshot {
	var saved bytes.Buffer
	check(t, s.Save(&saved))
	return llm.Snapshot{StateID: s.State(), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(saved.Bytes())), nil }}
}

func TestAnAnswerThinksRespondsAndStops(t *testing.T) {
	e := openToy(t, Options{})
	got := answer(t, e, question(), llm.Resume{})
	count, err := e.CountTokens(question())
	check(t, err)
	if !strings.Contains(got.Content, "Paris") || got.Reasoning == "" || got.Finish != llm.FinishStop || !strings.Contains(got.Model, "toy") {
		t.Errorf("got %+v", got.Output)
	}
	if got.PromptTokens != count || got.prefilled != count || got.Tokens != len(got.ids) {
		t.Errorf("%+v after %d prefilled and %d reported tokens; the prompt has %d", got.Output, got.prefilled, len(got.ids), count)
	}
}

func TestACutThoughtResumesFromAnyToken(t *testing.T) {
	e, req := openToy(t, Options{}), question()
	whole := answer(t, e, req, llm.Resume{})
	req.ThinkingTokens = 3
	want := answer(t, e, req, llm.Resume{})
	if len(want.Reasoning) >= len(whole.Reasoning) || want.Content == "" {
		t.Fatalf("cut short: %+v; whole: %+v", want.Output, whole.Output)
	}
	for n := range len(want.ids) + 1 {
		got := answer(t, e, req, llm.Resume{Tokens: want.ids[:n], Snapshots: []llm.Snapshot{want.shared}})
		if !slices.Equal(got.ids, want.ids) || got.Content != want.Content || got.Finish != want.Finish {
			t.Fatalf("resumed after %d tokens: %+v; want %+v", n, got.Output, want.Output)
		}
	}
}

func TestAFollowUpComputesOnlyWhatIsNew(t *testing.T) {
	e := openToy(t, Options{})
	first := answer(t, e, question(), llm.Resume{})
	own := llm.TextMessage(llm.Assistant, first.Content)
	own.Reasoning, own.Generated = first.Reasoning, &llm.Generated{Fingerprint: e.Info().Fingerprint, IDs: first.ids}
	followUp := question(own, llm.TextMessage(llm.User, "And Italy?"))

	e.Rest()
	cold := answer(t, e, followUp, llm.Resume{})
	for _, offers := range [][]llm.Snapshot{{first.shared}, {first.shared, first.last}} {
		warm := answer(t, e, followUp, llm.Resume{Snapshots: offers})
		if want := cold.prefilled - offers[len(offers)-1].Positions; warm.prefilled != want || want == cold.prefilled {
			t.Errorf("prefilled %d of %d tokens; want %d", warm.prefilled, cold.prefilled, want)
		}
		if !slices.Equal(warm.ids, cold.ids) || !slices.Equal(warm.logits, cold.logits) {
			t.Errorf("got %q, or other logits; a cold run gives %q", warm.Content, cold.Content)
		}
	}

	followUp.Messages[1] = llm.TextMessage(llm.User, "What is the capital of Spain?")
	if other := answer(t, e, followUp, llm.Resume{Snapshots: []llm.Snapshot{first.last}}); other.prefilled != other.PromptTokens {
		t.Error("another thread's state was used")
	}
}

// failingDevice breaks after a number of reads, as a GPU may.
type failingDevice struct {
	compute.Device
	reads int
}

var errDevice = errors.New("the device fell off the bus")

func (d *failingDevice) Read(dst []float32, src compute.Matrix) error {
	d.reads--
	return errors.Join(d.Device.Read(dst, src), d.Wait())
}

func (d *failingDevice) Wait() error {
	if d.reads < 0 {
		return errDevice
	}
	return d.Device.Wait()
}

func TestADeviceErrorLosesNoToken(t *testing.T) {
	want, opened := answer(t, openToy(t, Options{}), question(), llm.Resume{}), 0
	e := openToy(t, Options{OpenDevice: func() (compute.Device, error) {
		device, err := cpu.New(cpu.Options{})
		if opened++; opened == 1 {
			return &failingDevice{device, 30}, err
		}
		return device, err
	}})
	s, err := e.Start(t.Context(), question(), llm.Resume{})
	var journal []int32
	for err == nil && s.Output().Finish == "" {
		var steps []llm.Progress
		steps, err = e.Step(t.Context(), []llm.Sequence{s})
		for i := 0; err == nil && i < len(steps[0].Tokens); i++ {
			journal = append(journal, steps[0].Tokens[i].ID)
		}
	}
	if !errors.Is(err, errDevice) || len(journal) == 0 {
		t.Fatalf("after %d tokens: %v", len(journal), err)
	}
	s.Close()
	if got := answer(t, e, question(), llm.Resume{Tokens: journal}); !slices.Equal(got.ids, want.ids) || opened != 2 {
		t.Errorf("on device %d: %q; want %q", opened, got.Content, want.Content)
	}
}

func TestBadRequestsAreTold(t *testing.T) {
	e := openToy(t, Options{ContextTokens: 200})
	withImage := llm.Message{Role: llm.User, Parts: []llm.Part{{Image: []byte("GIF89a")}}}
	negative := question()
	negative.Temperature = -1
	for name, c := range map[string]struct {
		req  llm.Request
		want error
	}{
		"too long":    {question(llm.TextMessage(llm.User, strings.Repeat("and so on ", 200))), llm.ErrContextOverflow},
		"an image":    {question(withImage), llm.ErrInvalidRequest},
		"temperature": {negative, llm.ErrInvalidRequest},
	} {
		if _, err := e.Start(t.Context(), c.req, llm.Resume{}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v; want %v", name, err, c.want)
		}
	}
}

func TestOpenNamesTheBadShard(t *testing.T) {
	const shard = "model-00004-of-000012.safetensors"
	for name, damage := range map[string]func(dir string) error{
		"missing": func(dir string) error { return os.Remove(filepath.Join(dir, shard)) },
		"short":   func(dir string) error { return os.Truncate(filepath.Join(dir, shard), 1_000_000) },
		"another layer's": func(dir string) error {
			return os.Rename(filepath.Join(dir, "model-00008-of-000012.safetensors"), filepath.Join(dir, shard))
		},
		"another size": func(dir string) error {
			path := filepath.Join(dir, "config.json")
			data, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path, bytes.Replace(data, []byte(`"q_lora_rank": 128`), []byte(`"q_lora_rank": 96`), 1), 0o600))
		},
	} {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(testenv.Repo(t, "testdata/tiny"))))
		check(t, damage(dir))
		if _, err := Open(Options{Dirs: []string{dir}}); err == nil || !strings.Contains(err.Error(), shard) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

type smallCard struct{ compute.Device }

func (smallCard) Info() compute.Info { return compute.Info{Name: "card", OwnBytes: 1} }

func TestASpareDeviceStandsInForACardThatIsTooSmall(t *testing.T) {
	openCPU := func() (compute.Device, error) { return cpu.New(cpu.Options{}) }
	e := openToy(t, Options{OpenSpareDevice: openCPU, OpenDevice: func() (compute.Device, error) {
		device, err := openCPU()
		return smallCard{device}, err
	}})
	if !strings.HasPrefix(e.Plan(), "cpu") {
		t.Errorf("the plan is %s", e.Plan())
	}
}
