package jobs

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nightmail/engine"
	"nightmail/internal/llm"
	"nightmail/internal/toy"
)

// watchedEngine is the real engine on the toy model, with a record of what it computed.
type watchedEngine struct {
	*engine.Engine
	dir string
	// beforeStep, if set, is told how many tokens have been made.
	beforeStep func(tokens int)

	mu        sync.Mutex
	prefilled int
	// logits holds those behind each step's last token.
	logits [][]float32
}

func openToy(t *testing.T) *watchedEngine {
	w := &watchedEngine{dir: t.TempDir()}
	must(t, toy.Extract(w.dir))
	var err error
	w.Engine, err = engine.Open(engine.Options{Dirs: []string{w.dir}, Sequences: 1, ContextTokens: 4096})
	must(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

func (w *watchedEngine) Step(ctx context.Context, sequences []llm.Sequence) ([]llm.Progress, error) {
	if w.beforeStep != nil {
		w.beforeStep(sequences[0].Output().Tokens)
	}
	progress, err := w.Engine.Step(ctx, sequences)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range progress {
		if w.prefilled += p.Prefilled; len(p.Tokens) > 0 {
			w.logits = append(w.logits, slices.Clone(sequences[0].(*engine.Sequence).Logits()))
		}
	}
	return progress, err
}

// take gives the record since it was last taken.
func (w *watchedEngine) take() (prefilled int, logits [][]float32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	prefilled, logits, w.prefilled, w.logits = w.prefilled, w.logits, 0, nil
	return prefilled, logits
}

// realOffice runs on the real clock, and samples hot enough that a wrong state would change the words.
func realOffice(t *testing.T, dir string) *office {
	o := newOffice(t, dir)
	o.settle, o.maxTokens, o.temperature = func() {}, 200, 2
	return o
}

func (o *office) serveToy(model llm.Model) (stop func()) {
	_, stop = o.serve(WorkerOptions{Local: model, SnapshotBudget: 1 << 30})
	return stop
}

func TestFollowUpOnALongThreadPrefillsOnlyItsNewTokensWithTheSameBits(t *testing.T) {
	t.Parallel()
	model, warm := openToy(t), realOffice(t, t.TempDir())
	stop := warm.serveToy(model)
	first := warm.await(warm.ask(Spec{}, filler(2200)+"\nWhat is the capital of France?"))
	stop()
	followUp := warm.ask(Spec{Thread: 1}, "And Italy?")
	cold := realOffice(t, warm.wreck("copy").dir)
	must(t, os.RemoveAll(filepath.Join(cold.dir, snapshotFolder)))

	model.take()
	run := func(o *office) (Job, int, [][]float32) {
		stop := o.serveToy(model)
		job := o.await(followUp)
		stop()
		prefilled, logits := model.take()
		return job, prefilled, logits
	}
	job, warmPrefill, warmLogits := run(warm)
	_, coldPrefill, coldLogits := run(cold)
	// The last token of an answer is first fed to the model with the follow-up.
	thread := first.PromptTokens + first.Tokens - 1
	t.Logf("thread of %d tokens: prefilled %d, against %d cold", thread, warmPrefill, coldPrefill)
	if thread < 2000 || warmPrefill != job.PromptTokens-thread || coldPrefill != job.PromptTokens {
		t.Errorf("the follow-up's prompt has %d", job.PromptTokens)
	}
	// Speculation may group the tokens differently, so the steps in between need not line up.
	if !slices.Equal(warmLogits[0], coldLogits[0]) || !slices.Equal(warmLogits[len(warmLogits)-1], coldLogits[len(coldLogits)-1]) ||
		!slices.Equal(warm.answer(followUp).Generated.IDs, cold.answer(followUp).Generated.IDs) {
		t.Error("the saved state gave other logits or tokens than a cold run")
	}
}

const toyQuestion = "Why is the sky blue?"

func unbrokenAnswer(t *testing.T, model llm.Model, maxTokens int) []int32 {
	o := realOffice(t, t.TempDir())
	o.maxTokens = maxTokens
	defer o.serveToy(model)()
	return o.answer(o.await(o.ask(Spec{}, toyQuestion)).ID).Generated.IDs
}

func TestEngineResumesFromEveryTokenAndFromADamagedSnapshot(t *testing.T) {
	t.Parallel()
	const maxTokens = 24 // The thought is cut, too.
	model, o := openToy(t), realOffice(t, t.TempDir())
	want := unbrokenAnswer(t, model, maxTokens)
	var wrecks []wreck
	model.beforeStep = func(int) { wrecks = append(wrecks, o.wreck("pass")) }
	o.maxTokens = maxTokens
	stop := o.serveToy(model)
	if job := o.await(o.ask(Spec{}, toyQuestion)); job.Cut != CutByLength || o.answer(1).Content == "" {
		t.Errorf("%+v", job)
	}
	stop()
	model.beforeStep = nil
	for i, w := range wrecks[1:] {
		after := realOffice(t, w.dir)
		var complaints []string
		if i%2 == 0 {
			file := after.snapshotFiles()[0]
			saved, err := os.ReadFile(file)
			must(t, err)
			saved[len(saved)*i/len(wrecks)] ^= 1
			must(t, os.WriteFile(file, saved, 0o600))
			complaints = []string{"snapshot is damaged"}
		}
		stop := after.serveToy(model)
		after.await(1)
		stop()
		after.wantComplaints(complaints...)
		if got := after.answer(1).Generated.IDs; !slices.Equal(got, want) {
			t.Errorf("resumed at pass %d: %v, want %v", i+1, got, want)
		}
	}
}

func TestEngineOutlastsADriveThatFailsInMidJob(t *testing.T) {
	t.Parallel()
	want := unbrokenAnswer(t, openToy(t), 200)
	model, o := openToy(t), realOffice(t, t.TempDir())
	// The drive fails before any expert of the question is cached, and comes back with other files.
	steps := 0
	model.beforeStep = func(int) {
		if steps++; steps == 1 {
			shards, _ := filepath.Glob(filepath.Join(model.dir, "*.safetensors"))
			for _, shard := range shards {
				must(t, os.Truncate(shard, 0))
			}
			must(t, os.RemoveAll(model.dir))
		}
	}
	o.serveToy(model)
	id := o.ask(Spec{}, toyQuestion)
	for limit := time.Now().Add(time.Minute); !strings.Contains(o.job(id).Note, model.dir); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) || o.job(id).ended() {
			t.Fatalf("the drive is not named: %+v", o.job(id))
		}
	}
	must(t, toy.Extract(model.dir))
	if got := o.answer(o.await(id).ID).Generated.IDs; !slices.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
	o.wantComplaints(model.dir)
}
