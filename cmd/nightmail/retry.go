package main

import (
	"context"

	"nightmail/jobs"
)

type retryCommand struct {
	configFlag
	Job jobNumber `arg:"" help:"The job's number."`
}

func (retryCommand) Help() string {
	return `A failed job starts afresh, and a cancelled one goes on from its last token. An answer that could not be sent, or that bounced, is sent again as it is.

Example:

  nightmail retry 12`
}

func (c retryCommand) Run(ctx context.Context, term terminal) error {
	return changeJob(ctx, term, c.configFlag, c.Job, (*jobs.Tx).Retry, "Job %d will be tried again.")
}
