package main

import (
	"context"
	"fmt"
	"strings"

	"nightmail/internal/config"
	"nightmail/jobs"
)

type forgetCommand struct {
	configFlag
	Address person `arg:"" help:"The person's address."`
}

func (forgetCommand) Help() string {
	return `This removes the person's mail and jobs, and every prompt, answer and snapshot that drew on that mail, at once and for good. It does not touch the mailbox on the server, earlier backups, or what others quoted in their own mail.

Example:

  nightmail forget alice@example.org`
}

func (c forgetCommand) Run(ctx context.Context, term terminal) error {
	return withStore(ctx, c.configFlag, func(_ *config.Config, store *jobs.Store) error {
		gone, err := store.Forget(ctx, string(c.Address))
		if err != nil {
			return err
		}
		if gone == (jobs.Forgotten{}) {
			_, err = fmt.Fprintf(term.out, "Nothing from %s is stored.\n", c.Address)
			return err
		}
		_, err = fmt.Fprintf(term.out, "Forgot %s. Mails: %d. Jobs: %d. Other people's answers that drew on them: %d.\n",
			c.Address, gone.Messages, gone.Jobs, gone.Derived)
		return err
	})
}

// person is an address in the form that senders are stored in: in lower case and without a +tag.
type person string

func (p *person) UnmarshalText(text []byte) error {
	var parsed config.Address
	if err := parsed.UnmarshalText(text); err != nil {
		return fmt.Errorf(`%q is not a mail address: write it like "alice@example.org"`, text)
	}
	if name, _, tagged := strings.Cut(parsed.Address, "+"); tagged && name != "" {
		parsed.Address = name + "@" + parsed.Domain()
	}
	*p = person(parsed.Address)
	return nil
}
