package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"nightmail/engine/bench"
)

type benchCommand struct {
	Model []string `type:"path" sep:"none" xor:"source" placeholder:"DIR" help:"Measure this model, with a folder for each drive, instead of a synthetic slice."`
	Dir   []string `type:"path" sep:"none" xor:"source" placeholder:"DIR" help:"A folder on each drive that the model would use (the current one). The slice goes into the first."`
	deviceFlags
	Cases []string `placeholder:"NAME" help:"Run only these cases."`
	JSON  bool     `name:"json" help:"Print the report as JSON."`
}

func (*benchCommand) Help() string {
	return `Run it before the download. Without --model it writes up to 18 GB of synthetic weights at the real widths, and removes them. It takes a few minutes; leave the machine alone meanwhile.

The cases are ` + strings.Join(bench.CaseNames(), ", ") + `. The last runs only when named. The first six are for an NVIDIA card, and take the place of the next five.

Examples:
  nightmail bench --dir /mnt/ssd1 --dir /mnt/ssd2
  nightmail bench --model /mnt/ssd1/k3 --cases trunk,prefill --json`
}

func (c *benchCommand) Run(ctx context.Context, term terminal) error {
	report, err := bench.Run(ctx, bench.Options{
		Model: c.Model, Drives: c.Dir, Memory: int64(c.Memory), Cases: c.Cases,
		OpenDevice: c.opener(term.logger()), Progress: term.err,
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(term.out).Encode(report)
	}
	_, err = fmt.Fprint(term.out, report)
	return err
}
