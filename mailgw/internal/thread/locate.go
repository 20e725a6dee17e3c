package thread

import (
	"slices"

	"nightmail/jobs"
	"nightmail/mailgw/internal/letter"
	"nightmail/mailgw/internal/message"
)

// Place is where a mail belongs. It gives access to nothing, since anyone can write any reference.
type Place struct {
	// Thread is zero if no ancestor is stored.
	Thread int64
	// RepliesToBot says that the parent is the bot's own.
	RepliesToBot bool
}

// Locate finds the nearest stored ancestor.
func Locate(tx *jobs.Tx, m *message.Message) (Place, error) {
	ancestors := letter.Ancestors(m)
	for i, id := range slices.Backward(ancestors) {
		found, err := tx.Lookup(letter.Unmark(id))
		if err != nil {
			return Place{}, err
		}
		if found.Thread == 0 {
			continue
		}
		if i < len(ancestors)-1 {
			// The parent is unknown by its id. It may be the bot's all the same, renamed on its way.
			renamed, err := tx.Lookup(letter.RenamedParent(m))
			return Place{Thread: found.Thread, RepliesToBot: renamed.Ours != ""}, err
		}
		return Place{Thread: found.Thread, RepliesToBot: found.Ours != ""}, nil
	}
	return Place{}, nil
}

// Bounced gives the Message-ID of the bot's mail that a bounce is about, if any.
func Bounced(tx *jobs.Tx, bounce *message.Bounce) (string, error) {
	for _, id := range bounce.IDs[:min(len(bounce.IDs), 4)] {
		if found, err := tx.Lookup(letter.Unmark(id)); err != nil || found.Ours != "" {
			return letter.Unmark(id), err
		}
	}
	return "", nil
}
