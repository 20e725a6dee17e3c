package main

import (
	"context"
	"errors"

	"nightmail/internal/config"
	"nightmail/internal/report"
	"nightmail/jobs"
)

type logCommand struct {
	configFlag
	From  person `placeholder:"ADDRESS" help:"Only mail from this address."`
	Limit uint   `short:"n" default:"30" help:"How many of the latest mails."`
	JSON  bool   `help:"Print one JSON object."`
}

func (logCommand) Help() string {
	return `This answers "why was my mail not answered?". Mail that is not listed has not been taken from the mailbox: see 'nightmail doctor'.

Examples:

  nightmail log
  nightmail log --from alice@example.org -n 5`
}

func (c logCommand) Run(ctx context.Context, term terminal) error {
	mail, printer := []report.Mail{}, report.Printer{Out: term.out}
	err := withStore(ctx, c.configFlag, func(cfg *config.Config, store *jobs.Store) error {
		printer = newPrinter(term, cfg)
		return store.View(ctx, func(tx *jobs.Tx) (err error) {
			mail, err = report.RecentMail(tx, string(c.From), int(c.Limit))
			return err
		})
	})
	if err != nil && !errors.Is(err, errNoData) {
		return err
	}
	if c.JSON {
		return printer.JSON(map[string]any{"mail": mail})
	}
	return printer.Log(mail)
}
