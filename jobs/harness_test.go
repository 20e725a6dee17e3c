package jobs

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
)

// office is a store with a client, a mail server and a log, on a simulated clock.
type office struct {
	t     *testing.T
	dir   string
	store *Store

	// settle waits until nothing more can happen without time passing.
	settle func()

	maxTokens   int
	temperature float64
	// onPrompt, onReply and onSend, if set, may fail the call.
	onPrompt func(Job, int) error
	onReply  func(Job) error
	onSend   func(mail Outgoing, beforeDot func() error) (Delivery, error)

	mu          sync.Mutex
	slept       time.Duration
	sent, filed []Outgoing
	logged      bytes.Buffer
}

func simulate(t *testing.T, test func(*testing.T, *office)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newOffice(t, t.TempDir())) })
}

func newOffice(t *testing.T, dir string) *office {
	o := &office{t: t, dir: dir, settle: synctest.Wait}
	o.store = o.open(true)
	// Simulated days would go mostly to polling.
	o.store.poll = time.Minute
	// No test cuts the power, and flushes would take most of their time.
	o.store.pragma(t, "synchronous = off")
	return o
}

func (o *office) open(exclusive bool) *Store {
	o.t.Helper()
	store, err := Open(o.t.Context(), o.dir, Options{Exclusive: exclusive, Now: o.now, Log: slog.New(slog.NewTextHandler(o, nil))})
	must(o.t, err)
	o.t.Cleanup(func() { store.Close() })
	return store
}

func (s *Store) pragma(t testing.TB, setting string) {
	t.Helper()
	// Some settings cannot change inside a transaction.
	must(t, s.Update(context.Background(), func(tx *Tx) error { return tx.exec("COMMIT; PRAGMA " + setting + "; BEGIN") }))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// now is the wall clock, which unlike timers goes on while the machine sleeps.
func (o *office) now() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Now().Add(o.slept)
}

func (o *office) suspend(d time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.slept += d
}

func (o *office) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.logged.Write(p)
}

// wantComplaints checks that the warnings and errors logged are one for each of the phrases.
func (o *office) wantComplaints(phrases ...string) {
	o.t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(o.logged.String())), func(line string) bool {
		return strings.Contains(line, "level=INFO")
	})
	if !slices.EqualFunc(lines, phrases, strings.Contains) {
		o.t.Errorf("logged %q, want one line for each of %q", lines, phrases)
	}
}

// serve runs a worker and the outbox until stop is called or the test ends.
func (o *office) serve(options WorkerOptions) (worker *Worker, stop func()) {
	options.Client = o
	worker = NewWorker(o.store, options)
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() {
		if err := worker.Run(ctx); err != nil {
			o.t.Error(err)
		}
	})
	group.Go(func() { o.store.RunOutbox(ctx, o) })
	stop = func() { cancel(); group.Wait() }
	o.t.Cleanup(stop)
	return worker, stop
}

func (o *office) serveLocal(model llm.Model) (stop func()) {
	_, stop = o.serve(WorkerOptions{Local: model, SnapshotBudget: 1 << 20})
	return stop
}

func (o *office) update(fn func(*Tx) error) {
	o.t.Helper()
	must(o.t, o.store.Update(context.Background(), fn))
}

func view[T any](o *office, fn func(*Tx) (T, error)) (value T) {
	o.t.Helper()
	must(o.t, o.store.View(context.Background(), func(tx *Tx) (err error) { value, err = fn(tx); return err }))
	return value
}

// ask stores a mail, in a new thread unless the spec has one, and returns the job that it made or joined.
func (o *office) ask(spec Spec, text string) (id int64) {
	o.t.Helper()
	o.update(func(tx *Tx) (err error) { id, err = ask(tx, spec, text); return err })
	return id
}

func ask(tx *Tx, spec Spec, text string) (id int64, err error) {
	if spec.From == "" {
		spec.From = "alice@example.org"
	}
	spec.PromptTokens = len(text)
	if spec.Thread == 0 {
		spec.Thread, err = tx.NewThread()
	} else {
		id, err = tx.Join(spec)
	}
	if err == nil && id == 0 {
		id, err = tx.AddJob(spec)
	}
	if err == nil {
		_, err = tx.AddMessage(Message{Thread: spec.Thread, Job: id, From: spec.From, Audience: []string{spec.From},
			Action: "answer", Raw: []byte(text), Details: []byte(text)})
	}
	return id, err
}

func (o *office) job(id int64) Job {
	o.t.Helper()
	return view(o, func(tx *Tx) (Job, error) { return tx.Job(id) })
}

func (o *office) answer(id int64) Answer {
	o.t.Helper()
	return view(o, func(tx *Tx) (Answer, error) { return tx.Answer(id) })
}

func (o *office) status() Status {
	o.t.Helper()
	return view(o, func(tx *Tx) (Status, error) { return tx.Status("", 100) })
}

