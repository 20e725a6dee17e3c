package mailgw_test

import (
	"bytes"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightmail/internal/testenv/mailservers"
	"nightmail/jobs"
	"nightmail/mailgw/internal/mailtest"
)

const backlogMails = 10_000

// BenchmarkBacklog takes in 10,000 questions from Dovecot, from 50 people, with a receipt for each. One "status"
// waits behind them all, and another is sent when they are queued. Run it alone, since it reports the process's
// peak memory.
func BenchmarkBacklog(b *testing.B) {
	for b.Loop() {
		s := &site{t: b, Servers: mailservers.Start(b, mailservers.Options{Users: []string{mailtest.Username, alice, admin}})}
		writeBacklog(b, s)
		receipts := mailtest.StartSMTP(b, mailtest.SMTPOptions{})
		account := s.account(mailtest.Username)
		account.SMTP = receipts.Server
		bot := newBot(b, account)
		bot.options.Receipts = true
		bot.held.Store(true)
		awaitStatus := func(count int) {
			mailtest.Eventually(b, "the status", func() bool {
				return len(filterMails(receipts.Mails(), "Subject: Re: status")) == count
			})
		}

		began := time.Now()
		stop := bot.start()
		awaitStatus(1)
		b.ReportMetric(time.Since(began).Seconds(), "s/status-behind-backlog")
		bot.awaitJob(backlogMails, is(jobs.Queued))
		b.ReportMetric(backlogMails/time.Since(began).Seconds(), "mails/s")

		began = time.Now()
		s.send(mailtest.Mail{From: admin, Subject: "status"})
		awaitStatus(2)
		b.ReportMetric(time.Since(began).Seconds(), "s/status-of-full-queue")
		b.ReportMetric(peakMegabytes(b), "peak-MB")
		stop()
	}
}

// writeBacklog fills the maildir directly, which is much faster than delivery, and has Dovecot index it.
func writeBacklog(b *testing.B, s *site) {
	s.Await(b, mailtest.Username, "INBOX", 0)
	nobody, err := user.Lookup("nobody")
	mailtest.Must(b, err)
	uid, _ := strconv.Atoi(nobody.Uid)
	for i := range backlogMails + 1 {
		mail := mailtest.Mail{
			ID: fmt.Sprint(i, "@example.com"), From: fmt.Sprintf("person%d@example.com", i%50), Subject: fmt.Sprint("Question ", i),
			Body: strings.Repeat("Here is some of the background to what I want to know.\n", 30) + "What follows from it?",
		}
		if i == backlogMails {
			mail.Subject, mail.Body = "status", ""
		}
		file := filepath.Join(s.Dir, "mail", mailtest.Username, "new", fmt.Sprintf("%d.M%06d.host", time.Now().Unix(), i))
		mailtest.Must(b, os.WriteFile(file, []byte(mail.Delivered()), 0o600))
		mailtest.Must(b, os.Chown(file, uid, -1))
	}
	_, err = s.Login(b, mailtest.Username).Select("INBOX", nil).Wait()
	mailtest.Must(b, err)
}

func filterMails(mails []mailtest.Submitted, text string) (found []mailtest.Submitted) {
	for _, mail := range mails {
		if bytes.Contains(mail.Raw, []byte(text)) {
			found = append(found, mail)
		}
	}
	return found
}

func peakMegabytes(b *testing.B) float64 {
	var usage syscall.Rusage
	mailtest.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / 1e6
	}
	return float64(usage.Maxrss) * 1024 / 1e6
}
