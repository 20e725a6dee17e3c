// Nightmail answers email with Kimi K3, run on this computer with the experts streamed from SSDs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"
)

// commands lists every command; each lives in the file of its name.
type commands struct {
	// Running the service.
	Demo    demoCommand    `cmd:"" group:"Mail" help:"Try the whole round trip here, with a built-in toy model."`
	Serve   serveCommand   `cmd:"" group:"Mail" help:"Watch the mailbox and answer."`
	Inspect inspectCommand `cmd:"" group:"Mail" help:"Show what would be done with a mail, and why."`

	// The queue.
	Status statusCommand `cmd:"" group:"Queue" help:"Show the service, the queue and the latest answers."`
	Queue  queueCommand  `cmd:"" group:"Queue" help:"List the unfinished jobs in the order of their turn."`
	Show   showCommand   `cmd:"" group:"Queue" help:"Print a job's answer, or as much as there is."`
	Cancel cancelCommand `cmd:"" group:"Queue" help:"Cancel jobs."`
	Now    nowCommand    `cmd:"" group:"Queue" help:"Run a job before all others."`
	Retry  retryCommand  `cmd:"" group:"Queue" help:"Run a failed or cancelled job again, or resend an answer."`
	Log    logCommand    `cmd:"" group:"Queue" help:"List recent mail with each decision and its reason."`
	Backup backupCommand `cmd:"" group:"Queue" help:"Copy the mail and the queue, even while serving."`
	Forget forgetCommand `cmd:"" group:"Queue" help:"Remove a person's mail and all that was made from it."`

	// The model.
	Ask   askCommand    `cmd:"" group:"Model" help:"Ask the model from the terminal."`
	Bench benchCommand  `cmd:"" group:"Model" help:"Measure this machine and the engine, and forecast the full model."`
	Model modelCommands `cmd:"" group:"Model" help:"Get, spread and check the model's files."`

	// Setting up.
	Init    initCommand     `cmd:"" group:"Setting up" help:"Write a first config, and log in."`
	Doctor  doctorCommand   `cmd:"" group:"Setting up" help:"Check everything, and say how to fix what is wrong."`
	Login   loginCommand    `cmd:"" group:"Setting up" help:"Log the bot in to its mailbox."`
	User    userCommands    `cmd:"" group:"Setting up" help:"Manage the accounts of the built-in post office."`
	Service serviceCommands `cmd:"" group:"Setting up" help:"Run serve in the background, from every start of the computer."`

	// The program.
	Completion completionCommand `cmd:"" group:"Program" help:"Print the completion script for a shell."`
	Complete   completeCommand   `cmd:"" name:"__complete" hidden:""`
	Version    versionCommand    `cmd:"" group:"Program" help:"Print the version."`
}

type modelCommands struct {
	// Text.
	Tokenize tokenizeCommand `cmd:"" help:"Turn standard input into a JSON array of token ids."`

	// Storage.
	Pull   pullCommand   `cmd:"" help:"Download the model, to one drive or across several."`
	Place  placeCommand  `cmd:"" help:"Spread the model across drives, or add or retire one."`
	Verify verifyCommand `cmd:"" help:"Check every byte of the model, and mend it."`
}

// terminal holds a command's streams: results go to out, progress and logs to err.
type terminal struct {
	in       io.Reader
	out, err io.Writer
}

// logger is for commands that someone watches, so its lines carry no time.
func (t terminal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(t.err, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], terminal{in: os.Stdin, out: os.Stdout, err: os.Stderr}))
}

// run returns the exit status: 1 for a failure, 2 for a mistake on the command line.
func run(ctx context.Context, args []string, term terminal) int {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = slices.Concat(args[1:], []string{"--help"})
	case args[0] == "--version":
		args = []string{"version"}
	}
	parser := kong.Must(&commands{},
		kong.Name("nightmail"),
		kong.Description("Email a question; have Kimi K3's answer by morning."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(term.out, term.err),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(term),
	)
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(term.err, "nightmail: %v\nSee 'nightmail --help'.\n", err)
		return 2
	}
	if err := command.Run(); err != nil {
		fmt.Fprintf(term.err, "nightmail: %v\n%s", err, permissionAdvice(err))
		return 1
	}
	return 0
}

// permissionAdvice serves every command, since a newly formatted drive belongs to root.
func permissionAdvice(err error) string {
	if refused, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(refused, fs.ErrPermission) {
		return "Choose a place that your user may use, or make this one yours with chown.\n"
	}
	return ""
}
