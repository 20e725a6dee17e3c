package intake

import (
	"cmp"
	"slices"
	"strings"

	"nightmail/jobs"
	"nightmail/mailgw/internal/command"
	"nightmail/mailgw/internal/reply"
	"nightmail/mailgw/internal/rules"
	"nightmail/mailgw/internal/thread"
)

// start is what is kept of a mail that enters no prompt, so that strangers cannot fill the disk. The mailbox
// keeps all of it.
func start(raw []byte) []byte { return raw[:min(len(raw), 64<<10)] }

// record stores a judged mail and acts on it.
func (in *Intake) record(tx *jobs.Tx, it *item) (err error) {
	if err := it.checkSeen(tx); err != nil || it.seen {
		return err
	}
	if err := in.applyLimits(tx, it); err != nil {
		return err
	}
	m := it.message
	stored := jobs.Message{MessageID: m.ID, From: m.From.Mailbox(), Subject: m.Subject, Received: it.received, Raw: start(it.mail.Raw)}
	if it.decision.Action == rules.Ignore {
		stored.Digest, err = it.exact, recordBounce(tx, it)
	} else {
		err = in.act(tx, it)
		stored.Digest, stored.Thread, stored.Job, stored.Audience = it.content, it.place.Thread, it.job, it.audience
	}
	if err == nil && (it.decision.Action == rules.Answer || it.decision.Action == rules.Context) {
		stored.Raw = it.mail.Raw
		stored.Details, err = it.note.Encode()
	}
	if err == nil {
		stored.Action, stored.Reason = string(it.decision.Action), it.decision.Reason
		_, err = tx.AddMessage(stored)
	}
	return err
}

func (in *Intake) act(tx *jobs.Tx, it *item) (err error) {
	if it.place.Thread == 0 {
		if it.place.Thread, err = tx.NewThread(); err != nil {
			return err
		}
	}
	switch action := it.decision.Action; {
	case action == rules.Refuse, it.capped:
		return in.notify(tx, it, jobs.KindRefusal, reply.Literal(it.decision.Refusal))
	case action == rules.Answer:
		return queue(tx, it)
	case action == rules.Command:
		return in.obey(tx, it)
	}
	return nil
}

func queue(tx *jobs.Tx, it *item) (err error) {
	it.spec.Thread = it.place.Thread
	if it.joined, err = canJoin(tx, it); err != nil {
		return err
	}
	if it.joined {
		it.job, err = tx.Join(it.spec)
	} else {
		it.job, err = tx.AddJob(it.spec)
	}
	return err
}

// canJoin looks for the asker's waiting job. A mail that would push that job's question out of the prompt, by its
// length or by bringing in a new reader, makes a job of its own.
func canJoin(tx *jobs.Tx, it *item) (bool, error) {
	threadJobs, err := tx.Jobs(it.spec.Thread)
	if err != nil {
		return false, err
	}
	for _, job := range slices.Backward(threadJobs) {
		if job.From != it.spec.From || job.Backend != it.spec.Backend || job.State != jobs.Queued || !job.Started.IsZero() {
			continue
		}
		questions, err := tx.Messages(jobs.Filter{Thread: job.Thread, Job: job.ID}, 1<<20)
		hidden := slices.ContainsFunc(questions, func(m jobs.Message) bool { return !thread.Audience(m.Audience).Includes(it.note.Readers()) })
		return !hidden && job.PromptTokens <= it.room, err
	}
	return false, nil
}

func (in *Intake) obey(tx *jobs.Tx, it *item) error {
	d, from := it.decision, it.message.From
	text, err := command.Command{
		Name: d.Command, Argument: d.Argument, From: from.Mailbox(), Admin: in.Policy.IsAdmin(from),
		Thread: it.place.Thread, InThread: d.InThread, Quick: in.Local != nil && in.Remote != nil, Writer: in.Writer,
	}.Run(tx)
	if err != nil {
		return err
	}
	if it.early && d.Command != "help" {
		text += "\n\nI am still reading mail that came before this one, so a question sent just now may be missing."
	}
	return in.notify(tx, it, jobs.KindCommand, text)
}

func (in *Intake) notify(tx *jobs.Tx, it *item, kind jobs.Kind, markdown string) error {
	mail, err := in.Writer.Notice(kind, it.note, markdown)
	if err != nil {
		return err
	}
	mail.Thread = it.place.Thread
	return tx.Send(mail)
}

func recordBounce(tx *jobs.Tx, it *item) error {
	bounce := it.message.Bounce
	if bounce == nil {
		return nil
	}
	id, err := thread.Bounced(tx, bounce)
	if err != nil || id == "" {
		return err
	}
	why := cmp.Or(bounce.Diagnostic, "no reason given")
	if len(bounce.Recipients) > 0 {
		why = strings.Join(bounce.Recipients, ", ") + ": " + why
	}
	it.bounced, it.decision.Reason = true, "it reports that one of our replies bounced"
	return tx.RecordBounce(id, why)
}
