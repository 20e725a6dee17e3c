package main

import (
	"context"

	"nightmail/jobs"
)

type nowCommand struct {
	configFlag
	Job jobNumber `arg:"" help:"The job's number."`
}

func (nowCommand) Help() string {
	return `The running jobs stop after their next token, and go on from there afterwards.

Example:

  nightmail now 12`
}

func (c nowCommand) Run(ctx context.Context, term terminal) error {
	return changeJob(ctx, term, c.configFlag, c.Job, (*jobs.Tx).RunFirst, "Job %d runs first.")
}
