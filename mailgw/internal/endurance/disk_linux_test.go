package endurance

import (
	"testing"

	"golang.org/x/sys/unix"

	"nightmail/mailgw/internal/mailtest"
)

// testFullDisk lets no write of the process succeed for a while.
func (k *kit) testFullDisk(t *testing.T) {
	r := k.newRig(t, mailtest.SMTPOptions{})
	r.deliver(*mails - 1)
	r.start()
	mailtest.Eventually(t, "a first answer", func() bool { return r.log.Count("msg=answered") > 0 })
	var usual unix.Rlimit
	mailtest.Must(t, unix.Prlimit(r.serve.Process.Pid, unix.RLIMIT_FSIZE, nil, &usual))
	mailtest.Must(t, unix.Prlimit(r.serve.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: usual.Max}, nil))
	r.deliver(1)
	mailtest.Eventually(t, "a complaint", func() bool { return r.log.Count("free space") > 0 })
	logins := r.imap.Logins.Load()
	mailtest.Eventually(t, "intake to try again", func() bool { return r.imap.Logins.Load() > logins })
	mailtest.Must(t, unix.Prlimit(r.serve.Process.Pid, unix.RLIMIT_FSIZE, &usual, nil))
	r.awaitAnswers()
	if complaints := r.log.Count("level=WARN") + r.log.Count("level=ERROR"); len(r.smtp.Mails()) != *mails || complaints != 1 {
		t.Errorf("%d replies, %d complaints", len(r.smtp.Mails()), complaints)
	}
}
