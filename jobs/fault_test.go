package jobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
)

func TestFullDiskHoldsTheJobUntilThereIsRoom(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := slowModel()
		o.serveLocal(model)
		id := o.ask(Spec{}, "900 50")
		time.Sleep(time.Minute)
		o.store.pragma(t, "max_page_count = 1") // The file may no longer grow.
		time.Sleep(time.Hour)
		if job := o.job(id); job.State != Running || model.Stats().Generated != job.Tokens+1 || len(o.snapshotFiles()) != 0 {
			t.Errorf("the model ran ahead of the journal, or a snapshot kept its space: %+v", job)
		}
		o.store.pragma(t, "max_page_count = 1000000")
		job := o.await(id)
		o.wantMail(filler(50) + ".")
		o.wantComplaints("free space")
		if o.answer(id).Reasoning != filler(900) || model.Stats().Generated != job.Tokens {
			t.Errorf("tokens were lost or made twice: %+v", job)
		}
	})
}

func TestFullDiskIsOneComplaintWhenASnapshotFindsItFirst(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serveLocal(otherSaver{slowModel(), func(io.Writer) error { return syscall.ENOSPC }})
		o.await(o.ask(Spec{}, "5 5"))
		time.Sleep(time.Second)
		if !o.store.BlameDisk(nil) {
			t.Error("the next writer to fail would complain again")
		}
		time.Sleep(time.Hour)
		o.await(o.ask(Spec{}, "900 50"))
		o.wantComplaints("free space")
	})
}

func (o *office) snapshotFiles() []string {
	files, err := filepath.Glob(filepath.Join(o.dir, snapshotFolder, "*"))
	must(o.t, err)
	return files
}

func TestDamagedSnapshotIsReplayed(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		stop := o.serveLocal(slowModel())
		id := o.ask(Spec{}, "60 20")
		time.Sleep(30 * time.Second)
		stop()
		must(t, os.WriteFile(o.snapshotFiles()[1], []byte("noise"), 0o600))
		model := slowModel()
		o.serveLocal(model)
		o.await(id)
		o.wantMail(filler(20) + ".")
		o.wantComplaints("snapshot is damaged")
		if o.answer(id).Reasoning != filler(60) || model.Stats().Prefilled == 0 {
			t.Errorf("%+v", model.Stats())
		}
	})
}

func TestVanishedDriveHoldsTheQueueUntilItIsBack(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		var gone atomic.Bool
		read := func(context.Context) error {
			if gone.Load() {
				return &os.PathError{Op: "read", Path: "/ssd2/k3", Err: syscall.EIO}
			}
			return nil
		}
		model := slowModel()
		model.BeforeStep = read
		model.BeforeStart = func(ctx context.Context, _ llm.Request) error { return read(ctx) }
		o.serveLocal(model)
		first, second := o.ask(Spec{}, "60 20"), o.ask(Spec{From: "bob"}, "60 20")
		time.Sleep(30 * time.Second)
		gone.Store(true)
		time.Sleep(2 * time.Hour)
		o.suspend(48 * time.Hour)
		if job := o.job(first); job.State != Queued || !strings.Contains(job.Note, "/ssd2/k3") {
			t.Errorf("%+v", job)
		}
		gone.Store(false)
		back := time.Now()
		tokens := o.await(first).Tokens + o.await(second).Tokens
		o.wantMail(filler(20)+".", filler(20)+".")
		o.wantComplaints("/ssd2/k3")
		if model.Stats().Generated != tokens || time.Since(back) > 5*time.Minute || o.job(first).Note != "" {
			t.Errorf("after %v: %+v", time.Since(back), o.job(first))
		}
	})
}

func TestAJobsOwnFaultDoesNotHoldUpOthers(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		model := &llmtest.Model{Remote: true, Script: script, SequenceErr: func(req llm.Request, tokens int) error {
			if tokens == 3 && llmtest.Text(req.Messages[1]) == "cursed" {
				return errors.New("the stream was cut")
			}
			return nil
		}}
		o.serve(WorkerOptions{Remote: model})
		began := time.Now()
		cursed := o.ask(Spec{Backend: Remote}, "cursed")
		if job := o.await(o.ask(Spec{Backend: Remote}, "fine")); job.Finished.Sub(began) > time.Second {
			t.Errorf("%+v", job)
		}
		time.Sleep(2 * time.Hour)
		o.suspend(21 * time.Hour)
		if job := o.await(cursed); job.State != Failed || job.Finished.Sub(began) < giveUpOnJob {
			t.Errorf("%+v", job)
		}
		o.wantMail("Re fine.", "failed: the stream was cut")
		o.wantComplaints("will be retried", "a job failed")
	})
}

func TestCutStreamStartsAgainWithoutSplicing(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		cuts := 2
		model := slowModel()
		model.Remote, model.SequenceErr = true, func(_ llm.Request, tokens int) error {
			if tokens == 40 && cuts > 0 {
				cuts--
				return errors.New("the stream was cut")
			}
			return nil
		}
		o.serve(WorkerOptions{Remote: model})
		if job := o.await(o.ask(Spec{Backend: Remote}, "30 20")); job.Tokens != 52 {
			t.Errorf("%+v", job)
		}
		o.wantMail(filler(20) + ".")
		o.wantComplaints("the stream was cut")
	})
}

func TestOverflowShortensThePromptOrFailsWithANotice(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.onPrompt = func(job Job, limit int) error {
			if job.ID == 3 && limit > 0 {
				return fmt.Errorf("%w: the limit is %d", llm.ErrContextOverflow, limit)
			}
			return nil
		}
		o.serve(WorkerOptions{Remote: &llmtest.Model{Remote: true, ContextTokens: 300, Script: script}})
		o.await(o.ask(Spec{Backend: Remote}, "1 1 "+filler(200)))
		o.await(o.ask(Spec{Backend: Remote, Thread: 1}, "1 2 "+filler(100)))
		job := o.await(o.ask(Spec{Backend: Remote}, filler(400)))
		o.wantMail("0.", "0,.", "failed: "+llm.ErrContextOverflow.Error())
		if job.State != Failed || job.Delivery != "sent" {
			t.Errorf("%+v", job)
		}
	})
}

func TestFailedJobIsRetriedAfresh(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.onPrompt = func(Job, int) error { o.onPrompt = nil; return fmt.Errorf("no eyes: %w", llm.ErrInvalidRequest) }
		o.serveLocal(slowModel())
		id := o.await(o.ask(Spec{}, "look")).ID
		o.update(func(tx *Tx) error { return tx.Retry(id) })
		o.await(id)
		o.wantMail("failed: no eyes: invalid request", "Re look.")
		if err := o.store.Update(t.Context(), func(tx *Tx) error { return tx.Retry(id) }); !errors.Is(err, ErrState) {
			t.Errorf("retrying a delivered answer: %v", err)
		}
	})
}

func TestPanicOverOneMailSetsItsJobAside(t *testing.T) {
	for _, stage := range []string{"prompt", "reply"} {
		t.Run(stage, func(t *testing.T) {
			simulate(t, func(_ *testing.T, o *office) {
				trip := func(job Job) error {
					if job.ID == 1 {
						panic("bad mail")
					}
					return nil
				}
				if o.onReply = trip; stage == "prompt" {
					o.onPrompt = func(job Job, _ int) error { return trip(job) }
				}
				o.ask(Spec{}, "bad")
				o.ask(Spec{}, "good")
				o.serveLocal(slowModel())
				o.await(2)
				o.wantMail("failed: "+errCrashes.Error(), "Re good.")
			})
		})
	}
}
