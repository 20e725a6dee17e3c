package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nightmail/internal/config"
	"nightmail/jobs"
)

type cancelCommand struct {
	configFlag
	Jobs []string `arg:"" name:"job" help:"The jobs' numbers, or 'all'."`
}

func (cancelCommand) Help() string {
	return `The senders are not told. 'nightmail retry' lets a cancelled job go on.

Examples:

  nightmail cancel 12 14
  nightmail cancel all`
}

func (c cancelCommand) Run(ctx context.Context, term terminal) error {
	return withStore(ctx, c.configFlag, func(_ *config.Config, store *jobs.Store) error {
		var chosen []int64
		err := store.Update(ctx, func(tx *jobs.Tx) (err error) {
			chosen, err = c.choose(tx)
			for i := 0; err == nil && i < len(chosen); i++ {
				err = tx.Cancel(chosen[i])
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%w; nothing was cancelled", err)
		}
		if len(chosen) == 0 {
			fmt.Fprintln(term.out, "There is nothing to cancel.")
		}
		for _, id := range chosen {
			fmt.Fprintf(term.out, "Job %d is cancelled.\n", id)
		}
		return nil
	})
}

func (c cancelCommand) choose(tx *jobs.Tx) (chosen []int64, err error) {
	for _, word := range c.Jobs {
		if strings.EqualFold(word, "all") {
			status, err := tx.Status("", 0)
			if err != nil {
				return nil, err
			}
			for _, job := range status.Jobs {
				chosen = append(chosen, job.ID)
			}
			continue
		}
		var number jobNumber
		if err := number.UnmarshalText([]byte(word)); err != nil {
			return nil, err
		}
		chosen = append(chosen, int64(number))
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}
