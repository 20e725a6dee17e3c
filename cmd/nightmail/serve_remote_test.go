package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-message/mail"

	"nightmail/internal/config"
	"nightmail/internal/demo"
	"nightmail/internal/toy"
	"nightmail/jobs"
)

const (
	toySection    = "[model]\ndirs = ['toy']\nbackend = 'cpu'\n"
	officeSection = "[postoffice]\nimap_listen = '127.0.0.1:0'\nsmtp_listen = '127.0.0.1:0'\n[answer]\nreceipts = false\n"
)

// runToyService serves the given sections until the test ends. Beside the config lie the toy and a file "token".
func runToyService(t *testing.T, sections string) *service {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "config.toml")
	if err := errors.Join(
		toy.Extract(filepath.Join(dir, "toy")),
		os.WriteFile(filepath.Join(dir, "token"), []byte("open sesame\n"), 0o600),
		os.WriteFile(file, []byte("address = 'bot@demo.test'\ndata_dir = 'data'\n"+sections), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	s, err := openService(t.Context(), cfg, slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- s.run(t.Context()) }()
	t.Cleanup(func() {
		if err := errors.Join(<-stopped, s.close()); err != nil {
			t.Error(err)
		}
	})
	return s
}

// askByMail returns the reply to a new user's question.
func askByMail(t *testing.T, s *service, user, subject, text string) string {
	t.Helper()
	client := demo.Client{IMAPAddress: s.office.IMAPAddress, SMTPAddress: s.office.SMTPAddress, User: mail.Address{Address: user}, Password: demoPassword}
	if err := s.office.Store.AddUser(user, demoPassword); err != nil {
		t.Fatal(err)
	}
	if _, err := client.Send(mail.Address(s.cfg.Address), subject, text); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), demoPatience+time.Minute)
	defer cancel()
	var shown strings.Builder
	if reply, err := client.Await(ctx); err != nil || demo.Show(&shown, reply) != nil {
		t.Fatalf("no readable reply: %v", err)
	}
	return shown.String()
}

func TestOneNightmailAsAnothersRemote(t *testing.T) {
	far := runToyService(t, toySection+"[http]\nlisten = '127.0.0.1:0'\ntoken_file = 'token'\n")
	remoteSection := fmt.Sprintf("[remote]\nurl = '%s/v1'\nmodel = 'some name'\napi_key_command = 'cat token'\n", far.web.URL())
	remoteOnly, both := runToyService(t, officeSection+remoteSection), runToyService(t, officeSection+remoteSection+toySection)
	for i, c := range []struct {
		near    *service
		subject string
		// asked counts the requests that have reached the remote model by then.
		asked int
	}{{both, "A question", 0}, {both, "[quick] A question", 1}, {remoteOnly, "A question", 2}} {
		reply := askByMail(t, c.near, fmt.Sprintf("user%d@demo.test", i), c.subject, "What is the capital of France?")
		if !strings.Contains(reply, "The capital of France is Paris.") || !strings.Contains(reply, far.work.Local.Info().Name) {
			t.Errorf("mail %d lacks the answer, or the name of the model that gave it:\n%s", i, reply)
		}
		var status jobs.Status
		err := far.store.View(t.Context(), func(tx *jobs.Tx) (err error) { status, err = tx.Status("", 10); return err })
		if err != nil || len(status.Jobs) != c.asked {
			t.Errorf("after mail %d the remote model has had %d jobs, want %d; %v", i, len(status.Jobs), c.asked, err)
		}
	}
}

func TestMailOutlastsARemoteModelsFaults(t *testing.T) {
	var wasCut atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const event = `data: {"choices":[{"delta":{"content":%q},"finish_reason":%q}]}` + "\n\n"
		switch body, _ := io.ReadAll(r.Body); {
		case strings.Contains(string(body), "novel"):
			http.Error(w, `{"error":{"message":"This model's maximum context length is 8 tokens."}}`, http.StatusBadRequest)
		case strings.Contains(string(body), "essay"):
			fmt.Fprintf(w, event, "It began", "length")
		case !wasCut.Swap(true):
			fmt.Fprintf(w, event, "A false start", "")
		default:
			fmt.Fprintf(w, event, "The whole answer.", "stop")
		}
	}))
	t.Cleanup(server.Close)
	s := runToyService(t, officeSection+fmt.Sprintf("[remote]\nurl = %q\nmodel = 'mock'\n", server.URL))
	for topic, want := range map[string]string{"letter": "The whole answer.", "essay": "length limit", "novel": "less text"} {
		reply := askByMail(t, s, topic+"@demo.test", "A question", "Can you write a "+topic+"?")
		if words := strings.Join(strings.Fields(reply), " "); !strings.Contains(words, want) || strings.Contains(words, "false start") {
			t.Errorf("%s: want %q in\n%s", topic, want, reply)
		}
	}
}
