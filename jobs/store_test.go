package jobs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMailAndCursorCommitTogetherOrNotAtAll(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		cursor, digest := Cursor{7, 42, time.UnixMilli(1000)}, []byte{1}
		for _, outcome := range []error{errors.New("interrupted"), nil} {
			err := o.store.Update(t.Context(), func(tx *Tx) error {
				_, err := tx.AddMessage(Message{Digest: digest, Raw: []byte("raw\x00\xff")})
				return errors.Join(err, tx.SetCursor("INBOX", cursor), outcome)
			})
			seen := view(o, func(tx *Tx) (bool, error) { return tx.Seen(digest) })
			moved := view(o, func(tx *Tx) (Cursor, error) { return tx.Cursor("INBOX") }) == cursor
			if want := outcome == nil; (err == nil) != want || seen != want || moved != want {
				t.Errorf("%v: seen %v, moved %v", err, seen, moved)
			}
		}
	})
}

func TestOurOwnMessageIDCannotBeClaimed(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.update(func(tx *Tx) (err error) {
			for thread, id := range []string{"theirs", "theirs", "theirs", "ours", ""} {
				_, added := tx.AddMessage(Message{MessageID: id, Thread: int64(thread)})
				err = errors.Join(err, added)
			}
			return err
		})
		o.post(Outgoing{Kind: KindAnswer, MessageID: "ours", Thread: 9, Job: 5}, "text")
		for id, want := range map[string]Reference{"theirs": {Thread: 1}, "ours": {9, 5, KindAnswer}, "unknown": {}, "": {}} {
			if got := view(o, func(tx *Tx) (Reference, error) { return tx.Lookup(id) }); got != want {
				t.Errorf("%q is %+v", id, got)
			}
		}
	})
}

func TestSecondServeIsRefusedByName(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		_, err := Open(t.Context(), o.dir, Options{Exclusive: true})
		if err == nil || !strings.Contains(err.Error(), o.dir) || !strings.Contains(err.Error(), fmt.Sprint("process ", os.Getpid())) {
			t.Errorf("got %v", err)
		}
		must(t, o.store.Close())
		if o.store = o.open(false); o.status().Serving || NewWorker(o.store, WorkerOptions{}).Run(t.Context()) == nil {
			t.Error("a store that is not exclusive counts as served")
		}
		o.open(true)
	})
}

// eachFile visits everything in the data folder.
func (o *office) eachFile(visit func(path string, mode fs.FileMode, content []byte)) {
	must(o.t, filepath.Walk(o.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // A folder has none.
			visit(path, info.Mode(), content)
		}
		return err
	}))
}

func TestFilesArePrivate(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o = newOffice(t, filepath.Join(o.dir, "odd ?#% name"))
		o.serveLocal(slowModel())
		o.await(o.ask(Spec{}, "hello"))
		must(t, Backup(t.Context(), o.dir, filepath.Join(o.dir, "backup")))
		files := 0
		o.eachFile(func(path string, mode fs.FileMode, _ []byte) {
			if files++; mode.Perm()&0o077 != 0 {
				t.Errorf("%s is %v", path, mode)
			}
		})
		if files != 10 {
			t.Errorf("found %d files", files)
		}
	})
}

func TestForgetLeavesNoTrace(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.store.poll = time.Second
		model := slowModel()
		o.serveLocal(model)
		o.await(o.ask(Spec{From: "carol"}, "unrelated"))
		o.await(o.ask(Spec{From: "alice"}, "the SECRET"))
		derived := o.await(o.ask(Spec{From: "bob", Thread: 2}, "and then")).ID
		running := o.ask(Spec{From: "bob", Thread: 2}, "100 5")
		o.post(Outgoing{Kind: KindCommand, To: []string{"admin"}}, "alice asks about SECRET")
		o.post(Outgoing{Kind: KindCommand, To: []string{"alice"}, NotBefore: time.Now().Add(time.Hour)}, "status of SECRET")
		time.Sleep(time.Minute + time.Second/4)

		gone, err := o.open(false).Forget(t.Context(), "alice")
		if err != nil || gone != (Forgotten{Messages: 1, Jobs: 1, Derived: 2}) || len(o.snapshotFiles()) != 2 {
			t.Errorf("%+v, %v, snapshots %v", gone, err, o.snapshotFiles())
		}
		o.await(running)
		o.eachFile(func(path string, _ fs.FileMode, content []byte) {
			if bytes.Contains(content, []byte("SECRET")) || bytes.Contains(content, []byte("alice")) {
				t.Errorf("a trace is left in %s", path)
			}
		})
		requests := model.Stats().Requests
		if last := fmt.Sprint(requests[len(requests)-1]); strings.Contains(last, "SECRET") || o.answer(running).Content != filler(5) {
			t.Errorf("the running job did not start again without the mail: %s", last)
		}
		if o.answer(derived).Finish != "" || o.answer(1).Content != "Re unrelated" {
			t.Errorf("%+v, %+v", o.answer(derived), o.answer(1))
		}
	})
}

func TestForgetAnswersAgainWhatHadNotGoneOut(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		o.onSend = func(Outgoing, func() error) (Delivery, error) { return Delivery{}, errors.New("down") }
		stop := o.serveLocal(slowModel())
		o.await(o.ask(Spec{From: "alice"}, "first"))
		owed := o.await(o.ask(Spec{From: "bob", Thread: 1}, "second")).ID
		stop()
		_, err := o.store.Forget(t.Context(), "alice")
		must(t, err)
		o.onSend = nil
		o.serveLocal(slowModel())
		o.await(owed)
		o.wantMail("Re second.")
		if sources := o.answer(owed).Sources; !slices.Equal(sources, []int64{2}) {
			t.Errorf("it drew on %v", sources)
		}
	})
}

func TestRetentionRemovesWholeQuietThreads(t *testing.T) {
	simulate(t, func(t *testing.T, o *office) {
		const day = 24 * time.Hour
		o.onSend = func(mail Outgoing, _ func() error) (delivery Delivery, err error) {
			if mail.Job == 3 {
				err = errors.New("down")
			}
			return delivery, err
		}
		o.serve(WorkerOptions{Local: slowModel(), SnapshotBudget: 1 << 20, Retention: 30 * day})
		for _, text := range []string{"quiet", "revived", "unsent"} {
			o.await(o.ask(Spec{}, text))
		}
		o.ask(Spec{Backend: Remote}, "waiting")
		o.update(func(tx *Tx) error { _, err := tx.AddMessage(Message{Action: "ignore"}); return err })
		o.suspend(20 * day)
		o.await(o.ask(Spec{Thread: 2}, "again"))
		o.suspend(20 * day)
		time.Sleep(2 * o.store.poll)

		var threads, jobs []int64
		for _, message := range view(o, func(tx *Tx) ([]Message, error) { return tx.Messages(Filter{}, 10) }) {
			threads = append(threads, message.Thread)
		}
		jobs = view(o, func(tx *Tx) ([]int64, error) { return tx.numbers(`SELECT id FROM jobs ORDER BY id`) })
		if !slices.Equal(threads, []int64{2, 3, 4, 2}) || !slices.Equal(jobs, []int64{2, 3, 4, 5}) || len(o.snapshotFiles()) != 4 {
			t.Errorf("left threads %v, jobs %v, snapshots %v", threads, jobs, o.snapshotFiles())
		}
	})
}
