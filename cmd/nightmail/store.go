package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"nightmail/internal/config"
	"nightmail/jobs"
)

var errNoData = errors.New("there is no mail yet")

// withStore opens the data that serve keeps, whether or not it is running. It creates none.
func withStore(ctx context.Context, flag configFlag, act func(*config.Config, *jobs.Store) error) error {
	cfg, err := flag.load()
	if err != nil {
		return err
	}
	store, err := jobs.Open(ctx, cfg.DataDir, jobs.Options{Existing: true})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w in %s: start 'nightmail serve', or check data_dir", errNoData, cfg.DataDir)
	}
	if err != nil {
		return err
	}
	return errors.Join(act(cfg, store), store.Close())
}

// jobNumber is a job as people write it: 12 or #12.
type jobNumber int64

func (n *jobNumber) UnmarshalText(text []byte) error {
	number, err := strconv.ParseInt(strings.TrimPrefix(string(text), "#"), 10, 64)
	if err != nil || number < 1 {
		return fmt.Errorf("%q is not a job's number; 'nightmail status' lists them", text)
	}
	*n = jobNumber(number)
	return nil
}

// changeJob applies an action to one job and reports it.
func changeJob(ctx context.Context, term terminal, flag configFlag, job jobNumber, action func(*jobs.Tx, int64) error, report string) error {
	return withStore(ctx, flag, func(_ *config.Config, store *jobs.Store) error {
		if err := store.Update(ctx, func(tx *jobs.Tx) error { return action(tx, int64(job)) }); err != nil {
			return err
		}
		_, err := fmt.Fprintf(term.out, report+"\n", job)
		return err
	})
}
