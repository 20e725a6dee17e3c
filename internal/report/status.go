package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightmail/jobs"
)

// Status prints the service, its queue and the jobs that ended last.
func (p Printer) Status(status jobs.Status) error {
	var out page
	if status.Serving {
		out.line("nightmail is serving.")
	} else {
		out.line("nightmail is not serving: nothing moves until 'nightmail serve' runs.")
	}
	for _, model := range status.Models {
		facts := "not timed yet"
		if model.TokensPerSecond > 0 {
			facts = strings.Replace(rate(model.TokensPerSecond), "/s", " tokens a second", 1)
		}
		if model.Paused != "" {
			facts += "; paused: " + model.Paused
		}
		out.line("The %s model is %s: %s.", model.Backend, model.Name, facts)
	}
	for _, note := range status.Notes {
		out.line("%s", note)
	}
	if status.Unsent > 0 {
		out.line("Mails waiting to go out: %d.", status.Unsent)
	}
	firstEnded := slices.IndexFunc(status.Jobs, func(job jobs.Job) bool { return !job.Finished.IsZero() })
	if firstEnded < 0 {
		firstEnded = len(status.Jobs)
	}
	// 'nightmail queue' lists them all.
	const mostWaiting = 60
	out.line("")
	p.queue(&out, status.Jobs[:min(firstEnded, mostWaiting)])
	if firstEnded > mostWaiting {
		out.line("… and %d more: see 'nightmail queue'.", firstEnded-mostWaiting)
	}
	p.ended(&out, status.Jobs[firstEnded:])
	return p.print(&out)
}

// Queue prints unfinished jobs.
func (p Printer) Queue(unfinished []jobs.Job) error {
	var out page
	p.queue(&out, unfinished)
	return p.print(&out)
}

func (p Printer) queue(out *page, unfinished []jobs.Job) {
	if len(unfinished) == 0 {
		out.line("The queue is empty.")
		return
	}
	rows := [][]string{{"JOB", "PLACE", "STATE", "TOKENS", "SPEED", "EXPECTED", "DUE", "FROM", "SUBJECT"}}
	for _, job := range unfinished {
		place, expected := strconv.Itoa(job.Position), p.when(job.Expected)
		if job.Backend == jobs.Remote {
			place += " remote"
		}
		if job.Late {
			expected += " (late)"
		}
		rows = append(rows, []string{fmt.Sprint(job.ID), place, string(job.State), strconv.Itoa(job.Tokens),
			rate(job.TokensPerSecond), expected, p.when(job.Deadline), shorten(job.From), shorten(job.Subject)})
		rows = append(rows, remarks(job)...)
	}
	out.table(rows)
}

func (p Printer) ended(out *page, ended []jobs.Job) {
	if len(ended) == 0 {
		return
	}
	rows := [][]string{{"JOB", "ENDED", "STATE", "TOKENS", "TOOK", "REPLY", "FROM", "SUBJECT"}}
	for _, job := range ended {
		rows = append(rows, []string{fmt.Sprint(job.ID), p.when(job.Finished), string(job.State), strconv.Itoa(job.Tokens),
			took(job), job.Delivery, shorten(job.From), shorten(job.Subject)})
		rows = append(rows, remarks(job)...)
	}
	out.line("")
	out.table(rows)
}

func remarks(job jobs.Job) (rows [][]string) {
	if job.Note != "" {
		rows = append(rows, []string{job.Note})
	}
	if job.DeliveryNote != "" {
		rows = append(rows, []string{"reply " + job.Delivery + ": " + job.DeliveryNote})
	}
	return rows
}

func took(job jobs.Job) string {
	return time.Duration(job.Seconds * float64(time.Second)).Round(time.Second).String()
}
