package mailgw_test

import (
	"strings"
	"testing"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/mailtest"
)

// busyRig has Bob's job 1 running, and Alice's jobs 2 and 3 waiting.
func busyRig(t *testing.T) (r *rig, third mailtest.Mail) {
	r = newRig(t)
	r.held.Store(true)
	r.start()
	r.send(mailtest.Mail{From: bob, Subject: "Salaries", Body: "Who earns what?"})
	r.awaitJob(1, is(jobs.Running))
	r.send(mailtest.Mail{From: alice, Subject: "Why is [a](http://x.example) <b>*odd*</b>?"})
	third = r.send(mailtest.Mail{From: "alice+home@example.org", Subject: "Winds", Body: "Why west?"})
	r.awaitJob(3, is(jobs.Queued))
	return r, third
}

func TestPeopleSeeOnlyTheirOwnJobs(t *testing.T) {
	r, _ := busyRig(t)
	status := r.ask(mailtest.Mail{From: alice, Cc: bob, Subject: "STATUS"})
	expect(t, status.Body, "Job 2", "Why is [a](http://x.example) <b>*odd*</b>?", "1 job ahead", "Job 3", "2 jobs ahead", "!Salaries", "!bob")
	expect(t, status.Parts["text/html"], "!<b>", "!<em>odd", "!>a</a>")
	if status.Cc != "" {
		t.Error("a command is answered to the sender alone")
	}
	expect(t, r.command(bob, "queue"), "Job 1", "running", "0 tokens so far", "!Winds")
	expect(t, r.command(carol, "status"), "no jobs")
	expect(t, r.command(admin, "status"), "Salaries", "from bob@example.com", "Winds")
	expect(t, r.command(carol, "help"), "cancel all", "[by 9am]", "![quick]")
}

func TestPeopleChangeOnlyTheirOwnJobs(t *testing.T) {
	r, third := busyRig(t)
	for _, order := range []string{"cancel", "now", "retry"} {
		if others, none := r.command(alice, order+" 1"), r.command(alice, order+" 9"); others != strings.ReplaceAll(none, "9", "1") {
			t.Errorf("another's job is told from none:\n%s\n%s", others, none)
		}
	}
	expect(t, r.ask(mailtest.Mail{From: bob, Subject: "Re: Winds", Body: "cancel", References: third.Chain()}).Body, "Nothing has changed")
	expect(t, r.command(alice, "cancel"), "Which one?", "Job 2", "Job 3")
	expect(t, r.ask(mailtest.Mail{From: alice, Subject: "Re: Winds", Body: "Cancel", References: third.Chain()}).Body, "Job 3 is cancelled")
	expect(t, r.command(alice, "now 3"), "Nothing has changed", "cancelled")
	expect(t, r.command(alice, "retry"), "trying job 3 again")
	expect(t, r.command(alice, "cancel all"), "Job 2 is cancelled", "Job 3 is cancelled", "!Job 1")
	r.awaitJob(1, is(jobs.Running))
	expect(t, r.command(admin, "cancel #1"), "Job 1 is cancelled")
}

func TestNowRunsAJobFirst(t *testing.T) {
	r, _ := busyRig(t)
	expect(t, r.command(alice, "now 3"), "Job 3 goes first")
	r.held.Store(false)
	expect(t, r.next().Body, "Why west?")
}

func TestReceiptsGiveTheExpectedTimeAndSayWhenADeadlineCannotBeMet(t *testing.T) {
	r := newRig(t)
	r.options.Receipts = true
	r.model.TokenTime = 300 * time.Millisecond
	r.start()
	r.send(mailtest.Mail{From: carol, Subject: "First", Body: "How long will this take?"})
	r.awaitJob(1, func(job jobs.Job) bool { return job.Tokens >= 2 })
	r.held.Store(true)

	receipt := r.ask(mailtest.Mail{From: alice, Cc: bob, Subject: "[in 1m] Second", Body: "Why two?"})
	expect(t, receipt.Body, "job 2", "Expect the answer around", "cannot meet the deadline")
	if receipt.To != alice || receipt.Cc != "" {
		t.Errorf("a receipt is for the asker alone: %+v", receipt.Mail)
	}
	expect(t, r.ask(mailtest.Mail{From: bob, Subject: "[in 48h] Third", Body: "Why not?"}).Body, "job 3", "2 jobs ahead", "The deadline is", "!cannot")
	expect(t, r.command(admin, "status"), "tokens so far", "expected", "too late for the deadline")

	// No token had been timed when the first question came, so its receipt waited to see.
	r.skipped.Add(int64(4 * time.Minute))
	r.send(mailtest.Mail{From: alice, Subject: "help"})
	expect(t, r.next().Body+r.next().Body, "job 1", "cannot tell yet")
}
