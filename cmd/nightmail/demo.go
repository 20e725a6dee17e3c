package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/emersion/go-message/mail"
	"golang.org/x/sync/errgroup"

	"nightmail/internal/config"
	"nightmail/internal/demo"
	"nightmail/internal/toy"
)

const (
	demoUser     = "you@demo.test"
	demoPassword = "nightmail"
	demoPatience = 2 * time.Minute

	demoConfig = `address = "Toy <bot@demo.test>"
data_dir = "data"

[postoffice]
imap_listen = %q
smtp_listen = %q

[model]
dirs = ["toy"]
backend = "cpu"

[answer]
max_tokens = 500
receipts = false
`
)

type demoCommand struct {
	Question string `arg:"" default:"What is the capital of France?" help:"What to ask."`
	Serve    bool   `help:"Stay up afterwards, for a real mail client."`
}

func (demoCommand) Help() string {
	return `Starts a mail server on this computer, mails a question to the bot and prints the reply. The service is the real
one, but its model is a built-in toy that knows a few dozen answers. Nothing leaves the computer, and nothing is kept.

Examples:

  nightmail demo
  nightmail demo "Why is the sky blue?"
  nightmail demo --serve`
}

func (c demoCommand) Run(ctx context.Context, term terminal) (err error) {
	// A closed terminal or pipe would otherwise end the process before it has cleaned up.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	dir, err := os.MkdirTemp("", "nightmail-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary folder: %w: set TMPDIR to one", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cfg, err := c.prepare(dir)
	if err != nil {
		return err
	}
	// The demo tells its own story, so only failures are logged.
	s, err := openService(ctx, cfg, slog.New(slog.NewTextHandler(term.err, &slog.HandlerOptions{Level: slog.LevelError})))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.run(ctx) })
	group.Go(func() error {
		if !c.Serve {
			defer finish()
		}
		return c.converse(ctx, term, s)
	})
	return group.Wait()
}

// prepare lays out a folder as an owner would: a model, and a config that other commands can be pointed at.
func (c demoCommand) prepare(dir string) (*config.Config, error) {
	file := filepath.Join(dir, "config.toml")
	text := fmt.Sprintf(demoConfig, c.listenAddress("1143"), c.listenAddress("1587"))
	if err := errors.Join(toy.Extract(filepath.Join(dir, "toy")), os.WriteFile(file, []byte(text), 0o600)); err != nil {
		return nil, err
	}
	return config.Load(file)
}

// listenAddress prefers the usual port, so that a mail client set up once works the next time too.
func (c demoCommand) listenAddress(usualPort string) string {
	if c.Serve {
		if listener, err := net.Listen("tcp", "127.0.0.1:"+usualPort); err == nil {
			defer listener.Close()
			return listener.Addr().String()
		}
	}
	return "127.0.0.1:0"
}

func (c demoCommand) converse(ctx context.Context, term terminal, s *service) error {
	if err := s.office.Store.AddUser(demoUser, demoPassword); err != nil {
		return err
	}
	client := demo.Client{
		IMAPAddress: s.office.IMAPAddress, SMTPAddress: s.office.SMTPAddress,
		User: mail.Address{Name: "You", Address: demoUser}, Password: demoPassword,
	}
	fmt.Fprintf(term.err, "Mailing a question through a mail server on this computer (SMTP %s, IMAP %s).\n\n", client.SMTPAddress, client.IMAPAddress)
	question, err := client.Send(mail.Address(s.cfg.Address), "A question", c.Question)
	if err == nil {
		err = demo.Show(term.out, question)
	}
	if err != nil {
		return fmt.Errorf("sending the question: %w", err)
	}
	fmt.Fprint(term.err, "Waiting for the reply…\n\n")
	patient, cancel := context.WithTimeoutCause(ctx, demoPatience, fmt.Errorf("none came within %v", demoPatience))
	defer cancel()
	reply, err := client.Await(patient)
	if err == nil {
		err = demo.Show(term.out, reply)
	}
	if err != nil {
		return fmt.Errorf("waiting for the reply: %w", err)
	}
	fmt.Fprint(term.out, "That was a toy model, not Kimi K3: it has K3's architecture, but only knows a few dozen answers by heart.\n",
		"The mail server, the queue and the engine were the real ones.\n\n")
	c.sayWhatNext(term, s)
	return nil
}

func (c demoCommand) sayWhatNext(term terminal, s *service) {
	if !c.Serve {
		fmt.Fprintln(term.err, "Next: 'nightmail demo --serve' stays up for your mail client, and 'nightmail init' sets up a real model.")
		return
	}
	fmt.Fprintf(term.out, "Add this account to a mail client, and write to %s:\n\n", s.cfg.Address.Address)
	printAccount(term.out, demoUser, s.office.IMAPAddress, s.office.SMTPAddress, "STARTTLS or no encryption")
	fmt.Fprintf(term.out, "  Password   %s\n\n", demoPassword)
	fmt.Fprintf(term.out, `The toy knows things like "Who wrote Hamlet?" and "Tell me a joke". The subjects "status" and "help" are commands.
To watch the queue: nightmail status --config %s
Ctrl-C stops the demo and deletes its mail.
`, s.cfg.File)
}
