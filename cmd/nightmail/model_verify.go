package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"nightmail/expertstore"
	"nightmail/internal/bytesize"
	"nightmail/internal/download"
)

type verifyCommand struct {
	Dirs   []string `arg:"" name:"dir" type:"path" sep:"none" help:"The model's folders."`
	Repair bool     `help:"Mend what is wrong, from another copy or else from the Hub."`
}

func (*verifyCommand) Help() string {
	return `Reads every copy of every file. Without --repair it changes nothing and uses no network.

Examples:
  nightmail model verify /mnt/ssd1/k3 /mnt/ssd2/k3

Rebuild a dead drive of a layout with two copies, on a new one:
  nightmail model verify --repair /mnt/ssd1/k3 /mnt/new/k3`
}

func (c *verifyCommand) Run(ctx context.Context, term terminal) (err error) {
	bars := stageBars{out: term.err}
	opts := expertstore.VerifyOptions{Known: download.Pinned(), Repair: c.Repair, Progress: bars.set}
	if c.Repair {
		if opts.Remote, err = openHub(term.logger()); err != nil {
			return err
		}
	}
	report, err := expertstore.Verify(ctx, c.Dirs, opts)
	if bars.close(); err != nil {
		return err
	}
	return c.print(term.out, report)
}

func (c *verifyCommand) print(out io.Writer, report *expertstore.Report) error {
	left := 0
	for _, problem := range report.Problems {
		verdict := "Repaired"
		if !problem.Repaired {
			verdict, left = "Problem", left+1
		}
		fmt.Fprintf(out, "%s: %s\n", verdict, problem.Description)
	}
	switch {
	case left > 0 && c.Repair:
		return fmt.Errorf("%d of %d problems could not be repaired", left, len(report.Problems))
	case left > 0:
		return errors.New("the model is damaged or incomplete: run the same command with --repair")
	}
	fmt.Fprintf(out, "%d shards, %v: no damage found.\n", report.Shards, bytesize.Size(report.Bytes))
	if n := len(report.Unproven); n > 0 {
		fmt.Fprintf(out, "No hash is known for %d of them, which were only read through and checked for form.\n", n)
	}
	return nil
}