// await lets simulated time pass until a job has ended and its mail has had a chance to leave.
func (o *office) await(id int64) Job {
	o.t.Helper()
	for limit := time.Now().Add(48 * time.Hour); time.Now().Before(limit); {
		changed := o.store.queueChanged.next()
		if o.job(id).ended() {
			o.settle()
			return o.job(id)
		}
		sleep(context.Background(), time.Hour, changed)
	}
	o.t.Fatalf("job never ended: %+v", o.job(id))
	return Job{}
}

// wantMail checks the bodies of all that has been sent.
func (o *office) wantMail(bodies ...string) {
	o.t.Helper()
	o.settle()
	o.mu.Lock()
	defer o.mu.Unlock()
	var got []string
	for _, mail := range o.sent {
		got = append(got, string(mail.Raw))
	}
	if !slices.Equal(got, bodies) {
		o.t.Errorf("sent %q, want %q", got, bodies)
	}
}

// Prompt gives the whole thread up to the job, less its oldest turns if it is past the limit.
func (o *office) Prompt(ctx context.Context, job Job, model llm.Model, limit int) (prompt Prompt, err error) {
	if o.onPrompt != nil {
		if err := o.onPrompt(job, limit); err != nil {
			return prompt, err
		}
	}
	prompt = Prompt{Audience: []string{job.From}, Details: []byte("details"), Request: llm.Request{
		Messages: []llm.Message{llmSystem()}, SharedMessages: 1, MaxTokens: o.maxTokens, Temperature: o.temperature}}
	err = o.store.View(ctx, func(tx *Tx) error { return addThread(tx, job, &prompt) })
	for messages := &prompt.Request.Messages; limit > 0 && len(*messages) > 2; *messages = slices.Delete(*messages, 1, 2) {
		if count, _ := model.CountTokens(prompt.Request); count <= limit {
			break
		}
	}
	return prompt, err
}

func llmSystem() llm.Message { return llm.TextMessage(llm.System, "You answer mail.") }

func addThread(tx *Tx, job Job, prompt *Prompt) error {
	messages, err := tx.Thread(job.Thread)
	for i, message := range messages {
		if message.Job > job.ID {
			break
		}
		prompt.Messages = append(prompt.Messages, message.ID)
		prompt.Request.Messages = append(prompt.Request.Messages, llm.TextMessage(llm.User, string(message.Details)))
		if message.Job == job.ID && string(message.Details) == "continue" {
			prompt.Continues = messages[i-1].Job
		}
		if message.Job == job.ID || message.Job == 0 || i+1 < len(messages) && messages[i+1].Job == message.Job {
			continue
		}
		answer, err := tx.Answer(message.Job)
		if err != nil {
			return err
		}
		if answer.Finish != "" {
			turn := llm.TextMessage(llm.Assistant, answer.Content)
			turn.Reasoning, turn.Generated = answer.Reasoning, answer.Generated
			prompt.Request.Messages, prompt.Answers = append(prompt.Request.Messages, turn), append(prompt.Answers, message.Job)
		}
	}
	return err
}

func (o *office) Reply(_ context.Context, job Job, answer Answer) (Outgoing, error) {
	if o.onReply != nil {
		if err := o.onReply(job); err != nil {
			return Outgoing{}, err
		}
	}
	body := answer.Content
	if job.Cut != "" {
		body += fmt.Sprintf(" (cut by %s)", job.Cut)
	}
	return Outgoing{MessageID: fmt.Sprintf("%d@bot", job.ID), To: answer.Audience, Raw: []byte(body + ".")}, nil
}

func (o *office) Failure(_ context.Context, job Job, cause error) (Outgoing, error) {
	return Outgoing{To: []string{job.From}, Raw: []byte("failed: " + cause.Error())}, nil
}

func (o *office) Send(_ context.Context, mail Outgoing, beforeDot func() error) (delivery Delivery, err error) {
	if o.onSend != nil {
		delivery, err = o.onSend(mail, beforeDot)
	} else {
		err = beforeDot()
	}
	if err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.sent = append(o.sent, mail)
	}
	return delivery, err
}

func (o *office) File(_ context.Context, mail Outgoing) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.filed = append(o.filed, mail)
	return nil
}

// slowModel makes a token a second. A question "T R" gets a thought of T tokens and a response of R;
// any other is echoed.
func slowModel() *llmtest.Model {
	return &llmtest.Model{TokenTime: time.Second, PrefillTime: 100 * time.Millisecond, Script: script}
}

func script(req llm.Request) (thought, response string) {
	question := llmtest.Text(req.Messages[len(req.Messages)-1])
	var thoughtTokens, responseTokens int
	if _, err := fmt.Sscan(question, &thoughtTokens, &responseTokens); err != nil {
		return "Hmm.", "Re " + question
	}
	return filler(thoughtTokens), filler(responseTokens)
}

// filler differs from place to place, so that a lost or repeated token shows.
func filler(length int) string {
	var text strings.Builder
	for i := 0; text.Len() < length; i++ {
		fmt.Fprintf(&text, "%d,", i)
	}
	return text.String()[:length]
}
