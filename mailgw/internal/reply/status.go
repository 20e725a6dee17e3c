package reply

import (
	"fmt"
	"strings"

	"nightmail/jobs"
)

const (
	maxListedJobs   = 50
	maxSubjectRunes = 80
)

// JobList words jobs as a Markdown list, which reads better than a table on a phone.
func (w Writer) JobList(list []jobs.Job, withSenders bool) string {
	var lines []string
	for _, job := range list[:min(len(list), maxListedJobs)] {
		name := fmt.Sprintf("“%s”", Literal(shorten(job.Subject, maxSubjectRunes)))
		if withSenders {
			name += " from " + Literal(job.From)
		}
		lines = append(lines, fmt.Sprintf("- **Job %d**, %s: %s.", job.ID, name, strings.Join(w.standing(job), ", ")))
	}
	if len(list) > maxListedJobs {
		lines = append(lines, "- And "+Count(len(list)-maxListedJobs, "other job")+".")
	}
	return strings.Join(lines, "\n")
}

func (w Writer) standing(job jobs.Job) []string {
	facts := []string{string(job.State)}
	add := func(known bool, fact string) {
		if known {
			facts = append(facts, fact)
		}
	}
	unfinished := job.Finished.IsZero()
	add(job.State == jobs.Queued, place(job))
	add(unfinished && (job.Tokens > 0 || job.State == jobs.Running), Count(job.Tokens, "token")+" so far")
	add(job.TokensPerSecond > 0, speed(job.TokensPerSecond))
	add(!job.Expected.IsZero(), "expected "+w.expected(job.Expected))
	add(unfinished && job.Expected.IsZero(), "no estimate of the time yet")
	add(job.Late, "too late for the deadline of "+w.moment(job.Deadline))
	add(!unfinished, w.moment(job.Finished))
	add(job.State == jobs.Done, Count(job.Tokens, "token"))
	add(job.Note != "", Literal(shorten(job.Note, 200)))
	if job.State == jobs.Done {
		add(job.Delivery == "pending", "the answer is on its way")
		add(job.Delivery == "failed", "but the answer could not be sent")
		add(job.Delivery == "bounced", "but the answer bounced")
		add(job.DeliveryNote != "", "the mail server said: "+Literal(shorten(job.DeliveryNote, 200)))
	}
	return facts
}

func speed(tokensPerSecond float64) string {
	if tokensPerSecond >= 10 {
		return fmt.Sprintf("%.0f tokens/s", tokensPerSecond)
	}
	return fmt.Sprintf("%.2g tokens/s", tokensPerSecond)
}
