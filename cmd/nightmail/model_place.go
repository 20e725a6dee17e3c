package main

import (
	"context"
	"fmt"

	"nightmail/expertstore"
)

type placeCommand struct {
	Source string   `arg:"" name:"src" type:"path" help:"The model: its plain files, or one drive of a layout."`
	Dirs   []string `arg:"" name:"dir" type:"path" sep:"none" help:"Where it goes: a folder on each drive."`
	From   []string `type:"path" sep:"none" placeholder:"DIR" help:"More of the source, if that is neither SRC nor a DIR. May be repeated."`
	layoutFlags
}

func (*placeCommand) Help() string {
	return `Measures the drives and stripes the model across them by speed, so that their read rates add up.
Stop it at any time and run it again to go on. A source that is not also a DIR is never changed.

Examples:
  nightmail model place /mnt/hdd/k3 /mnt/ssd1/k3 /mnt/ssd2/k3 --dry-run

Add ssd3 to a layout on ssd1 and ssd2, then retire ssd1:
  nightmail model place /mnt/ssd1/k3 /mnt/ssd1/k3 /mnt/ssd2/k3 /mnt/ssd3/k3
  nightmail model place /mnt/ssd1/k3 /mnt/ssd2/k3 /mnt/ssd3/k3`
}

func (c *placeCommand) Run(ctx context.Context, term terminal) error {
	bars := stageBars{out: term.err}
	err := expertstore.Place(ctx, append([]string{c.Source}, c.From...), c.Dirs, c.options(term, &bars))
	if bars.close(); err != nil || c.DryRun {
		return resumable(ctx, err)
	}
	_, err = fmt.Fprintf(term.out, "The model is placed and read back. These folders need no others.\n%s", usageHint(c.Dirs))
	return err
}
