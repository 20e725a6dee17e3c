package main

import "context"

type queueCommand struct{ configFlag }

func (queueCommand) Help() string {
	return `Example:

  nightmail queue`
}

func (c queueCommand) Run(ctx context.Context, term terminal) error {
	status, printer, err := readStatus(ctx, term, c.configFlag, 0)
	if err != nil {
		return err
	}
	return printer.Queue(status.Jobs)
}
