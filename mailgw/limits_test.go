package mailgw_test

import (
	"fmt"
	"testing"
	"time"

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
