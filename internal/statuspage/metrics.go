package statuspage

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/VictoriaMetrics/metrics"

	"nightmail/jobs"
)

// serveMetrics writes Prometheus's text format. It names no person and no mail.
func (p *Page) serveMetrics(w http.ResponseWriter, r *http.Request) {
	var status jobs.Status
	if err := p.store.View(r.Context(), func(tx *jobs.Tx) (err error) {
		status, err = tx.Status("", 0)
		return err
	}); err != nil {
		http.Error(w, "the queue cannot be read", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	writeQueue(w, status)
	metrics.WriteCounterUint64(w, "nightmail_generated_tokens_total", uint64(p.history.generated.Load()))
	metrics.WriteCounterUint64(w, "nightmail_prompt_tokens_total", uint64(p.history.prefilled.Load()))
	if p.engine != nil {
		stats := p.engine.Stats()
		metrics.WriteCounterUint64(w, "nightmail_expert_cache_hits_total", uint64(stats.CacheHits))
		metrics.WriteCounterUint64(w, "nightmail_expert_cache_misses_total", uint64(stats.CacheMisses))
		for _, d := range stats.Drives {
			metrics.WriteCounterUint64(w, labelled("nightmail_drive_read_bytes_total", "dir", d.Dir), uint64(d.BytesRead))
		}
		for _, d := range stats.Drives {
			metrics.WriteCounterUint64(w, labelled("nightmail_drive_errors_total", "dir", d.Dir), uint64(d.Errors))
		}
	}
	metrics.WriteProcessMetrics(w)
}

func writeQueue(w io.Writer, status jobs.Status) {
	states, late := map[jobs.State]uint64{}, uint64(0)
	for _, job := range status.Jobs {
		if states[job.State]++; job.Late {
			late++
		}
	}
	for _, state := range []jobs.State{jobs.Queued, jobs.Running} {
		metrics.WriteGaugeUint64(w, labelled("nightmail_jobs", "state", string(state)), states[state])
	}
	metrics.WriteGaugeUint64(w, "nightmail_late_jobs", late)
	metrics.WriteGaugeUint64(w, "nightmail_unsent_mails", uint64(status.Unsent))
	for _, model := range status.Models {
		metrics.WriteGaugeFloat64(w, labelled("nightmail_tokens_per_second", "backend", string(model.Backend)), model.TokensPerSecond)
	}
	for _, model := range status.Models {
		metrics.WriteGaugeUint64(w, labelled("nightmail_paused", "backend", string(model.Backend)), uint64(min(len(model.Paused), 1)))
	}
}

func labelled(name, label, value string) string {
	return fmt.Sprintf(`%s{%s="%s"}`, name, label, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value))
}
