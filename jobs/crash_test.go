package jobs

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
)

// wreck is what a process would leave if it were killed at some step.
type wreck struct {
	step, dir string
	sent      []Outgoing
}

// wreck copies the data folder as it is, with no transaction in progress.
func (o *office) wreck(step string, alsoSent ...Outgoing) wreck {
	w := wreck{step: step, dir: filepath.Join(o.t.TempDir(), "data")}
	o.update(func(*Tx) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		w.sent = slices.Concat(o.sent, alsoSent)
		return os.CopyFS(w.dir, os.DirFS(o.dir))
	})
	return w
}

func TestCrashAtEachStepChangesNoAnswer(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		const question, maxTokens = "20 3", 12 // The thought is cut, too.
		var wrecks []wreck
		crash := func(step string, alsoSent ...Outgoing) {
			synctest.Wait()
			wrecks = append(wrecks, o.wreck(step, alsoSent...))
		}
		o.maxTokens = maxTokens
		o.ask(Spec{}, question)
		wrecks = append(wrecks, o.wreck("intake"))
		model := slowModel()
		model.PrefillChunk = 16
		o.onPrompt = func(Job, int) error { crash("prompt"); return nil }
		model.BeforeStart = func(context.Context, llm.Request) error { crash("start"); return nil }
		model.BeforeStep = func(context.Context) error { crash("pass"); return nil }
		o.onReply = func(Job) error { crash("reply"); return nil }
		delivered := make(chan struct{})
		o.onSend = func(mail Outgoing, beforeDot func() error) (Delivery, error) {
			defer close(delivered)
			crash("dial")
			err := beforeDot()
			crash("before the dot")
			crash("after the dot", mail)
			return Delivery{}, err
		}
		stop := o.serveLocal(model)
		<-delivered
		crash("done")
		stop()
		want, mail := o.answer(1), o.sent[0]

		for i, w := range wrecks {
			after := newOffice(t, w.dir)
			after.maxTokens, after.sent = maxTokens, w.sent
			journaled, model := after.job(1).Tokens, slowModel()
			stop := after.serveLocal(model)
			after.await(1)
			time.Sleep(time.Minute)
			stop()
			copies := 1
			if w.step == "after the dot" {
				copies = 2
			}
			after.wantMail(slices.Repeat([]string{string(mail.Raw)}, copies)...)
			last, got := after.sent[len(after.sent)-1], after.answer(1)
			if !slices.Equal(got.Generated.IDs, want.Generated.IDs) || model.Stats().Generated != want.Tokens-journaled ||
				last.MessageID != mail.MessageID || last.Uncertain != strings.HasSuffix(w.step, "the dot") {
				t.Errorf("crash %d, at %s: %+v, sent %+v", i, w.step, got, last)
			}
		}
		if len(wrecks) < want.Tokens+8 {
			t.Errorf("only %d crashes were tried", len(wrecks))
		}
	})
}

func TestJobThatKeepsCrashingIsSetAsideAndItsBatchIsNot(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.ask(Spec{}, "30 5")
		deadly := o.ask(Spec{From: "bob"}, "30 6")
		for crashes := 0; ; crashes++ {
			var died *wreck
			model := slowModel()
			model.MaxSequences = 2
			model.SequenceErr = func(req llm.Request, tokens int) error {
				if tokens == 7 && llmtest.Text(req.Messages[1]) == "30 6" && died == nil {
					died = new(o.wreck("poison"))
				}
				return nil
			}
			stop := o.serveLocal(model)
			time.Sleep(5 * time.Minute)
			stop()
			if died == nil {
				if crashes != setAsideAfter {
					t.Errorf("set aside after %d crashes", crashes)
				}
				break
			}
			o = newOffice(t, died.dir)
			o.sent = died.sent
		}
		if job := o.job(deadly); job.State != Failed || job.Delivery != "sent" || o.answer(1).Content != filler(5) {
			t.Errorf("%+v", job)
		}
	})
}

func TestKillsFromOutsideAreNotHeldAgainstAJob(t *testing.T) {
	simulate(t, func(_ *testing.T, o *office) {
		o.ask(Spec{}, "200 5")
		// Some lives are long enough for a token, and then comes a long run of those that are not.
		for kill := range 3 + 2*setAsideAfter {
			stop := o.serveLocal(slowModel())
			if time.Sleep(time.Second / 4); kill < 3 {
				time.Sleep(10 * time.Second)
			}
			w := o.wreck("kill")
			stop()
			o = newOffice(o.t, w.dir)
		}
		o.serveLocal(slowModel())
		o.await(1)
		o.wantMail(filler(5) + ".")
	})
}

