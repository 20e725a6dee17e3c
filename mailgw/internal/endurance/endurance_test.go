package endurance

import (
	"flag"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/mailtest"
)

var (
	mails = flag.Int("mails", 8, "how many mails the random kills are spread over")
	kills = flag.Int("kills", 16, "how many random kills")
	life  = flag.Duration("life", time.Second, "bounds the time between a start and its kill")
	seed  = flag.Uint64("seed", 1, "decides when the kills come")
)

func TestNothingIsLost(t *testing.T) {
	k := newKit(t, *mails)
	t.Run("to random kills", k.testRandomKills)
	t.Run("to a kill at the final dot", k.testKillAtTheDot)
	t.Run("to a stop with the mail servers hanging", k.testStop)
	t.Run("to a full disk", k.testFullDisk)
}

func (k *kit) testRandomKills(t *testing.T) {
	r := k.newRig(t, mailtest.SMTPOptions{})
	random := rand.New(rand.NewPCG(*seed, 0))
	midAnswer, unsent := 0, 0
	for kill := range *kills {
		r.deliver((kill**mails)/(*kills) + 1 - r.delivered)
		r.liveBriefly(random)
		status := r.status()
		if unsent += min(status.Unsent, 1); len(status.Jobs) > 0 && status.Jobs[0].State == jobs.Queued && status.Jobs[0].Tokens > 0 {
			midAnswer++
		}
	}
	r.deliver(*mails - r.delivered)
	r.start()
	r.awaitAnswers()
	mailtest.Eventually(t, "an empty outbox and one copy of each reply in Sent", func() bool {
		filed, _ := r.imap.Count("Sent")
		return filed == *mails && r.status().Unsent == 0
	})
	r.stop()
	r.answers()
	duplicates := len(r.smtp.Mails()) - *mails
	// A kill between storing a mail and marking it leaves it unread, which is the safe side.
	kept, unread := r.imap.Count("INBOX")
	t.Logf("%d kills over %d mails: %d in mid-answer, %d with a reply unsent; %d duplicates, %d left unread",
		*kills, *mails, midAnswer, unsent, duplicates, unread)
	if made := len(r.status().Jobs); duplicates > unsent || made != *mails || kept != *mails {
		t.Errorf("%d jobs were made, and %d mails kept", made, kept)
	}
}

// liveBriefly starts serve and kills it within about the time of one answer. Intake and sending are so short
// that half of the kills are aimed at them.
func (r *rig) liveBriefly(random *rand.Rand) {
	aim := []string{"", "", "answering mail", "msg=answered"}[random.IntN(4)]
	before, limit := r.log.Count(aim), time.Now().Add(2*r.firstAnswer)
	r.start()
	if aim == "" {
		time.Sleep(time.Duration(random.Int64N(int64(r.firstAnswer))))
	} else {
		for r.log.Count(aim) == before && time.Now().Before(limit) {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Duration(random.Int64N(int64(r.firstAnswer / 30))))
	}
	r.kill()
}

func (k *kit) testKillAtTheDot(t *testing.T) {
	arrived, killed := make(chan struct{}), make(chan struct{})
	var copies atomic.Int32
	r := k.newRig(t, mailtest.SMTPOptions{Data: func(mailtest.Submitted) error {
		if copies.Add(1) == 1 {
			close(arrived)
			<-killed
		}
		return nil
	}})
	r.deliver(1)
	r.start()
	select {
	case <-arrived:
	case <-time.After(2 * time.Minute):
		t.Fatal("no reply came")
	}
	r.kill()
	close(killed)
	r.start()
	mailtest.Eventually(t, "the second copy", func() bool { return len(r.smtp.Mails()) == 2 })
	r.awaitAnswers()
	if answered := r.log.Count("msg=answered"); answered > 1 {
		t.Errorf("the answer was computed %d times", answered)
	}
}

// stop sends SIGTERM, which must end serve well and in time.
func (r *rig) stop() {
	r.t.Helper()
	process := r.serve.Process
	mailtest.Must(r.t, process.Signal(syscall.SIGTERM))
	defer time.AfterFunc(10*time.Second, func() { _ = process.Kill() }).Stop()
	if err := r.serve.Wait(); err != nil {
		r.t.Errorf("after SIGTERM: %v", err)
	}
	r.serve = nil
}

func (k *kit) testStop(t *testing.T) {
	var hung atomic.Bool
	release := make(chan struct{})
	r := k.newRig(t, mailtest.SMTPOptions{Recipient: func(string) error {
		hung.Store(true)
		<-release
		return nil
	}})
	r.deliver(*mails)
	r.start()
	mailtest.Eventually(t, "a reply on its way", hung.Load)
	r.imap.Mute.Store(true)
	if said, err := r.command("serve").CombinedOutput(); err == nil || !strings.Contains(string(said), "already running") {
		t.Errorf("a second serve: %v, %s", err, said)
	}
	r.stop()
	if said, err := r.command("show", "1").Output(); err != nil || len(said) == 0 {
		t.Errorf("show: %v, %q", err, said)
	}
	close(release)
	r.imap.Mute.Store(false)
	r.start()
	if r.awaitAnswers(); len(r.smtp.Mails()) != *mails {
		t.Errorf("%d replies", len(r.smtp.Mails()))
	}
}
