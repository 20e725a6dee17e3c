package main

import (
	"context"
	"fmt"

	"nightmail/expertstore"
)

type pullCommand struct {
	Dirs []string `arg:"" name:"dir" type:"path" sep:"none" help:"Where the model goes: a folder on each drive."`
	layoutFlags
}

func (*pullCommand) Help() string {
	return `Kimi K3 is 1.56 TB. One folder gets the files as released; several get them striped by speed, as
"model place" would. Stop it at any time and run it again to go on. Files that are there already, such as
those of a Hugging Face download or cache, are checked and kept. HF_ENDPOINT and HF_TOKEN are honoured.

Examples:
  nightmail model pull /mnt/ssd1/k3
  nightmail model pull /mnt/ssd1/k3 /mnt/ssd2/k3 /mnt/ssd3/k3 --copies 2`
}

func (c *pullCommand) Run(ctx context.Context, term terminal) error {
	hub, err := openHub(term.logger())
	if err != nil {
		return err
	}
	bars := stageBars{out: term.err}
	err = expertstore.Pull(ctx, hub, c.Dirs, c.options(term, &bars))
	if bars.close(); err != nil || c.DryRun {
		return resumable(ctx, err)
	}
	_, err = fmt.Fprintf(term.out, "The model is complete and verified. It comes with a licence of its own, in LICENSE.\n%s", usageHint(c.Dirs))
	return err
}
