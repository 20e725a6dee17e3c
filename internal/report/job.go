package report

import (
	"fmt"
	"strings"

	"nightmail/internal/llm"
	"nightmail/jobs"
)

// Job prints the facts about a job.
func (p Printer) Job(job jobs.Job, answer jobs.Answer) error {
	var out page
	out.line("Job %d from %s: %s", job.ID, job.From, job.Subject)
	out.line("%s; %d tokens, %d of them thought, in %s.", outcome(job), job.Tokens, job.ThoughtTokens, took(job))
	switch {
	case job.State == jobs.Done && answer.Finish == "":
		out.line("The answer drew on a person's mail that has been forgotten, and was removed with it.")
	case answer.Finish == llm.FinishLength:
		out.line("The answer stops at the token limit.")
	case job.Cut != "":
		out.line("Its thinking was cut short (%s).", job.Cut)
	case job.State != jobs.Done && answer.Content == "":
		out.line("There is no response so far; --reasoning prints the thought.")
	}
	out.line("")
	return p.print(&out)
}

// Answer prints a job's response, after its thought if that is wanted.
func (p Printer) Answer(answer jobs.Answer, reasoning bool) error {
	var out page
	if reasoning && answer.Reasoning != "" {
		fmt.Fprintf(&out, "%s\n\n---\n\n", strings.TrimRight(printable(answer.Reasoning), "\n"))
	}
	if answer.Content != "" {
		fmt.Fprintln(&out, strings.TrimRight(printable(answer.Content), "\n"))
	}
	return p.print(&out)
}

// outcome says in a few words what has become of a job and its reply.
func outcome(job jobs.Job) string {
	text := string(job.State)
	if job.Note != "" {
		text += " (" + job.Note + ")"
	}
	if job.Delivery != "" {
		text += ", reply " + job.Delivery
	}
	if job.DeliveryNote != "" {
		text += " (" + job.DeliveryNote + ")"
	}
	return text
}
