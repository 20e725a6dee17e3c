// Package statuspage is the owner's view of the service in a browser, with /metrics and /healthz beside it.
package statuspage

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"

	"nightmail/expertstore"
	"nightmail/internal/report"
	"nightmail/internal/web"
	"nightmail/jobs"
)

//go:embed assets
var assets embed.FS

// How much of each list the page gets.
const (
	maxWaiting, maxEnded, maxMail = 100, 10, 20
	// maxTailRunes is the end of a growing answer.
	maxTailRunes = 3000
)

// Engine is the local model.
type Engine interface {
	Plan() string
	Stats() expertstore.Stats
}

// Page serves one service's figures.
type Page struct {
	store *jobs.Store
	// engine is nil without a local model.
	engine  Engine
	history history
}

// New makes a page. Its plots stay empty until Count and Record are used.
func New(store *jobs.Store, engine Engine) *Page { return &Page{store: store, engine: engine} }

// Register adds the routes. Those that show mail or change jobs are for this computer only, since the
// listener's token may be shared with everyone who uses the API.
func (p *Page) Register(mux *http.ServeMux) {
	files, _ := fs.Sub(assets, "assets") // the name is a valid path
	for _, pattern := range []string{"GET /{$}", "GET /page.js", "GET /page.css", "GET /icon.svg"} {
		mux.Handle(pattern, web.LocalOnly(http.FileServerFS(files)))
	}
	mux.Handle("GET /page/state", web.LocalOnly(http.HandlerFunc(p.serveState)))
	mux.Handle("POST /page/jobs/{id}/cancel", web.LocalOnly(p.change((*jobs.Tx).Cancel)))
	mux.Handle("POST /page/jobs/{id}/now", web.LocalOnly(p.change((*jobs.Tx).RunFirst)))
	mux.HandleFunc("GET /metrics", p.serveMetrics)
	mux.HandleFunc("GET /healthz", p.serveHealth)
}

// state is what the page's script draws.
type state struct {
	jobs.Status
	// Waiting counts the unfinished jobs, of which Jobs may hold only the first.
	Waiting int           `json:"waiting"`
	Answers []growing     `json:"answers"`
	Mail    []report.Mail `json:"mail"`
	Plan    string        `json:"plan"`
	Plots   []plot        `json:"plots"`
}

type growing struct {
	Job       int64  `json:"job"`
	Reasoning string `json:"reasoning"`
	Content   string `json:"content"`
}

func (p *Page) serveState(w http.ResponseWriter, r *http.Request) {
	s := state{Plots: p.history.plots()}
	if p.engine != nil {
		s.Plan = p.engine.Plan()
	}
	if err := p.store.View(r.Context(), s.read); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s) // a browser that has gone needs no answer
}

func (s *state) read(tx *jobs.Tx) (err error) {
	if s.Status, err = tx.Status("", maxEnded); err != nil {
		return err
	}
	shown := s.Jobs[:0]
	for _, job := range s.Jobs {
		if job.Finished.IsZero() {
			if s.Waiting++; s.Waiting > maxWaiting && job.State != jobs.Running {
				continue
			}
		}
		shown = append(shown, job)
		if job.State == jobs.Running {
			answer, err := tx.Answer(job.ID)
			if err != nil {
				return err
			}
			s.Answers = append(s.Answers, growing{job.ID, tail(answer.Reasoning), tail(answer.Content)})
		}
	}
	s.Jobs = shown
	s.Mail, err = report.RecentMail(tx, "", maxMail)
	return err
}

func tail(text string) string {
	if runes := []rune(text); len(runes) > maxTailRunes {
		return "…" + string(runes[len(runes)-maxTailRunes:])
	}
	return text
}

func (p *Page) change(action func(*jobs.Tx, int64) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			err = jobs.ErrNoJob
		} else {
			err = p.store.Update(r.Context(), func(tx *jobs.Tx) error { return action(tx, id) })
		}
		switch {
		case err == nil:
			w.WriteHeader(http.StatusNoContent)
		case errors.Is(err, jobs.ErrNoJob):
			http.Error(w, err.Error(), http.StatusNotFound)
		case errors.Is(err, jobs.ErrState):
			http.Error(w, err.Error(), http.StatusConflict)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

// serveHealth says whether the process answers and can read its queue. A server or drive that is away does not
// count: serve outlasts those, and a restart would not help.
func (p *Page) serveHealth(w http.ResponseWriter, r *http.Request) {
	if err := p.store.View(r.Context(), func(tx *jobs.Tx) error {
		_, err := tx.Count(jobs.Filter{}, 1)
		return err
	}); err != nil {
		http.Error(w, "the queue cannot be read", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
