// Package thread reads a stored thread, and keeps its history private: a mail, or an answer drawn from it, is
// shown only to readers who were all on it.
package thread

import (
	"cmp"
	"maps"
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

// For gives the thread as a job reads it: up to its newest question, with the context that came before any
// later question.
func (t Thread) For(job int64) Thread {
	end := 0
	for i, m := range t.Mails {
		if m.Job == job || m.Job == 0 && end == i {
			end = i + 1
		}
	}
	t.Mails, t.answers = t.Mails[:end], maps.Clone(t.answers)
	if end > 0 {
		t.answers[job] = jobs.Answer{Sources: []int64{t.Mails[end-1].ID}}
	}
	return t
}

// Step is a turn of a conversation, and where it is stored: in a mail or as a job's answer.
type Step struct {
	prompt.Turn
	Mail, Job int64
}

// inOrder moves each job's newest question behind the context that came while the job waited, so that the model
// answers the question and not an aside. It also gives those questions by job.
func (t Thread) inOrder() (mails []Mail, newest map[int64]int64) {
	newest = map[int64]int64{}
	for _, m := range t.Mails {
		newest[m.Job] = m.ID
	}
	position := func(m Mail) int64 {
		if sources := t.answers[m.Job].Sources; newest[m.Job] == m.ID && len(sources) > 0 {
			return 2*max(m.ID, slices.Max(sources)) + 1
		}
		return 2 * m.ID
	}
	return slices.SortedStableFunc(slices.Values(t.Mails), func(a, b Mail) int { return cmp.Compare(position(a), position(b)) }), newest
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
