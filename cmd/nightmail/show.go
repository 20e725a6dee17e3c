package main

import (
	"context"
	"errors"

	"nightmail/internal/config"
	"nightmail/jobs"
)

type showCommand struct {
	configFlag
	Job       jobNumber `arg:"" help:"The job's number."`
	Reasoning bool      `help:"Print the model's thought before the answer."`
}

func (showCommand) Help() string {
	return `The answer goes to standard output as the model wrote it, in Markdown; the facts about the job go to standard error.

Examples:

  nightmail show 12 > answer.md
  nightmail show 12 --reasoning`
}

func (c showCommand) Run(ctx context.Context, term terminal) error {
	return withStore(ctx, c.configFlag, func(cfg *config.Config, store *jobs.Store) error {
		var job jobs.Job
		var answer jobs.Answer
		err := store.View(ctx, func(tx *jobs.Tx) (err error) {
			if job, err = tx.Job(int64(c.Job)); err == nil {
				answer, err = tx.Answer(job.ID)
			}
			return err
		})
		if err != nil {
			return err
		}
		result := newPrinter(term, cfg)
		facts := result
		facts.Out = term.err
		return errors.Join(facts.Job(job, answer), result.Answer(answer, c.Reasoning))
	})
}
