package mailgw_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-smtp"

	"nightmail/jobs"
	"nightmail/mailgw/internal/mailtest"
)

func delivery(state string) func(jobs.Job) bool {
	return func(job jobs.Job) bool { return job.Delivery == state }
}

func TestEachRecipientIsTreatedByItsOwnAnswer(t *testing.T) {
	var greylisted atomic.Bool
	r := newRigWith(t, mailtest.SMTPOptions{Recipient: func(address string) error {
		switch {
		case address == carol:
			return &smtp.SMTPError{Code: 550, Message: "no such user"}
		case address == bob && !greylisted.Swap(true):
			return &smtp.SMTPError{Code: 450, Message: "come back later"}
		}
		return nil
	}})
	r.start()
	r.send(mailtest.Mail{From: alice, Cc: bob + ", " + carol, Subject: "Tides", Body: "Why two?"})
	r.awaitJob(1, delivery("sent"))
	mails := r.smtp.Mails()
	if len(mails) != 2 || !slices.Equal(mails[0].To, []string{alice}) || !slices.Equal(mails[1].To, []string{bob}) || !bytes.Equal(mails[0].Raw, mails[1].Raw) {
		t.Errorf("the server took %d mails", len(mails))
	}
	expect(t, r.log.String(), "no such user")
}

func TestTheHeaderHasUTF8OnlyIfTheServerTakesIt(t *testing.T) {
	for _, takes := range []bool{false, true} {
		t.Run(fmt.Sprint(takes), func(t *testing.T) {
			r := newRigWith(t, mailtest.SMTPOptions{UTF8: takes})
			r.start()
			reply := r.ask(mailtest.Mail{From: alice, Cc: "jörg@example.com, Jürgen <" + bob + ">", Subject: "Tides", Body: "Why two?"})
			expect(t, reply.To+reply.Cc+reply.Body, alice, bob, "You asked: Why two?")
			sent := r.smtp.Mails()[0]
			wide := bytes.ContainsFunc(sent.Raw, func(r rune) bool { return r > '~' })
			if wide != takes || sent.UTF8 != takes || slices.Contains(sent.To, "jörg@example.com") != takes {
				t.Errorf("sent to %q:\n%s", sent.To, sent.Raw)
			}
		})
	}
}

func TestARefusedAnswerIsKeptForRetry(t *testing.T) {
	var attempts atomic.Int32
	r := newRigWith(t, mailtest.SMTPOptions{Data: func(mailtest.Submitted) error {
		if attempts.Add(1) == 1 {
			return &smtp.SMTPError{Code: 554, Message: "looks like spam"}
		}
		return nil
	}})
	r.start()
	r.send(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})
	r.awaitJob(1, delivery("failed"))
	expect(t, r.command(alice, "status"), "could not be sent", "looks like spam")
	r.command(alice, "retry 1")
	expect(t, r.next().Body, "You asked: Why two?")
	if runs := len(r.model.Stats().Requests); runs != 1 {
		t.Errorf("the answer was computed %d times", runs)
	}
}

func TestAnUncertainSend(t *testing.T) {
	for name, c := range map[string]struct {
		// file gives the copy that the provider puts in Sent.
		file func([]byte) []byte
		want int
	}{
		"is repeated byte for byte": {nil, 2},
		"is found in Sent":          {func(raw []byte) []byte { return raw }, 1},
		"is found under another id": {func(raw []byte) []byte {
			return bytes.Replace(raw, []byte("Message-Id: <nm."), []byte("Message-Id: <x"), 1)
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var r *rig
			var cut atomic.Bool
			r = newRigWith(t, mailtest.SMTPOptions{Data: func(mail mailtest.Submitted) error {
				if cut.Swap(true) {
					return nil
				}
				if c.file != nil {
					r.imap.File("Sent Items", c.file(mail.Raw))
				}
				return mailtest.ErrHangUp
			}})
			r.imap.Create("Sent Items")
			r.options.Account.FilesSent = c.file != nil
			r.start()
			r.send(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})
			r.awaitJob(1, delivery("sent"))
			if mails := r.smtp.Mails(); len(mails) != c.want || !bytes.Equal(mails[0].Raw, mails[len(mails)-1].Raw) {
				t.Errorf("the server took %d mails, want %d of the same bytes", len(mails), c.want)
			}
			mailtest.Eventually(t, "one copy in Sent", func() bool {
				copies, _ := r.imap.Count("Sent Items")
				return copies == 1
			})
		})
	}
}

func TestAWrongSMTPPasswordIsTriedOnceForAllMail(t *testing.T) {
	r := newRig(t)
	r.options.Account.SMTP.Password = mailtest.Secret("wrong")
	r.start()
	for _, from := range []string{alice, bob, carol} {
		r.send(mailtest.Mail{From: from, Subject: "Tides", Body: "Why two?"})
	}
	for id := range int64(3) {
		r.awaitJob(id+1, func(job jobs.Job) bool { return job.Delivery == "pending" && job.DeliveryNote != "" })
	}
	if r.smtp.Logins.Load() != 1 || r.log.Count("check the username and password") != 1 {
		t.Errorf("%d logins", r.smtp.Logins.Load())
	}
}
