package jobs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func (o *office) post(mail Outgoing, body string) {
	mail.Raw = []byte(body)
	if mail.To == nil {
		mail.To = []string{"alice"}
	}
	o.update(func(tx *Tx) error { return tx.Send(mail) })
}

func TestServerDownForADayDelaysTheAnswerAndNothingElse(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		back, attempts := time.Now().Add(24*time.Hour), 0
		o.onSend = func(_ Outgoing, beforeDot func() error) (Delivery, error) {
			if attempts++; time.Now().Before(back) {
				return Delivery{}, errors.New("connection refused")
			}
			return Delivery{}, beforeDot()
		}
		model := slowModel()
		stop := o.serveLocal(model)
		if job := o.await(o.ask(Spec{}, "hello")); job.Delivery != "pending" || job.DeliveryNote != "connection refused" {
			t.Errorf("%+v", job)
		}
		time.Sleep(time.Minute)
		stop()
		o.logged.Reset()
		o.serve(WorkerOptions{})
		time.Sleep(time.Until(back) + longestRetry)
		o.wantMail("Re hello.")
		o.wantComplaints("connection refused")
		if job := o.job(1); attempts > 160 || len(model.Stats().Requests) != 1 || job.Delivery != "sent" || job.DeliveryNote != "" {
			t.Errorf("%d attempts: %+v", attempts, job)
		}
	})
}

func TestUnsendableAnswerIsKeptAndCanBeSentLater(t *testing.T) {
	for name, cause := range map[string]error{"rejected": fmt.Errorf("550 no: %w", ErrRejected), "down": errors.New("421 busy")} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, o *office) {
				var mended atomic.Bool
				o.onSend = func(Outgoing, func() error) (Delivery, error) {
					if mended.Load() {
						return Delivery{}, nil
					}
					o.suspend(time.Hour) // Days pass more cheaply asleep.
					return Delivery{}, cause
				}
				o.serveLocal(slowModel())
				id := o.await(o.ask(Spec{}, "hello")).ID
				for o.job(id).Delivery == "pending" {
					time.Sleep(3 * o.store.poll)
					o.suspend(longestRetry)
				}
				job := o.job(id)
				if tried := o.now().Sub(job.Finished); job.Delivery != "failed" || job.DeliveryNote != cause.Error() ||
					(tried >= giveUpAfter) != (name == "down") || o.answer(id).Content != "Re hello" {
					t.Errorf("after %v: %+v", tried, job)
				}
				mended.Store(true)
				must(t, o.open(false).Update(t.Context(), func(tx *Tx) error { return tx.Retry(id) }))
				time.Sleep(3 * o.store.poll)
				o.wantMail("Re hello.")
			})
		})
	}
}

func TestOnlyDeferredRecipientsAreTriedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.onSend = func(mail Outgoing, beforeDot func() error) (delivery Delivery, err error) {
			if len(mail.To) == 3 {
				delivery = Delivery{Deferred: []string{"bob"}, Rejected: []string{"carol"}, Note: "carol: 550"}
			}
			return delivery, beforeDot()
		}
		o.post(Outgoing{Kind: KindAnswer, To: []string{"alice", "bob", "carol"}}, "text")
		o.serve(WorkerOptions{})
		time.Sleep(time.Hour)
		o.wantMail("text", "text")
		o.wantComplaints("carol")
		if again := o.sent[1]; !slices.Equal(again.To, []string{"bob"}) || again.Uncertain || len(o.filed) != 1 {
			t.Errorf("%+v, filed %d", again, len(o.filed))
		}
	})
}

func TestLostReplyToTheFinalDotMakesAMailUncertain(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		var uncertain []bool
		o.onSend = func(mail Outgoing, beforeDot func() error) (Delivery, error) {
			switch uncertain = append(uncertain, mail.Uncertain); len(uncertain) {
			case 1, 3:
				return Delivery{}, errors.New("connection refused")
			case 2:
				return Delivery{}, errors.Join(beforeDot(), errors.New("connection reset"))
			}
			return Delivery{}, nil
		}
		o.post(Outgoing{Kind: KindAnswer}, "text")
		o.serve(WorkerOptions{})
		time.Sleep(time.Minute)
		if !slices.Equal(uncertain, []bool{false, false, true, true}) {
			t.Error(uncertain)
		}
	})
}

func TestCommandsGoFirstAndAReceiptIsWithdrawnWhenItsJobEnds(t *testing.T) {
	simulate(t, func(_ *testing.T, o *office) {
		quick, slow := o.ask(Spec{}, "quick"), o.ask(Spec{}, "200 1")
		o.post(Outgoing{Kind: KindRefusal}, "refusal")
		o.post(Outgoing{Kind: KindCommand}, "status")
		for _, job := range []int64{quick, slow} {
			o.post(Outgoing{Kind: KindReceipt, Job: job, NotBefore: time.Now().Add(2 * time.Minute)}, fmt.Sprint("receipt ", job))
		}
		o.serveLocal(slowModel())
		o.await(slow)
		o.wantMail("status", "refusal", "Re quick.", "receipt 2", "0.")
	})
}

func TestBounceIsRecordedOnItsJob(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.serveLocal(slowModel())
		id := o.await(o.ask(Spec{}, "hello")).ID
		o.update(func(tx *Tx) error { return tx.RecordBounce("1@bot", "mailbox full") })
		if job := o.job(id); job.Delivery != "bounced" || !strings.Contains(job.DeliveryNote, "full") {
			t.Errorf("%+v", job)
		}
		o.update(func(tx *Tx) error { return tx.Retry(id) })
		o.wantMail("Re hello.", "Re hello.")
	})
}
