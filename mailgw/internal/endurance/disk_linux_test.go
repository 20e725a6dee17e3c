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
	mailtest.Must(t, unix.Prlimit(r.serve.Process.Pid, unix.RLIMIT_FSIZE, &usual, nil))
	if r.awaitAnswers(); len(r.smtp.Mails()) != *mails || r.log.Count("free space") != 1 {
		t.Errorf("%d replies, %d complaints", len(r.smtp.Mails()), r.log.Count("free space"))
	}
}
