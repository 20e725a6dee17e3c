package intake

import (
	"context"
	"fmt"
	"time"

	"nightmail/internal/llm"
	"nightmail/jobs"
	"nightmail/mailgw/internal/answer"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/reply"
	"nightmail/mailgw/internal/rules"
	"nightmail/mailgw/internal/thread"
)

// judge decides about a mail and changes nothing.
func (in *Intake) judge(ctx context.Context, it *item) error {
	m := it.message
	var history thread.Thread
	err := in.Store.View(ctx, func(tx *jobs.Tx) (err error) {
		if err = it.checkSeen(tx); err != nil || it.seen {
			return err
		}
		if it.place, err = thread.Locate(tx, m); err != nil {
			return err
		}
		history, err = thread.Load(tx, it.place.Thread)
		return err
	})
	if err != nil || it.seen {
		return err
	}
	it.audience = in.audience(m)
	if it.decision, err = rules.Decide(ctx, m, in.Policy, history.Facts(it.place, it.audience)); err != nil {
		return err
	}
	it.note = thread.NewNote(m, it.decision)
	if it.decision.Action == rules.Answer {
		in.planJob(it, history)
	}
	return nil
}

// audience is everyone who was on a mail, or is sent its answer at the sender's wish.
func (in *Intake) audience(m *message.Message) thread.Audience {
	to, cc := in.Policy.Recipients(m)
	var people []message.Address
	for _, list := range [][]message.Address{{m.From}, m.To, m.Cc, to, cc} {
		for _, address := range list {
			if !in.Policy.IsBot(address) {
				people = append(people, address)
			}
		}
	}
	return thread.NewAudience(people)
}

// planJob sizes a question, and refuses one that no prompt could hold.
func (in *Intake) planJob(it *item, history thread.Thread) {
	d, from := it.decision, it.message.From
	backend, model := in.backend(d.Quick)
	if d.Quick && in.Remote == nil {
		it.note.Remarks = append(it.note.Remarks, "No quick model is set up here, so [quick] has no effect.")
	}
	answer.DropUnreadableImages(model, &it.note)

	visible := history.Conversation(it.note.Readers())
	size := in.Answers.Measure(model, d.Effort, visible, thread.Mail{Note: it.note, Received: it.received})
	if size.Alone > size.Limit {
		it.refuse(fmt.Sprintf("it has %d tokens, and answer.max_prompt_tokens or the model allows %d", size.Alone, size.Limit),
			fmt.Sprintf("Your mail is too long for me: with its attachments it comes to about %s, and I can read %s. "+
				"Please send only the part that matters.", reply.Count(size.Alone, "token"), reply.Count(size.Limit, "token")))
		return
	}
	it.room = size.Limit - size.Alone
	it.withheld = len(history.Conversation(thread.Audience{from.Mailbox()})) - len(visible)
	if it.place.RepliesToBot && !d.Continue && len(d.Attachments) == 0 {
		it.repeats = history.Repeats(it.note, it.received.Add(-limitPeriod))
	}
	it.spec = jobs.Spec{
		From: from.Mailbox(), Subject: it.message.Subject, Backend: backend, Effort: d.Effort,
		Deadline: in.deadline(it), PromptTokens: size.New, MaxTokens: in.Answers.MaxTokens,
	}
}

func (in *Intake) backend(quick bool) (jobs.Backend, llm.Model) {
	if in.Local == nil || quick && in.Remote != nil {
		return jobs.Remote, in.Remote
	}
	return jobs.Local, in.Local
}

// deadline counts a tag from the mail's arrival. The owner's daily time counts from now, or a night with the lid
// closed would leave every question without time to think.
func (in *Intake) deadline(it *item) time.Time {
	since := it.received
	if arrived := it.mail.Arrived; it.decision.Deadline != "" && !arrived.IsZero() && arrived.Before(since) {
		since = arrived
	}
	return in.Deadlines.Deadline(it.message.Subject, since)
}
