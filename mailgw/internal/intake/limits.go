package intake

import (
	"fmt"
	"time"

	"nightmail/jobs"
	"nightmail/mailgw/internal/rules"
)

// The limits of a thread in 24 hours. They end a loop with a responder that marks itself in no way.
const (
	limitPeriod        = 24 * time.Hour
	threadReplyLimit   = 30
	threadRepeatLimit  = 8
	threadContextLimit = 200
)

// limit is reached when a filter finds so many stored mails.
type limit struct {
	filter jobs.Filter
	most   int
	// rule is for the sender, and setting for the owner.
	rule, setting string
}

// applyLimits refuses the first mail over a limit and ignores those after it: silence is what ends a loop.
func (in *Intake) applyLimits(tx *jobs.Tx, it *item) error {
	for _, l := range in.limits(it) {
		l.filter.Since = it.received.Add(-limitPeriod)
		count, err := tx.Count(l.filter, l.most+1)
		if err != nil {
			return err
		}
		if count < l.most {
			continue
		}
		reason := fmt.Sprintf("over the limit of %s in 24 hours%s", l.rule, l.setting)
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
	return fmt.Sprintf("I have not acted on this mail: I take at most %s in 24 hours, in case I am talking to another program. "+
		"%s I will not reply to further mail over this limit.", l.rule, advice)
}

// limits counts a person's commands apart from their questions, so that one who has asked too much can cancel.
func (in *Intake) limits(it *item) (limits []limit) {
	from, thread, action := it.message.From.Mailbox(), it.place.Thread, it.decision.Action
	add := func(applies bool, l limit, counted ...rules.Action) {
		for _, action := range counted {
			l.filter.Actions = append(l.filter.Actions, string(action))
		}
		if applies {
			limits = append(limits, l)
		}
	}
	bySender := func(what string) limit {
		return limit{jobs.Filter{From: from}, in.SenderLimit, fmt.Sprint(in.SenderLimit, what), " (access.daily_limit)"}
	}
	byThread := func(most int, what string) limit {
		return limit{jobs.Filter{Thread: thread}, most, fmt.Sprint(most, what), ""}
	}
	asks, commands := action == rules.Answer || action == rules.Refuse, action == rules.Command
	add(asks, bySender(" questions from one person"), rules.Answer, rules.Refuse)
	add(commands, bySender(" commands from one person"), rules.Command)
	if thread == 0 {
		return limits
	}
	add(asks || commands, byThread(threadReplyLimit, " mails in one thread"), rules.Answer, rules.Refuse, rules.Command)
	add(action == rules.Context, byThread(threadContextLimit, " mails as one thread's context"), rules.Context)

	// The repeats are counted already. What remains to ask is whether the sender has been refused yet.
	repeats := byThread(threadRepeatLimit, " replies with the same text in one thread")
	repeats.filter.From, repeats.most = from, 0
	add(it.repeats >= threadRepeatLimit, repeats, rules.Refuse)
	return limits
}
