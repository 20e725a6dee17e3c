package mailgw_test

import (
	"context"
	"fmt"
	"net/mail"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/jobs"
	"nightmail/mailgw"
	"nightmail/mailgw/internal/mailtest"
)

const (
	alice = "alice@example.org"
	bob   = "bob@example.com"
	carol = "carol@example.com"
	admin = "root@example.com"
)

// bot is a gateway and its worker on a fake model.
type bot struct {
	t       testing.TB
	options mailgw.Options
	model   *llmtest.Model
	store   *jobs.Store
	log     mailtest.Log
	// held stops the model before each pass, and skipped moves the clock.
	held    atomic.Bool
	skipped atomic.Int64
}

func newBot(t testing.TB, account mailgw.Account) *bot {
	b := &bot{t: t}
	b.model = &llmtest.Model{Script: echo, BeforeStep: func(ctx context.Context) error {
		for b.held.Load() && ctx.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
		return ctx.Err()
	}}
	account.Poll = 50 * time.Millisecond
	b.options = mailgw.Options{
		Account: account, Local: b.model, Logger: b.log.Logger(), Now: b.now,
		Answering: mailgw.Answering{MaxTokens: 4000, MaxPromptTokens: 4000},
		Policy: mailgw.Policy{
			Bot:   mail.Address{Name: "Kimi", Address: account.IMAP.Username},
			Allow: []string{alice, "@example.com"}, Admins: []string{admin}, TrustedAuthserv: []string{"mx.example.net"}, Images: true,
		},
	}
	var err error
	b.store, err = jobs.Open(context.Background(), t.TempDir(), jobs.Options{Exclusive: true, Log: b.log.Logger(), Now: b.now})
	mailtest.Must(t, err)
	t.Cleanup(func() {
		b.store.Close()
		if t.Failed() {
			t.Log(b.log.String())
		}
	})
	return b
}

func (b *bot) now() time.Time { return time.Now().Add(time.Duration(b.skipped.Load())) }

// echo answers with the last line of the last turn.
func echo(request llm.Request) (thought, response string) {
	text := llmtest.Text(request.Messages[len(request.Messages)-1])
	last := text[strings.LastIndexByte(text, '\n')+1:]
	return "Pondering " + last, "You asked: " + last
}

func (b *bot) start() (stop func()) {
	gateway, err := mailgw.New(b.store, b.options)
	mailtest.Must(b.t, err)
	worker := jobs.NewWorker(b.store, jobs.WorkerOptions{Local: b.options.Local, Remote: b.options.Remote, Client: gateway.Client()})
	return mailtest.Background(b.t, func(ctx context.Context) {
		context.AfterFunc(ctx, func() { b.held.Store(false) }) // The worker would wait seconds for its pass.
		var group sync.WaitGroup
		group.Go(func() { gateway.Run(ctx) })
		if err := worker.Run(ctx); err != nil {
			b.t.Error(err)
		}
		group.Wait()
	})
}

func (b *bot) view(read func(*jobs.Tx) error) {
	b.t.Helper()
	mailtest.Must(b.t, b.store.View(context.Background(), read))
}

// awaitJob waits until a job exists and meets a condition.
func (b *bot) awaitJob(id int64, condition func(jobs.Job) bool) (job jobs.Job) {
	b.t.Helper()
	mailtest.Eventually(b.t, fmt.Sprint("job ", id), func() bool {
		return b.store.View(context.Background(), func(tx *jobs.Tx) (err error) {
			job, err = tx.Job(id)
			return err
		}) == nil && condition(job)
	})
	return job
}

func is(state jobs.State) func(jobs.Job) bool {
	return func(job jobs.Job) bool { return job.State == state }
}

// awaitStored waits until so many mails are stored, and returns all.
func (b *bot) awaitStored(count int) (stored []jobs.Message) {
	b.t.Helper()
	mailtest.Eventually(b.t, fmt.Sprint(count, " stored mails"), func() bool {
		b.view(func(tx *jobs.Tx) (err error) {
			stored, err = tx.Messages(jobs.Filter{}, 1000)
			return err
		})
		return len(stored) >= count
	})
	return stored
}

// prompt gives all the text of the latest request.
func (b *bot) prompt() string {
	requests := b.model.Stats().Requests
	var text []string
	for _, message := range requests[len(requests)-1].Messages {
		text = append(text, message.Reasoning, llmtest.Text(message))
	}
	return strings.Join(text, "\n")
}

// rig is a bot between servers in memory.
type rig struct {
	*bot
	imap          *mailtest.IMAP
	smtp          *mailtest.SMTP
	written, read int
}

func newRig(t *testing.T) *rig { return newRigWith(t, mailtest.SMTPOptions{}) }

func newRigWith(t *testing.T, options mailtest.SMTPOptions) *rig {
	t.Parallel()
	r := &rig{imap: mailtest.StartIMAP(t), smtp: mailtest.StartSMTP(t, options)}
	r.bot = newBot(t, mailgw.Account{IMAP: r.imap.Server, SMTP: r.smtp.Server})
	return r
}

// send delivers an authentic mail, and returns it with its id.
func (r *rig) send(mail mailtest.Mail) mailtest.Mail {
	if r.written++; mail.ID == "" {
		mail.ID = fmt.Sprintf("mail%d@example.org", r.written)
	}
	r.imap.Deliver(mail.Delivered(), imap.AppendOptions{})
	return mail
}

// next waits for the bot's next mail.
func (r *rig) next() mailtest.Received {
	r.t.Helper()
	mailtest.Eventually(r.t, "the bot's next mail", func() bool { return len(r.smtp.Mails()) > r.read })
	received, err := mailtest.Read(r.smtp.Mails()[r.read].Raw)
	mailtest.Must(r.t, err)
	r.read++
	return received
}

func (r *rig) ask(mail mailtest.Mail) mailtest.Received {
	r.t.Helper()
	r.send(mail)
	return r.next()
}

func (r *rig) command(from, subject string) string {
	r.t.Helper()
	reply := r.ask(mailtest.Mail{From: from, Subject: subject})
	if reply.To != from || reply.Cc != "" || reply.Subject != "Re: "+subject {
		r.t.Fatalf("the reply to %q is %+v", subject, reply.Mail)
	}
	return reply.Body
}

// expect checks that a text has each part, and lacks those that start with "!". Line breaks count as spaces.
func expect(t testing.TB, text string, parts ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(flat, part) == unwanted {
			t.Errorf("has %q: %v, in\n%s", part, unwanted, text)
		}
	}
}
