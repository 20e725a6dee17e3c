package main

import (
	"context"
	"errors"
	"time"

	"nightmail/internal/config"
	"nightmail/internal/report"
	"nightmail/jobs"
)

type statusCommand struct {
	configFlag
	JSON bool `help:"Print one JSON object, with up to 1,000 ended jobs."`
}

func (statusCommand) Help() string {
	return `Examples:

  nightmail status
  nightmail status --json | jq '.jobs[] | select(.state == "running").tokens'`
}

func (c statusCommand) Run(ctx context.Context, term terminal) error {
	ended := 10
	if c.JSON {
		ended = 1000
	}
	status, printer, err := readStatus(ctx, term, c.configFlag, ended)
	if err != nil {
		return err
	}
	if c.JSON {
		return printer.JSON(status)
	}
	return printer.Status(status)
}

// readStatus gives an empty status where serve has never run.
func readStatus(ctx context.Context, term terminal, flag configFlag, ended int) (jobs.Status, report.Printer, error) {
	status := jobs.Status{Jobs: []jobs.Job{}, Models: []jobs.ModelStatus{}, Notes: []string{}}
	printer := report.Printer{Out: term.out}
	err := withStore(ctx, flag, func(cfg *config.Config, store *jobs.Store) error {
		printer = newPrinter(term, cfg)
		return store.View(ctx, func(tx *jobs.Tx) (err error) {
			status, err = tx.Status("", ended)
			return err
		})
	})
	if errors.Is(err, errNoData) {
		err = nil
	}
	return status, printer, err
}

func newPrinter(term terminal, cfg *config.Config) report.Printer {
	return report.Printer{Out: term.out, Now: time.Now().In(cfg.Answer.TimeZone.Location())}
}
