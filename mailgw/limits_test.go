package mailgw_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/mailgw/internal/mailtest"
)

func TestADailyLimitRefusesOnceAndLeavesCommands(t *testing.T) {
	r := newRig(t)
	r.options.DailyLimit = 2
	r.held.Store(true)
	r.start()
	for i := range 5 {
		r.send(mailtest.Mail{From: fmt.Sprintf("alice+%d@example.org", i), Subject: "Tides", Body: "Why two?"})
	}
	r.send(mailtest.Mail{From: bob, Subject: "Tides", Body: "Why two?"})
	for range 5 {
		r.send(mailtest.Mail{From: alice, Subject: "queue"})
	}
	r.awaitStored(11)
	r.skipped.Add(int64(25 * time.Hour))
	r.send(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})

	var actions string
	for _, m := range r.awaitStored(12) {
		actions += m.Action + " "
	}
	if want := "answer answer refuse ignore ignore answer command command command ignore ignore answer "; actions != want {
		t.Errorf("got  %s\nwant %s", actions, want)
	}
	replies := r.next().Body + r.next().Body + r.next().Body + r.next().Body
	expect(t, replies, "at most 2 questions", "at most 2 commands", "Job 2")
}

func TestAThreadsLimitEndsALoopWhoseTextVaries(t *testing.T) {
	r := newRig(t)
	r.held.Store(true)
	r.start()
	mail := mailtest.Mail{From: alice, Subject: "Ticket", Body: "What is your ticket about?"}
	for i := range 33 {
		mail = r.send(mail)
		mail = mailtest.Mail{From: alice, Subject: "Re: Ticket", References: mail.Chain(), Body: fmt.Sprintf("Is this about ticket %d?", i)}
	}
	stored := r.awaitStored(33)
	if stored[29].Action != "answer" || stored[30].Action != "refuse" || stored[31].Action != "ignore" || stored[32].Action != "ignore" {
		t.Errorf("%+v", stored[29:])
	}
	expect(t, r.next().Body, "at most 30 mails in one thread", "start a new thread")
}

func TestAServersOverflowIsToldInItsOwnWords(t *testing.T) {
	r := newRig(t)
	r.model.Remote, r.model.BeforeStart = true, func(context.Context, llm.Request) error {
		return fmt.Errorf("%w: the server takes 77 tokens", llm.ErrContextOverflow)
	}
	r.options.Local, r.options.Remote = nil, r.model
	r.start()
	reply := r.ask(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})
	expect(t, reply.Body, "the server takes 77 tokens", "!the mail has", "!the mail alone")
}

// allergic fails on any prompt about pollen.
type allergic struct{ *llmtest.Model }

func (a allergic) CountTokens(request llm.Request) (int, error) {
	if strings.Contains(llmtest.Text(request.Messages[len(request.Messages)-1]), "pollen") {
		panic("achoo")
	}
	return a.Model.CountTokens(request)
}

func TestNoMailBlocksThoseBehindIt(t *testing.T) {
	r := newRig(t)
	r.options.Local = allergic{r.model}
	r.imap.Deliver("\x00\xff not a mail", imap.AppendOptions{})
	r.send(mailtest.Mail{From: bob, Subject: "Spring", Body: "What is pollen?"})
	r.send(mailtest.Mail{From: carol, Subject: "Film", Body: strings.Repeat(strings.Repeat("x", 998)+"\n", 68_000)})
	r.send(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})
	r.start()
	replies := r.next().Body + r.next().Body
	expect(t, replies, "You asked: Why two?", "64")
	mailtest.Eventually(t, "only the mail that failed to stay unread", func() bool {
		_, unread := r.imap.Count("INBOX")
		return unread == 1
	})
	if r.log.Count("cannot handle a mail") != 1 {
		t.Error("want one line about the mail that failed")
	}
}
