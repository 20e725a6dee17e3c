package intake

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"nightmail/jobs"
	"nightmail/mailgw/internal/rules"
	"nightmail/mailgw/internal/transport"
)

// run takes in one batch. Mail is judged outside any transaction, since a document takes seconds to read. As many
// mails as do not depend on each other are stored in one, since each costs a disk flush.
type run struct {
	*Intake
	// postpone has a mail come again later, and reports false once it has waited long enough.
	postpone func(transport.Mail) bool

	items []*item
	// stored counts the leading items that need no further storing.
	stored int
	// troubles are logged only if the store turns out to work, since otherwise they are not the mails' fault.
	troubles []trouble
}

type trouble struct {
	mail      transport.Mail
	cause     error
	postponed bool
}

// take ends its last transaction with finish.
func (r *run) take(ctx context.Context, mails []transport.Mail, finish func(*jobs.Tx) error) error {
	for _, mail := range mails {
		it := &item{mail: mail, received: r.Writer.Now()}
		err := contain(func() error {
			if it.parse(); slices.ContainsFunc(r.items[r.stored:], it.follows) {
				r.flush(ctx)
			}
			return r.judge(ctx, it)
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			r.setAside(it, err)
		case !it.seen && (!it.decision.Temporary || !r.postpone(mail)):
			r.items = append(r.items, it)
		}
	}
	last := func(tx *jobs.Tx) error {
		if err := r.sendReceipts(tx, r.items); err != nil {
			return err
		}
		if err := r.storeHopeless(tx); err != nil {
			return err
		}
		return finish(tx)
	}
	err := r.store(ctx, r.items[r.stored:], last)
	if err != nil {
		r.storeSingly(ctx)
		err = r.store(ctx, nil, last)
	}
	if err == nil {
		r.logTroubles()
	}
	return err
}

func (r *run) flush(ctx context.Context) {
	if r.store(ctx, r.items[r.stored:], nil) != nil {
		r.storeSingly(ctx)
	}
	r.stored = len(r.items)
}

// storeSingly lets a mail that cannot be stored fail alone.
func (r *run) storeSingly(ctx context.Context) {
	for _, it := range r.items[r.stored:] {
		if err := r.store(ctx, []*item{it}, nil); err != nil {
			r.setAside(it, err)
		}
	}
}

func (r *run) setAside(it *item, cause error) {
	r.troubles = append(r.troubles, trouble{it.mail, cause, r.postpone(it.mail)})
}

// storeHopeless records the mails that have had all their tries as ignored, relying on nothing but their bytes.
func (r *run) storeHopeless(tx *jobs.Tx) error {
	for _, t := range r.troubles {
		if t.postponed {
			continue
		}
		why, _, _ := strings.Cut(t.cause.Error(), "\n")
		digest := sha256.Sum256(t.mail.Raw)
		_, err := tx.AddMessage(jobs.Message{
			Digest: digest[:], Raw: start(t.mail.Raw), Action: string(rules.Ignore), Reason: "it could not be handled: " + why,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) logTroubles() {
	for _, t := range r.troubles {
		if !t.postponed {
			r.Logger.Error("gave up on a mail", "uid", t.mail.UID, "error", t.cause)
		} else if t.mail.UID > r.lastTroubled && !r.Store.BlameDisk(t.cause) {
			r.lastTroubled = t.mail.UID
			r.Logger.Error("cannot handle a mail; will keep trying for a day", "uid", t.mail.UID, "error", t.cause)
		}
	}
}
