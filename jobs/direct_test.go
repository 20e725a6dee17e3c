package jobs

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/internal/llm"
)

func request(text string) llm.Request {
	return llm.Request{Messages: []llm.Message{llm.TextMessage(llm.User, text)}}
}

func TestGenerateStreamsEachTokenOnceThoughPreemptedAndSlowToRead(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		worker, _ := o.serve(WorkerOptions{Local: slowModel()})
		go func() {
			time.Sleep(10 * time.Second)
			o.update(func(tx *Tx) error {
				id, err := ask(tx, Spec{}, "urgent")
				return errors.Join(err, tx.RunFirst(id))
			})
		}()
		var streamed strings.Builder
		output, err := worker.Generate(t.Context(), Spec{From: "http"}, request("30 20"), func(tokens []llm.Token) {
			for _, token := range tokens {
				streamed.WriteString(token.Text)
			}
			time.Sleep(time.Hour)
		})
		if err != nil || output.Content != filler(20) || streamed.String() != filler(30)+filler(20) {
			t.Errorf("%v, %+v, streamed %q", err, output, &streamed)
		}
		if job := o.job(1); job.State != Done || job.Finished.Sub(job.Created) > 2*time.Minute {
			t.Errorf("%+v", job)
		}
		o.wantMail("Re urgent.")
	})
}

func TestGenerateEndsWithItsCallerItsJobOrItsWorker(t *testing.T) {
	for ending, want := range map[string]error{"hang-up": context.Canceled, "cancel": ErrCancelled, "stop": ErrCancelled} {
		t.Run(ending, func(t *testing.T) {
			simulate(t, func(t *testing.T, o *office) {
				model := slowModel()
				worker, stop := o.serve(WorkerOptions{Local: model})
				ctx, hangUp := context.WithCancel(t.Context())
				defer hangUp()
				time.AfterFunc(time.Minute, map[string]func(){"hang-up": hangUp, "stop": stop,
					"cancel": func() { o.update(func(tx *Tx) error { return tx.Cancel(1) }) }}[ending])
				_, err := worker.Generate(ctx, Spec{}, request("5000 1"), nil)
				synctest.Wait()
				if !errors.Is(err, want) || o.job(1).State != Cancelled || model.Stats().Open != 0 {
					t.Errorf("%v, %+v", err, o.job(1))
				}
			})
		})
	}
}

func TestGenerateGivesTheModelsError(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		model.ContextTokens = 10
		worker, _ := o.serve(WorkerOptions{Local: model})
		if _, err := worker.Generate(t.Context(), Spec{}, request(filler(20)), nil); !errors.Is(err, llm.ErrContextOverflow) {
			t.Error(err)
		}
		if _, err := worker.Generate(t.Context(), Spec{Backend: Remote}, request("hi"), nil); !errors.Is(err, llm.ErrInvalidRequest) {
			t.Error(err)
		}
		o.wantMail()
	})
}

func TestCallersJobDoesNotOutliveACrash(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.update(func(tx *Tx) error { _, err := tx.addJob(Spec{}, true); return err })
		o.serveLocal(slowModel())
		if job := o.await(1); job.State != Cancelled {
			t.Errorf("%+v", job)
		}
	})
}
