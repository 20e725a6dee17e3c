package intake

import (
	"fmt"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/rules"
)

// The limits of a thread in 24 hours. They end a loop with a responder that marks itself in no way.
const (
	threadReplyLimit   = 30
	threadContextLimit = 200
)

// limit caps the mail that a filter counts.
type limit struct {
	filter jobs.Filter
	most   int
	// what is counted, for the sender; setting is for the owner.
	what, setting string
}

// applyLimits refuses the first mail over a limit and ignores those after it: silence is what ends a loop.
func (in *Intake) applyLimits(tx *jobs.Tx, it *item) error {
	for _, l := range in.limits(it) {
		l.filter.Since = it.received.Add(-24 * time.Hour)
		count, err := tx.Count(l.filter, l.most+1)
		if err != nil {
			return err
		}
		if count < l.most {
			continue
		}
		reason := fmt.Sprintf("over the limit of %d %s in 24 hours%s", l.most, l.what, l.setting)
		switch {
		case count > l.most || it.decision.Action == rules.Context:
			it.ignore(reason)
			it.capped = false
			return nil
		case it.decision.Action == rules.Command:
			// It counts as a command, so that the next one finds the limit passed.
			it.capped, it.decision.Reason, it.decision.Refusal = true, reason, l.refusal()
		default:
			it.capped = true
			it.refuse(reason, l.refusal())
		}
	}
	return nil
}

func (l limit) refusal() string {
	advice := "Please send it again tomorrow."
	if l.filter.Thread != 0 {
		advice = "Please start a new thread, or send it again tomorrow."
	}
	return fmt.Sprintf("I have not acted on this mail: I take at most %d %s in 24 hours, in case I am talking to another program. "+
		"%s I will not reply to further mail over this limit.", l.most, l.what, advice)
}

// limits counts a person's commands apart from their questions, so that one who has asked too much can cancel.
func (in *Intake) limits(it *item) []limit {
	const answer, refuse, command = string(rules.Answer), string(rules.Refuse), string(rules.Command)
	from, thread := it.message.From.Mailbox(), it.place.Thread
	bySender := limit{jobs.Filter{From: from, Actions: []string{answer, refuse}}, in.SenderLimit, "questions from one person", " (access.daily_limit)"}
	byThread := limit{jobs.Filter{Thread: thread, Actions: []string{answer, refuse, command}}, threadReplyLimit, "mails in one thread", ""}
	switch it.decision.Action {
	case rules.Ignore:
		return nil
	case rules.Context:
		if thread == 0 {
			return nil
		}
		return []limit{{jobs.Filter{Thread: thread, Actions: []string{string(rules.Context)}}, threadContextLimit, "mails kept as one thread's context", ""}}
	case rules.Command:
		bySender.filter.Actions, bySender.what = []string{command}, "commands from one person"
	}
	if thread == 0 {
		return []limit{bySender}
	}
	return []limit{bySender, byThread}
}
