package statuspage

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nightmail/expertstore"
	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/internal/web"
	"nightmail/jobs"
)

const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fakeEngine struct{ read int64 }

func (*fakeEngine) Plan() string { return "cpu (neon, 12 threads); trunk 101.8GiB in memory" }

func (e *fakeEngine) Stats() expertstore.Stats {
	return expertstore.Stats{Drives: []expertstore.DriveStats{{Dir: "/mnt/ssd1", BytesRead: e.read}, {Dir: `/mnt/"two"`, BytesRead: e.read / 2, Errors: 3}}}
}

// newPage has an ignored mail, and an hour in which the first drive read 3 to 5 GB/s.
func newPage(t *testing.T) *Page {
	store, err := jobs.Open(t.Context(), t.TempDir(), jobs.Options{Exclusive: true})
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	check(t, store.Update(t.Context(), func(tx *jobs.Tx) error {
		_, err := tx.AddMessage(jobs.Message{
			From: "mallory@example.com", Subject: markup, Action: "ignore", Reason: "the sender is not on access.allow",
			Digest: []byte("digest"), Raw: []byte("raw"),
		})
		return err
	}))
	engine := &fakeEngine{}
	p := New(store, engine)
	for i := range 360 {
		engine.read += int64(3+i/120) * 10e9
		p.history.generated.Add(int64(i % 50 / 10))
		p.sample(time.Now().Truncate(time.Hour).Add(time.Duration(i-360) * sampleEvery))
	}
	return p
}

func TestThePageInABrowser(t *testing.T) {
	p := newPage(t)
	server, err := web.Listen("127.0.0.1:0", "", slog.New(slog.DiscardHandler))
	check(t, err)
	p.Register(server.Mux)
	worker := jobs.NewWorker(p.store, jobs.WorkerOptions{Local: p.Count(&llmtest.Model{
		TokenTime: 10 * time.Millisecond,
		Script:    func(llm.Request) (string, string) { return markup, strings.Repeat("The answer grows. ", 5000) },
	})})
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = server.Serve(ctx) })
	running.Go(func() { _ = worker.Run(ctx) })

	b := openBrowser(t, server.URL())
	says := func(id, text string) string {
		return fmt.Sprintf("document.getElementById(%q).innerText.includes(%q)", id, text)
	}
	b.await(says("queue", "Nothing is waiting"))
	for _, subject := range []string{"Why is the sky blue?", markup} {
		request := llm.Request{Messages: []llm.Message{llm.TextMessage(llm.User, subject)}}
		running.Go(func() {
			_, _ = worker.Generate(ctx, jobs.Spec{From: "alice@example.org", Subject: subject}, request, nil)
		})
		b.await(says("queue", subject))
	}
	b.await(strings.Join([]string{
		says("answers", markup), says("answers", "The answer grows. The"), says("mail", markup), says("mail", "access.allow"),
		says("plots", "5 GB/s"), says("machine", "101.8GiB"), `document.querySelectorAll("polyline").length == 3`,
	}, " && "))
	saveScreenshots(t, b)

	b.evaluate(`document.querySelector('[data-url$="2/now"]').click()`)
	b.await(says("answers", "Job 2"))
	b.evaluate(`document.querySelector('[data-url$="2/cancel"]').click()`)
	b.await(says("ended", "cancelled") + " && " + says("answers", "Job 1"))
	b.await(`!window.ran && !document.querySelector("main img, main script") &&
		performance.getEntriesByType("resource").every((entry) => entry.name.startsWith(location.origin))`)
	stop()
	b.await(says("problem", "out of date"))
}

// saveScreenshots also checks that a phone need not scroll sideways. With -artifacts the pictures are kept.
func saveScreenshots(t *testing.T, b *browser) {
	for scheme, width := range map[string]int{"light": 1200, "dark": 390} {
		b.call("Emulation.setDeviceMetricsOverride", map[string]any{"width": width, "height": 1400, "deviceScaleFactor": 1, "mobile": false})
		b.call("Emulation.setEmulatedMedia", map[string]any{"features": []any{map[string]string{"name": "prefers-color-scheme", "value": scheme}}})
		b.await(fmt.Sprintf("innerWidth == %d && document.documentElement.scrollWidth <= innerWidth", width))
		encoded, _ := b.call("Page.captureScreenshot", map[string]any{})["data"].(string)
		picture, err := base64.StdEncoding.DecodeString(encoded)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(t.ArtifactDir(), scheme+".png"), picture, 0o600))
	}
}

func TestRoutes(t *testing.T) {
	mux := http.NewServeMux()
	newPage(t).Register(mux)
	const local, remote = "127.0.0.1:5000", "192.0.2.7:5000"
	for _, c := range []struct {
		method, path, peer, forwarded string
		status                        int
		has                           []string
	}{
		{"GET", "/healthz", remote, "", 200, []string{"ok"}},
		{"GET", "/metrics", remote, "", 200, []string{
			`nightmail_jobs{state="queued"} 0`, `nightmail_drive_errors_total{dir="/mnt/\"two\""} 3`, "nightmail_generated_tokens_total 700",
		}},
		{"GET", "/page/state", local, "", 200, []string{"mallory@example.com"}},
		{"GET", "/page/state", remote, "", 403, nil},
		{"GET", "/page/state", local, "192.0.2.7", 403, nil},
		{"GET", "/", remote, "", 403, []string{"SSH tunnel"}},
		{"POST", "/page/jobs/1/cancel", remote, "", 403, nil},
		{"POST", "/page/jobs/1/cancel", local, "", 404, nil},
		{"POST", "/page/jobs/x/now", local, "", 404, nil},
		{"GET", "/page/jobs/1/cancel", local, "", 405, nil},
	} {
		request, response := httptest.NewRequest(c.method, "http://localhost:8025"+c.path, nil), httptest.NewRecorder()
		request.RemoteAddr = c.peer
		request.Header.Set("X-Forwarded-For", c.forwarded)
		mux.ServeHTTP(response, request)
		body := response.Body.String()
		lacks := slices.ContainsFunc(c.has, func(text string) bool { return !strings.Contains(body, text) })
		if response.Code != c.status || lacks || (c.peer == remote && strings.Contains(body, "mallory")) {
			t.Errorf("%+v: got %d %.300s", c, response.Code, body)
		}
	}
}

func TestTheHistoryIsBounded(t *testing.T) {
	p := New(nil, nil)
	for i := range 2 * keptSamples {
		p.history.generated.Add(5)
		p.sample(time.Unix(0, 0).Add(time.Duration(i) * sampleEvery))
	}
	if points := p.history.plots()[0].Points; len(points) != keptSamples-1 || points[0][1] != 0.5 {
		t.Errorf("%d points, from %v", len(points), points[0])
	}
}
