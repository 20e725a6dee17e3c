package reply

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightmail/internal/llm"
	"nightmail/jobs"
	"nightmail/mailgw/internal/markup"
	"nightmail/mailgw/internal/thread"
)

// Answer is a finished job.
type Answer struct {
	Job       jobs.Job
	Output    llm.Output
	Questions []thread.Mail
	// LostReasoning and LostTurns count what the prompt left out to fit its limit.
	LostReasoning, LostTurns int
	AttachReasoning          bool
}

// Answer writes to everyone on the newest question.
func (w Writer) Answer(a Answer) (jobs.Outgoing, error) {
	document := markup.Document{Markdown: a.Output.Content, Notes: a.notes(), Footer: a.footer()}
	if strings.TrimSpace(document.Markdown) == "" {
		document.Markdown = "The model stopped before it had written an answer."
	}
	w.quote(&document, a.Questions...)
	var reasoning string
	if a.AttachReasoning {
		reasoning = strings.TrimSpace(a.Output.Reasoning)
	}
	return w.write(jobs.KindAnswer, a.Questions[len(a.Questions)-1].Reply, document, reasoning)
}

func (a Answer) notes() []string {
	var notes []string
	if a.Output.Finish == llm.FinishLength {
		notes = append(notes, `The answer was cut off at the length limit. Reply "continue" for the rest.`)
	}
	if a.LostTurns > 0 {
		notes = append(notes, fmt.Sprintf("This thread is too long to read whole, so its oldest %s had to be left out.", Count(a.LostTurns, "message")))
	} else if a.LostReasoning > 0 {
		notes = append(notes, fmt.Sprintf("This thread is too long to read whole, so the reasoning behind %s was left out.", Count(a.LostReasoning, "earlier answer")))
	}
	for _, question := range a.Questions {
		notes = append(notes, question.Remarks...)
	}
	return slices.Compact(notes)
}

func (a Answer) footer() string {
	parts := []string{
		a.Output.Model, Count(a.Output.Tokens, "token"),
		duration(time.Duration(a.Job.Seconds * float64(time.Second))), fmt.Sprint("job ", a.Job.ID),
	}
	switch a.Job.Cut {
	case jobs.CutByDeadline:
		parts = append(parts, `thinking was cut short to meet the deadline; reply "continue" to let it go on`)
	case jobs.CutByLength:
		parts = append(parts, `thinking was cut short at the length limit; reply "continue" to let it go on`)
	}
	return strings.Join(parts, " · ")
}

// Failure says why a job has failed for good, and how to try again.
func (w Writer) Failure(question thread.Mail, job jobs.Job, cause error) (jobs.Outgoing, error) {
	advice := fmt.Sprintf("To try again, send me a mail with the subject `retry %d`.", job.ID)
	if errors.Is(cause, llm.ErrContextOverflow) {
		advice = fmt.Sprintf("Ask again with less text or fewer attachments, or, once the limit is raised, send the subject `retry %d`.", job.ID)
	}
	why := Literal(shorten(strings.TrimSuffix(cause.Error(), "."), 600))
	document := markup.Document{Markdown: fmt.Sprintf("Sorry, I could not answer this. Job %d failed: %s.\n\n%s", job.ID, why, advice)}
	w.quote(&document, question)
	return w.notice(jobs.KindFailure, question.Note, document)
}
