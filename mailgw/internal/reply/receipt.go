package reply

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/markup"
	"nightmail/mailgw/internal/thread"
)

// shortWait is the longest that needs no receipt.
const shortWait = 3 * time.Minute

// Receipt is a question just queued.
type Receipt struct {
	Question thread.Note
	// Joined says that the job was already waiting.
	Joined bool
	// Withheld counts the turns that the asker has seen but some of the readers have not.
	Withheld int
}

// Receipt tells the asker when to expect the answer. If that is soon, or unknown, the receipt is held back, and
// goes out only if the job outlasts a short wait.
func (w Writer) Receipt(r Receipt, job jobs.Job) (jobs.Outgoing, error) {
	soon := job.Expected.Before(w.Now().Add(shortWait)) && !job.Late
	text := []string{fmt.Sprintf("I have your question. It is job %d, %s.", job.ID, place(job))}
	if r.Joined {
		text[0] = fmt.Sprintf("I have added this to job %d, %s, and will answer it all in one reply.", job.ID, place(job))
	}
	if soon || job.Expected.IsZero() {
		text = append(text, "I cannot tell yet when the answer will be ready.")
	} else {
		text = append(text, "Expect the answer around "+w.expected(job.Expected)+".")
	}
	if job.Note != "" && !soon {
		text = append(text, "It is held up for now: "+Literal(job.Note)+".")
	}
	if job.Late {
		text = append(text, "**I cannot meet the deadline** of "+w.moment(job.Deadline)+", but will answer as soon as I can.")
	} else if !job.Deadline.IsZero() {
		text = append(text, "The deadline is "+w.moment(job.Deadline)+".")
	}
	document := markup.Document{
		Markdown: fmt.Sprintf("%s\n\nTo call it off, reply `cancel`. To see how far I am, send the subject `status`.", strings.Join(text, " ")),
		Notes:    slices.Clone(r.Question.Remarks),
	}
	if r.Withheld > 0 {
		document.Notes = append(document.Notes, fmt.Sprintf("I leave out %s of this thread that not everyone on your mail was sent. "+
			"What your own mail quotes, I do read.", Count(r.Withheld, "earlier message")))
	}
	mail, err := w.notice(jobs.KindReceipt, r.Question, document)
	if mail.Thread, mail.Job = job.Thread, job.ID; soon {
		mail.NotBefore = w.Now().Add(shortWait)
	}
	return mail, err
}

func place(job jobs.Job) string {
	if job.Position <= 1 {
		return "first in line"
	}
	return "with " + Count(job.Position-1, "job") + " ahead of it"
}
