package mailbox

import (
	"context"
	"errors"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"nightmail/mailgw/internal/mailtest"
	"nightmail/mailgw/internal/transport"
)

// sink keeps the subjects of what it is given.
type sink struct {
	// before runs ahead of each batch.
	before func(*Batch) error

	mutex          sync.Mutex
	cursor         Cursor
	taken, urgents []string
}

func subject(m transport.Mail) string {
	parsed, err := mail.ReadMessage(strings.NewReader(string(m.Raw)))
	if err != nil {
		return err.Error()
	}
	if m.Oversize && !strings.Contains(string(m.Raw), "Body") {
		return "header of " + parsed.Header.Get("Subject")
	}
	return parsed.Header.Get("Subject")
}

func (s *sink) Cursor(context.Context) (Cursor, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.cursor, nil
}

func (s *sink) Take(_ context.Context, batch *Batch) error {
	if s.before != nil {
		if err := s.before(batch); err != nil {
			return err
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, m := range batch.Mails {
		if slices.Contains(batch.done, m.UID) {
			s.taken = append(s.taken, subject(m))
		}
	}
	if cursor, ok := batch.Cursor(); ok {
		s.cursor = cursor
	}
	return nil
}

func (s *sink) TakeUrgent(_ context.Context, mails []transport.Mail) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, m := range mails {
		s.urgents = append(s.urgents, subject(m))
	}
}

type rig struct {
	t *testing.T
	*mailtest.IMAP
	*sink
	log mailtest.Log
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{t: t, IMAP: mailtest.StartIMAP(t), sink: &sink{}}
}

func (r *rig) start() (stop func()) {
	w := &Watcher{
		Server: r.Server, Folder: "INBOX", Poll: 50 * time.Millisecond, MaxBytes: 1000, UrgentSubjects: []string{"status", "help"},
		Sink: r.sink, Logger: r.log.Logger(), Now: time.Now,
	}
	return mailtest.Background(r.t, w.Run)
}

func (r *rig) deliver(subject string, age time.Duration, flags ...imap.Flag) {
	at := time.Now().Add(-age)
	r.Deliver("Subject: "+subject+"\r\nDate: "+at.Format(time.RFC1123Z)+"\r\n\r\nBody\r\n", imap.AppendOptions{Time: at, Flags: flags})
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	var got []string
	mailtest.Eventually(r.t, want[len(want)-1], func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		got = slices.Clone(r.taken)
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		r.t.Fatalf("took %q, want %q", got, want)
	}
}

func (r *rig) expectUnread(want int) {
	r.t.Helper()
	mailtest.Eventually(r.t, "mail to be marked read", func() bool {
		_, unread := r.Count("INBOX")
		return unread == want
	})
}

func TestFirstStartTakesTheLastDaysUnreadMailAndThenEverything(t *testing.T) {
	r := newRig(t)
	r.deliver("old", 25*time.Hour)
	r.deliver("fresh", 23*time.Hour)
	r.deliver("read", time.Hour, imap.FlagSeen)
	stop := r.start()
	r.expect("fresh")
	r.expectUnread(1)
	stop()

	r.deliver("read elsewhere", 0, imap.FlagSeen)
	r.Deliver("Subject: huge\r\n\r\n"+strings.Repeat("Body\r\n", 200), imap.AppendOptions{})
	r.start()
	r.expect("fresh", "read elsewhere", "header of huge")
	if mails, _ := r.Count("INBOX"); mails != 5 || r.log.String() != "" {
		t.Errorf("%d mails are left of 5; log: %s", mails, r.log.String())
	}
}

func TestMailStaysUnreadUntilItIsStored(t *testing.T) {
	r := newRig(t)
	var failures atomic.Int32
	r.before = func(*Batch) error {
		if _, unread := r.Count("INBOX"); unread != 1 {
			t.Error("the mail was marked read before it was stored")
		}
		if failures.Add(1) <= 2 {
			return errors.New("disk full")
		}
		return nil
	}
	r.deliver("question", 0)
	r.start()
	r.expect("question")
	r.expectUnread(0)
	if r.log.Count("disk full") != 1 {
		t.Errorf("want one line about the disk:\n%s", r.log.String())
	}
}

func TestChangedUIDValidity(t *testing.T) {
	r := newRig(t)
	r.cursor = Cursor{Validity: 99, UID: 50, Arrived: time.Now().Add(-72 * time.Hour)}
	r.deliver("taken long ago", 80*time.Hour, imap.FlagSeen)
	r.Deliver("Subject: migrated\r\nDate: Mon, 01 Jan 2024 10:00:00 +0000\r\n\r\nBody", imap.AppendOptions{Flags: []imap.Flag{imap.FlagSeen}})
	r.deliver("came while we were off", 48*time.Hour)
	r.deliver("read elsewhere", time.Hour, imap.FlagSeen)
	r.start()
	r.expect("came while we were off", "read elsewhere")
	r.deliver("new", 0)
	r.expect("came while we were off", "read elsewhere", "new")
}

func TestAMailThatCannotBeFetchedBlocksNothingAndIsNotLost(t *testing.T) {
	r := newRig(t)
	r.cursor = Cursor{Validity: 1}
	r.Broken.Store(2)
	for _, subject := range []string{"first", "damaged", "third"} {
		r.deliver(subject, 0)
	}
	stop := r.start()
	r.expect("first", "third")
	stop()
	if r.cursor.UID != 1 {
		t.Fatalf("the cursor is at %d, past the mail that is still to come", r.cursor.UID)
	}
	r.Broken.Store(0)
	r.start()
	r.expect("first", "third", "damaged", "third")
}

func TestPostponedMailComesAgain(t *testing.T) {
	r := newRig(t)
	postponed := 0
	r.before = func(batch *Batch) error {
		if subject(batch.Mails[0]) == "later" && postponed < 2 && batch.Postpone(batch.Mails[0]) {
			postponed++
		}
		return nil
	}
	r.deliver("later", 0)
	r.deliver("now", 0)
	r.start()
	r.expect("now", "later")
}

func TestAServerThatHangs(t *testing.T) {
	r := newRig(t)
	r.Server.Timeout = 500 * time.Millisecond
	r.deliver("before", 0)
	r.start()
	r.expect("before")
	r.expectUnread(0)

	r.Mute.Store(true)
	r.deliver("meanwhile", 0)
	mailtest.Eventually(t, "a complaint", func() bool { return r.log.Count("stopped answering") > 0 })
	r.Mute.Store(false)
	r.expect("before", "meanwhile")
	mailtest.Eventually(t, "the all-clear", func() bool { return r.log.Count("taking in mail again") > 0 })
}

func TestAWrongPasswordIsReportedOnceAndNotTriedAgainSoon(t *testing.T) {
	r := newRig(t)
	r.Server.Password = mailtest.Secret("wrong horse")
	r.start()
	mailtest.Eventually(t, "a complaint", func() bool { return r.log.Count("check the username and password") > 0 })
	time.Sleep(2 * time.Second) // Any other failure is retried twice in this time.
	if r.Logins.Load() != 1 || r.log.Count("\n") != 1 || r.log.Count("wrong horse") > 0 {
		t.Errorf("%d logins; log:\n%s", r.Logins.Load(), r.log.String())
	}
}

func TestUrgentMailOvertakesASlowBatch(t *testing.T) {
	r := newRig(t)
	r.before = func(batch *Batch) error {
		if subject(batch.Mails[0]) == "slow" {
			r.deliver("question", 0)
			r.deliver("Re: STATUS", 0)
			mailtest.Eventually(t, "the urgent mail", func() bool {
				r.mutex.Lock()
				defer r.mutex.Unlock()
				return len(r.urgents) > 0
			})
		}
		return nil
	}
	r.deliver("slow", 0)
	r.deliver("status, read before the first start", 0, imap.FlagSeen)
	r.start()
	r.expect("slow", "question", "Re: STATUS")
	if !slices.Equal(r.urgents, []string{"Re: STATUS"}) {
		t.Errorf("offered out of turn: %q", r.urgents)
	}
}
