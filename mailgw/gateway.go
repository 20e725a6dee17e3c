// Package mailgw is nightmail's mail side: it watches a mailbox, decides what each mail means, queues questions
// as jobs, and writes and sends the replies.
package mailgw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/timetable"
	"nightmail/jobs"
	"nightmail/mailgw/internal/answer"
	"nightmail/mailgw/internal/command"
	"nightmail/mailgw/internal/intake"
	"nightmail/mailgw/internal/letter"
	"nightmail/mailgw/internal/mailbox"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/reply"
	"nightmail/mailgw/internal/sender"
	"nightmail/mailgw/internal/transport"
)

// Server says how to reach and log in to an IMAP or SMTP server.
type Server = transport.Server

// Answering says how questions are put to a model. MaxTokens and MaxPromptTokens are required.
type Answering = answer.Settings

// Account is the bot's mailbox.
type Account struct {
	IMAP, SMTP Server
	// Folder is the one watched; empty means INBOX. SentFolder is empty for the server's own choice.
	Folder, SentFolder string
	// FilesSent says that the provider itself puts a copy of sent mail in Sent.
	FilesSent bool
	// Poll is the longest time between two looks for mail. Zero means a minute.
	Poll time.Duration
}

func (a Account) folder() string { return cmp.Or(a.Folder, "INBOX") }

// cursorName leaves the port out: another port is the same mailbox.
func (a Account) cursorName() string {
	host, _, _ := net.SplitHostPort(a.IMAP.Address)
	return strings.ToLower(a.IMAP.Username+" "+host) + " " + a.folder()
}

// Options are a Gateway's settings.
type Options struct {
	Account   Account
	Policy    Policy
	Answering Answering
	// Local answers if it is set, and Remote otherwise or on request. The gateway only has them count tokens.
	Local, Remote llm.Model
	// Deadlines also gives the time zone of dates in prompts and replies.
	Deadlines timetable.Rule
	Receipts  bool
	// DailyLimit caps one person's questions in 24 hours, and separately their commands. Zero means 200.
	DailyLimit int
	// Logger defaults to silence, and Now to the wall clock.
	Logger *slog.Logger
	Now    func() time.Time
}

// Gateway moves mail between an account and a store.
type Gateway struct {
	store   *jobs.Store
	client  *answer.Client
	watcher *mailbox.Watcher
	sender  *sender.Sender
}

// New checks the options, and connects to nothing yet.
func New(store *jobs.Store, o Options) (*Gateway, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	logger := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	policy, account := o.Policy.rules(), o.Account
	writer := reply.Writer{From: policy.Bot, Zone: o.Deadlines.Zone.Location(), Now: o.Now}
	client := &answer.Client{Store: store, Settings: o.Answering, Writer: writer}
	sink := &intake.Intake{
		Store: store, Mailbox: account.cursorName(), Policy: policy, Local: o.Local, Remote: o.Remote, Answers: client,
		Writer: writer, Deadlines: o.Deadlines, Receipts: o.Receipts, SenderLimit: cmp.Or(o.DailyLimit, 200), Logger: logger,
	}
	return &Gateway{
		store:  store,
		client: client,
		watcher: &mailbox.Watcher{
			Server: account.IMAP, Folder: account.folder(), Poll: cmp.Or(account.Poll, time.Minute),
			MaxBytes: message.MaxBytes, UrgentSubjects: command.ReadOnly(), Sink: sink,
			Explained: store.BlameDisk, Logger: logger, Now: o.Now,
		},
		sender: sender.New(sender.Options{
			From: letter.Envelope(policy.Bot), SMTP: account.SMTP, IMAP: account.IMAP,
			SentFolder: account.SentFolder, FilesSent: account.FilesSent, Now: o.Now,
		}),
	}, nil
}

func (o Options) validate() error {
	if err := o.Account.IMAP.Validate(); err != nil {
		return fmt.Errorf("imap: %w", err)
	}
	if err := o.Account.SMTP.Validate(); err != nil {
		return fmt.Errorf("smtp: %w", err)
	}
	switch {
	case !strings.Contains(o.Policy.Bot.Address, "@"):
		return errors.New("the gateway needs the bot's address")
	case o.Local == nil && o.Remote == nil:
		return errors.New("the gateway needs a model")
	case o.Answering.MaxTokens <= 0 || o.Answering.MaxPromptTokens <= 0:
		return errors.New("the gateway needs limits on the tokens of a prompt and of an answer")
	}
	return nil
}

// Client gives a worker what it needs to run the gateway's jobs.
func (g *Gateway) Client() jobs.Client { return g.client }

// Run takes mail in and sends the outbox until the context ends. It outlasts every failure of the servers, and
// logs each once.
func (g *Gateway) Run(ctx context.Context) {
	defer g.sender.Close()
	var group sync.WaitGroup
	group.Go(func() { g.watcher.Run(ctx) })
	group.Go(func() { g.store.RunOutbox(ctx, g.sender) })
	group.Wait()
}
