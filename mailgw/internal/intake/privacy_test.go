package intake

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/jobs"
	"nightmail/mailgw/internal/answer"
	"nightmail/mailgw/internal/mailtest"
	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/reply"
	"nightmail/mailgw/internal/rules"
	"nightmail/mailgw/internal/transport"
)

// Each mail holds a secret, and the model repeats every secret that it has been shown, in its thought and in its
// answer. So a reply shows all that it drew on, through any number of earlier answers.
var secretPattern = regexp.MustCompile(`secret\d+x`)

func secrets(text string) []string {
	return slices.Compact(slices.Sorted(slices.Values(secretPattern.FindAllString(text, -1))))
}

func tellAll(request llm.Request) (thought, response string) {
	var shown string
	for _, m := range request.Messages {
		shown += m.Reasoning + llmtest.Text(m)
	}
	all := "I know " + strings.Join(secrets(shown), " ")
	last := request.Messages[len(request.Messages)-1]
	return all, fmt.Sprintf("To %s about %s: %s", last.Role, secretPattern.FindString(llmtest.Text(last)), all)
}

// office is a gateway without servers, whose worker runs only when told to.
type office struct {
	t      *testing.T
	random *rand.Rand
	intake *Intake

	mutex sync.Mutex
	sent  []jobs.Outgoing
	// mails are the people's, and onMail lists who was on each, by its secret.
	mails   []mailtest.Mail
	onMail  map[string][]string
	parents [][]string
}

func newOffice(t *testing.T, seed uint64) *office {
	store, err := jobs.Open(context.Background(), t.TempDir(), jobs.Options{Exclusive: true})
	mailtest.Must(t, err)
	t.Cleanup(func() { store.Close() })
	bot := message.Address{Name: "Kimi", Address: mailtest.Username}
	writer := reply.Writer{From: bot, Zone: time.UTC, Now: time.Now}
	return &office{t: t, random: rand.New(rand.NewPCG(seed, 0)), onMail: map[string][]string{}, intake: &Intake{
		Store: store, Local: &llmtest.Model{Script: tellAll, Remote: true}, Writer: writer, SenderLimit: 300, Logger: slog.New(slog.DiscardHandler),
		Policy:  &rules.Policy{Bot: bot, Allow: []string{"@example.com"}, TrustedAuthserv: []string{"mx.example.net"}},
		Answers: &answer.Client{Store: store, Writer: writer, Settings: answer.Settings{MaxTokens: 4000, MaxPromptTokens: 32000, AttachReasoning: true}},
	}}
}

func (o *office) Send(_ context.Context, mail jobs.Outgoing, _ func() error) (jobs.Delivery, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.sent = append(o.sent, mail)
	return jobs.Delivery{}, nil
}

func (*office) File(context.Context, jobs.Outgoing) error { return nil }

// write sends a mail from anyone to anyone, in reply to any mail at all: people may learn Message-IDs.
func (o *office) write() {
	people := []string{"ann@example.com", "bob@example.com", "cy@example.com", "guest@example.org"}
	secret := fmt.Sprintf("secret%dx", len(o.mails))
	mail := mailtest.Mail{ID: fmt.Sprint(len(o.mails), "@example.com"), Subject: "Plans", From: people[o.random.IntN(len(people))]}
	others := slices.DeleteFunc(people, func(string) bool { return o.random.IntN(3) == 0 })
	mail.Cc = strings.Join(others, ", ")
	on := append(others, mail.From)
	mail.Body = fmt.Sprintf([]string{"Kimi, what about %s?", "For the record, there is %s to think of."}[o.random.IntN(2)], secret)
	switch o.random.IntN(10) {
	case 8:
		mail.To = mail.From // The bot is in Bcc.
	case 9:
		mail.Header = "Reply-To: cy@example.com\n"
		on = append(on, "cy@example.com")
	}
	if len(o.parents) > 0 {
		mail.References = o.parents[o.random.IntN(len(o.parents))]
	}
	o.mails, o.parents, o.onMail[secret] = append(o.mails, mail), append(o.parents, mail.Chain()), on
	err := (&run{Intake: o.intake}).take(context.Background(), []transport.Mail{{Raw: []byte(mail.Delivered())}}, func(*jobs.Tx) error { return nil })
	mailtest.Must(o.t, err)
}

// work answers all that waits, and checks the answers.
func (o *office) work() {
	ctx, stop := context.WithCancel(context.Background())
	store := o.intake.Store
	var group sync.WaitGroup
	group.Go(func() { store.RunOutbox(ctx, o) })
	group.Go(func() {
		if err := jobs.NewWorker(store, jobs.WorkerOptions{Local: o.intake.Local, Client: o.intake.Answers}).Run(ctx); err != nil {
			o.t.Error(err)
		}
	})
	mailtest.Eventually(o.t, "the queue to empty", func() (idle bool) {
		o.view(func(tx *jobs.Tx) error {
			status, err := tx.Status("", 0)
			idle = len(status.Jobs)+status.Unsent == 0
			return err
		})
		return idle
	})
	stop()
	group.Wait()
	for _, mail := range o.sent {
		o.check(mail)
	}
	o.sent = nil
}

func (o *office) view(read func(*jobs.Tx) error) {
	mailtest.Must(o.t, o.intake.Store.View(context.Background(), read))
}

func (o *office) check(sent jobs.Outgoing) {
	received, err := mailtest.Read(sent.Raw)
	if err != nil || sent.Kind != jobs.KindAnswer {
		o.t.Fatalf("%v in\n%s", err, sent.Raw)
	}
	o.parents = append(o.parents, received.Chain())
	told := secrets(fmt.Sprint(received.Parts))
	allWereOn := func(secret string, people []string) bool {
		return !slices.ContainsFunc(people, func(person string) bool { return !slices.Contains(o.onMail[secret], person) })
	}
	for _, secret := range told {
		if !allWereOn(secret, sent.To) {
			o.t.Fatalf("%s, written to %v, is told to %v", secret, o.onMail[secret], sent.To)
		}
	}

	// Privacy is easy for a bot that remembers nothing, so check that all it may use is there.
	o.view(func(tx *jobs.Tx) error {
		stored, err := tx.Thread(sent.Thread)
		var asker string
		for _, m := range slices.Backward(stored) {
			secret := "secret" + strings.TrimSuffix(m.MessageID, "@example.com") + "x"
			if m.Job == sent.Job && asker == "" {
				if asker = m.From; !strings.HasPrefix(received.Body, "To user about "+secret) {
					o.t.Fatalf("the prompt does not end with the question, %s:\n%s", secret, received.Body)
				}
			}
			mayKnow := asker != "" && allWereOn(secret, append([]string{asker}, sent.To...))
			if (m.Job == sent.Job || mayKnow) && !slices.Contains(told, secret) {
				o.t.Fatalf("the answer to %v lacks %s, written to %v", sent.To, secret, o.onMail[secret])
			}
		}
		return err
	})
}

func TestAnAnswerDrawsOnExactlyWhatAllItsReadersWereSent(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := newOffice(t, seed)
			for len(o.mails) < 16 {
				for range 1 + o.random.IntN(5) {
					o.write()
				}
				o.work()
			}
			if len(o.parents) == len(o.mails) {
				t.Error("nothing was answered")
			}
		})
	}
}