func TestStreamThatAlwaysCrashesHalfwayIsSetAside(t *testing.T) {
	simulate(t, func(_ *testing.T, o *office) {
		o.ask(Spec{Backend: Remote}, "200 5")
		for range setAsideAfter + 1 {
			_, stop := o.serve(WorkerOptions{Remote: &llmtest.Model{Remote: true, TokenTime: time.Second, Script: script}})
			time.Sleep(10 * time.Second)
			w := o.wreck("halfway")
			stop()
			o = newOffice(o.t, w.dir)
			o.sent = w.sent
		}
		o.wantMail("failed: " + errCrashes.Error())
	})
}

func TestChangedModelRestartsAnAnswerAndChangedSettingsDoNotTouchIt(t *testing.T) {
	simulate(t, func(_ *testing.T, o *office) {
		stop := o.serveLocal(slowModel())
		o.ask(Spec{}, "10 60")
		time.Sleep(40 * time.Second)
		stop()
		o.maxTokens = 40
		stop = o.serveLocal(slowModel())
		o.await(1)

		o.maxTokens = 0
		o.ask(Spec{}, "10 60")
		time.Sleep(40 * time.Second)
		stop()
		o.serveLocal(&llmtest.Model{Fingerprint: "other"})
		o.await(2)
		o.wantMail(filler(60)+".", "You said: 10 60.")
	})
}

// otherSaver is a model that writes its snapshots in another way.
type otherSaver struct {
	*llmtest.Model
	save func(io.Writer) error
}

type otherSequence struct {
	llm.Sequence
	save func(io.Writer) error
}

func (s otherSequence) Save(w io.Writer) error { return s.save(w) }

func (m otherSaver) Start(ctx context.Context, req llm.Request, resume llm.Resume) (llm.Sequence, error) {
	req.SharedMessages = 0
	sequence, err := m.Model.Start(ctx, req, resume)
	return otherSequence{sequence, m.save}, err
}

func (m otherSaver) Step(ctx context.Context, sequences []llm.Sequence) ([]llm.Progress, error) {
	return m.Model.Step(ctx, []llm.Sequence{sequences[0].(otherSequence).Sequence})
}

func saveForMinutes(w io.Writer) (err error) {
	for i := 0; i < 1000 && err == nil; i++ {
		time.Sleep(100 * time.Millisecond)
		_, err = w.Write(make([]byte, 1<<16))
	}
	return err
}

func TestStopIsPromptAndIsNoCrash(t *testing.T) {
	for name, question := range map[string]string{"in a long pass": filler(50000), "with a slow snapshot": "500 5"} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, o *office) {
				stop := o.serveLocal(otherSaver{slowModel(), saveForMinutes})
				id := o.ask(Spec{}, question)
				time.Sleep(time.Minute)
				began := time.Now()
				stop()
				if took, job := time.Since(began), o.job(id); took > 8*time.Second || job.State != Queued || len(o.snapshotFiles()) > 0 {
					t.Errorf("after %v: %+v, %v", took, job, o.snapshotFiles())
				}
				o.wantComplaints()
			})
		})
	}
}

func TestBeingEndedWhileTheModelIgnoresAStopIsNoCrash(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		model.BeforeStep = func(context.Context) error { time.Sleep(time.Hour); return nil }
		stop := o.serveLocal(model)
		id := o.ask(Spec{}, "hello")
		time.Sleep(time.Minute)
		go stop()
		time.Sleep(time.Second)
		if job := o.job(id); job.State != Queued {
			t.Errorf("%+v", job)
		}
	})
}

func TestSavedStateSparesThePrefill(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		model.TokenTime = 10 * time.Second
		o.serveLocal(model)
		first := o.await(o.ask(Spec{}, "750 5 "+filler(2000)))
		if saves := model.Stats().Saves; saves != 4 || len(o.snapshotFiles()) != 2 {
			t.Errorf("%d saves, not the system prompt, two hourly and the end; kept %v", saves, o.snapshotFiles())
		}
		prefilled := func(spec Spec, text string) (Job, int) {
			before := model.Stats().Prefilled
			job := o.await(o.ask(spec, text))
			return job, model.Stats().Prefilled - before
		}
		// The last token of an answer is never fed to the model until the follow-up.
		if job, got := prefilled(Spec{Thread: 1}, "more"); got != job.PromptTokens-(first.PromptTokens+first.Tokens-1) {
			t.Errorf("a follow-up prefilled %d of %d", got, job.PromptTokens)
		}
		if job, got := prefilled(Spec{From: "bob"}, fmt.Sprint("5 5 ", filler(2000))); got != job.PromptTokens-len("_systemYou answer mail._") {
			t.Errorf("a new thread prefilled %d of %d", got, job.PromptTokens)
		}
	})
}
