package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"nightmail/mailgw"
)

type inspectCommand struct {
	configFlag
	File string `arg:"" placeholder:"FILE.eml" help:"The mail, as a client saves it; - for standard input."`
	JSON bool   `help:"Print one JSON object."`
}

func (inspectCommand) Help() string {
	return `Judges the mail as the first of its thread. Nothing is stored or sent, and no model is needed.

Example:
    nightmail inspect question.eml`
}

func (c inspectCommand) Run(ctx context.Context, term terminal) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	if err := cfg.CheckAddress(); err != nil {
		return err
	}
	source := term.in
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	if cfg.Access.TrustFromHeader {
		fmt.Fprintln(term.err, "warning: access.trust_from_header is on, so anyone can pose as an allowed sender")
	}
	result, err := mailgw.Inspect(ctx, source, mailPolicy(cfg))
	if err != nil {
		return err
	}
	if c.JSON {
		encoder := json.NewEncoder(term.out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	printInspection(term.out, result)
	return nil
}

func printInspection(out io.Writer, result mailgw.Inspection) {
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(out, "%-12s%s\n", label+":", value)
		}
	}
	line("Action", result.Action)
	line("Reason", result.Reason)
	line("Refusal", result.Refusal)
	line("Command", strings.TrimSpace(result.Command+" "+result.Argument))
	line("Effort", result.Effort)
	line("Deadline", result.Deadline)
	line("Subject", result.Subject)
	line("To", strings.Join(result.To, ", "))
	line("Cc", strings.Join(result.Cc, ", "))
	for _, a := range result.Attachments {
		label := "Skipped"
		if a.Read {
			label = "Read"
		}
		line(label, strings.TrimSuffix(a.Name+": "+a.Why, ": "))
	}
	if result.Prompt != "" {
		fmt.Fprintf(out, "\nThe model would read:\n\n%s\n", result.Prompt)
	}
}
