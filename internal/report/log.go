package report

import (
	"cmp"
	"errors"
	"fmt"

	"nightmail/jobs"
)

// Mail is a received mail, and what became of its job if it has one.
type Mail struct {
	jobs.Message
	Outcome string `json:"outcome,omitempty"`
}

// RecentMail gives the latest mail, from one sender if that is set, oldest first.
func RecentMail(tx *jobs.Tx, from string, limit int) ([]Mail, error) {
	messages, err := tx.Messages(jobs.Filter{From: from}, limit)
	if err != nil {
		return nil, err
	}
	mail := make([]Mail, len(messages))
	for i, message := range messages {
		mail[i].Message = message
		job, err := tx.Job(message.Job)
		if err == nil {
			mail[i].Outcome = outcome(job)
		} else if !errors.Is(err, jobs.ErrNoJob) {
			return nil, err
		}
	}
	return mail, nil
}

// Log prints each mail with its decision and reason.
func (p Printer) Log(mail []Mail) error {
	var out page
	if len(mail) == 0 {
		out.line("No mail has been taken in.")
		return p.print(&out)
	}
	rows := [][]string{{"RECEIVED", "FROM", "SUBJECT"}}
	for _, m := range mail {
		rows = append(rows, []string{p.when(m.Received), shorten(cmp.Or(m.From, "-")), shorten(m.Subject)},
			[]string{m.Action + ": " + m.Reason})
		if m.Outcome != "" {
			rows = append(rows, []string{fmt.Sprintf("job %d: %s", m.Job, m.Outcome)})
		}
	}
	out.table(rows)
	return p.print(&out)
}
