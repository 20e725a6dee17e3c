package jobs

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"nightmail/jobs/internal/schema"
)

var writeFixture = flag.Bool("write-fixture", false, "write testdata/versionN for a new version of the schema")

func fixture(version int) string { return filepath.Join("testdata", fmt.Sprint("version", version)) }

// Each released version has a database in testdata, as a killed process left it. None is ever written again.
func TestDataOfEveryVersionGoesOn(t *testing.T) {
	versions := len(schema.Migrations())
	for version := 1; version <= versions; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			simulate(t, func(t *testing.T, o *office) {
				if *writeFixture && version == versions {
					o.writeFixture(fixture(version))
				}
				dir := t.TempDir()
				must(t, os.CopyFS(dir, os.DirFS(fixture(version))))
				newOffice(t, dir).goOnFromFixture()
			})
		})
	}
}

// writeFixture leaves one job delivered with its thought cut, one unsent, one in mid-answer and one waiting.
func (o *office) writeFixture(dir string) {
	o.maxTokens = 100
	o.onSend = func(mail Outgoing, beforeDot func() error) (Delivery, error) {
		if mail.Job == 2 {
			return Delivery{}, errors.Join(beforeDot(), errors.New("connection reset"))
		}
		return Delivery{}, nil
	}
	o.update(func(tx *Tx) error { return tx.SetCursor("INBOX", Cursor{7, 4, time.UnixMilli(1000)}) })
	o.serveLocal(slowModel())
	o.await(o.ask(Spec{}, "80 10"))
	o.await(o.ask(Spec{From: "bob"}, "unsent"))
	o.ask(Spec{}, "30 20")
	o.ask(Spec{Thread: 2, From: "bob"}, "waiting")
	time.Sleep(45 * time.Second)
	must(o.t, Backup(o.t.Context(), o.dir, dir))
}

func (o *office) goOnFromFixture() {
	if cursor := view(o, func(tx *Tx) (Cursor, error) { return tx.Cursor("INBOX") }); cursor.UID != 4 {
		o.t.Errorf("%+v", cursor)
	}
	journaled, model := o.job(3).Tokens, slowModel()
	o.suspend(time.Hour)
	o.serveLocal(model)
	o.await(3)
	o.await(4)
	if made := model.Stats().Generated; journaled == 0 || made != o.job(3).Tokens-journaled+o.job(4).Tokens {
		o.t.Errorf("made %d tokens after %d", made, journaled)
	}
	continued := o.answer(o.await(o.ask(Spec{Thread: 1}, "continue")).ID)
	var sent []string
	for _, mail := range o.sent {
		sent = append(sent, string(mail.Raw))
	}
	slices.Sort(sent)
	if !slices.Equal(sent, []string{filler(10) + ".", filler(20) + ".", "Re unsent.", "Re waiting."}) ||
		!o.sent[0].Uncertain || continued.Reasoning != filler(80) {
		o.t.Errorf("sent %q; continued to %+v", sent, continued)
	}
}
