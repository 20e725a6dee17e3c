package main

import (
	"fmt"

	"github.com/alecthomas/kong"

	"nightmail/internal/completion"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return `Examples, each a line for the shell's start-up file:

  eval "$(nightmail completion bash)"
  eval "$(nightmail completion zsh)"
  nightmail completion fish | source`
}

func (c completionCommand) Run(term terminal) error {
	_, err := fmt.Fprint(term.out, completion.Script(c.Shell))
	return err
}

// completeCommand is what the completion scripts call.
type completeCommand struct {
	Words []string `arg:"" optional:""`
}

func (c completeCommand) Run(parsed *kong.Context, term terminal) error {
	for _, candidate := range completion.Candidates(parsed.Model.Node, c.Words) {
		if _, err := fmt.Fprintln(term.out, candidate); err != nil {
			return err
		}
	}
	return nil
}
