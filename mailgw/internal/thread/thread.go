// Package thread reads a stored thread, and keeps its history private: a mail, or an answer drawn from it, is
// shown only to readers who were all on it.
package thread

import (
	"math"
	"slices"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/prompt"
	"nightmail/mailgw/internal/rules"
)

// Thread is the questions and context of a thread, and their jobs, oldest first.
type Thread struct {
	Mails []Mail
	Jobs  []jobs.Job

	answers map[int64]jobs.Answer
	// asking is the job that the thread is read for, if any.
	asking int64
}

// Mail is a stored mail that may enter a prompt.
type Mail struct {
	ID, Job  int64
	Audience Audience
	Received time.Time
	Note
}

// Load reads a thread. Number zero is the empty one.
func Load(tx *jobs.Tx, id int64) (t Thread, err error) {
	if id == 0 {
		return t, nil
	}
	stored, err := tx.Thread(id)
	if err != nil {
		return t, err
	}
	for _, m := range stored {
		if len(m.Details) == 0 {
			continue
		}
		note, err := decodeNote(m.Details)
		if err != nil {
			return t, err
		}
		t.Mails = append(t.Mails, Mail{ID: m.ID, Job: m.Job, Audience: m.Audience, Received: m.Received, Note: note})
	}
	if t.Jobs, err = tx.Jobs(id); err != nil {
		return t, err
	}
	t.answers = map[int64]jobs.Answer{}
	for _, job := range t.Jobs {
		if job.State == jobs.Done {
			if t.answers[job.ID], err = tx.Answer(job.ID); err != nil {
				return t, err
			}
		}
	}
	return t, nil
}

// Questions gives the mails that make up a job.
func (t Thread) Questions(job int64) []Mail {
	return slices.DeleteFunc(slices.Clone(t.Mails), func(m Mail) bool { return m.Job != job })
}

// For gives the thread as a job reads it, up to the next question that is still open. The job's own comes last.
func (t Thread) For(job int64) Thread {
	end := 0
	for i, m := range t.Mails {
		if _, answered := t.answers[m.Job]; m.Job == job || end == i && (m.Job == 0 || answered) {
			end = i + 1
		}
	}
	t.Mails, t.asking = t.Mails[:end], job
	return t
}

// Step is a turn of a conversation, and where it is stored: in a mail or as a job's answer.
type Step struct {
	prompt.Turn
	Mail, Job int64
}

// inOrder moves each job's newest question behind all that its prompt drew on, such as context that came while it
// waited: the model is to answer the question, and not an aside. It also gives those questions by job.
func (t Thread) inOrder() (mails []Mail, newest map[int64]int64) {
	newest, finished := map[int64]int64{}, map[int64]int64{}
	for _, m := range t.Mails {
		newest[m.Job] = m.ID
	}
	for _, job := range t.Jobs {
		finished[job.ID] = job.Finished.UnixMilli()
	}
	rank := func(m Mail) []int64 {
		switch sources := t.answers[m.Job].Sources; {
		case m.Job == 0 || newest[m.Job] != m.ID:
		case m.Job == t.asking:
			return []int64{math.MaxInt64}
		case len(sources) > 0:
			return []int64{slices.Max(sources), finished[m.Job]}
		}
		return []int64{m.ID}
	}
	return slices.SortedStableFunc(slices.Values(t.Mails), func(a, b Mail) int { return slices.Compare(rank(a), rank(b)) }), newest
}

// Conversation gives what the readers may see. An answer follows its question, whatever came in between, so that
// a thread's prompt only ever grows at its end.
//
// An answer needs no look at its sources: its audience were all on each of them.
func (t Thread) Conversation(readers Audience) []Step {
	mails, newest := t.inOrder()
	var steps []Step
	for _, m := range mails {
		answer := t.answers[m.Job]
		answered := newest[m.Job] == m.ID && answer.Finish != "" && Audience(answer.Audience).Includes(readers)
		continued := slices.IndexFunc(steps, func(s Step) bool { return s.Job != 0 && s.Job == answer.Continues })
		if answered && continued >= 0 {
			steps[continued] = answerStep(m.Job, answer)
			continue
		}
		if m.Audience.Includes(readers) {
			steps = append(steps, Step{Turn: m.Turn(), Mail: m.ID})
		}
		if answered {
			steps = append(steps, answerStep(m.Job, answer))
		}
	}
	return steps
}

func answerStep(job int64, a jobs.Answer) Step {
	return Step{Job: job, Turn: prompt.Turn{Answer: &prompt.Answer{Reasoning: a.Reasoning, Content: a.Content, Generated: a.Generated}}}
}

// Turn is the mail as the model reads it.
func (m Mail) Turn() prompt.Turn {
	return prompt.Turn{Name: m.From.Name, Address: m.From.Address, Subject: m.Topic, Received: m.Received, Body: m.Body, Images: m.Images}
}

// Repeats counts the questions since a time in which someone wrote the same text as in the note.
func (t Thread) Repeats(note Note, since time.Time) (count int) {
	for _, m := range t.Mails {
		if m.Job != 0 && m.From == note.From && m.Text == note.Text && m.Received.After(since) {
			count++
		}
	}
	return count
}

// Facts tells the rules about the thread. Quotes are dropped only if everyone on the new mail has their source,
// since then every prompt that holds the mail holds the source too.
func (t Thread) Facts(place Place, audience Audience) rules.Thread {
	facts := rules.Thread{Joined: len(t.Jobs) > 0, Answered: len(t.Jobs) > 0, RepliesToBot: place.RepliesToBot}
	for _, step := range t.Conversation(audience) {
		if step.Answer != nil {
			facts.Known = append(facts.Known, step.Answer.Content)
		} else {
			facts.Known = append(facts.Known, step.Body)
		}
	}
	return facts
}
