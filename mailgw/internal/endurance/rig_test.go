package endurance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"nightmail/internal/testenv"
	"nightmail/internal/toy"
	"nightmail/jobs"
	"nightmail/mailgw/internal/mailtest"
)

// kit is what all the tests share.
type kit struct {
	binary, model string
	// received dates every mail, since the date is part of a prompt.
	received time.Time
	// want is each mail's answer in an unbroken run.
	want map[string]string
	// firstAnswer is how long that run took from its start to an answer.
	firstAnswer time.Duration
}

func newKit(t *testing.T, mails int) *kit {
	dir := t.TempDir()
	k := &kit{binary: filepath.Join(dir, "nightmail"), model: filepath.Join(dir, "toy"), received: time.Now()}
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", k.binary, testenv.Repo(t, "cmd/nightmail"))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	mailtest.Must(t, toy.Extract(k.model))

	r := k.newRig(t, mailtest.SMTPOptions{})
	r.deliver(1)
	began := time.Now()
	r.start()
	r.awaitAnswers()
	k.firstAnswer = min(time.Since(began), *life)
	r.deliver(mails - 1)
	k.want = r.awaitAnswers()
	r.stop()
	if r.complaints() != "" {
		t.Error("an unbroken run complained")
	}
	return k
}

// rig is one service with its servers.
type rig struct {
	*kit
	t         *testing.T
	config    string
	imap      *mailtest.IMAP
	smtp      *mailtest.SMTP
	log       mailtest.Log
	serve     *exec.Cmd
	delivered int
}

func (k *kit) newRig(t *testing.T, smtp mailtest.SMTPOptions) *rig {
	r := &rig{kit: k, t: t, config: filepath.Join(t.TempDir(), "config.toml"), imap: mailtest.StartIMAP(t), smtp: mailtest.StartSMTP(t, smtp)}
	r.imap.Create("Sent")
	// At this temperature, a wrong seed or state shows in the words.
	mailtest.Must(t, os.WriteFile(r.config, fmt.Appendf(nil, `address = %q
data_dir = "data"
access = { allow = ["@example.org"], trusted_authserv = ["mx.example.net"] }
imap = { server = %q, security = "none", username = %[1]q, password_env = "PASSWORD", poll = "1s" }
smtp = { server = %[3]q, security = "none", username = %[1]q, password_env = "PASSWORD" }
model = { dirs = [%[4]q], backend = "cpu", threads = 1 }
answer = { temperature = 2, top_p = 1, max_tokens = 80, attach_reasoning = true, receipts = false }
`, mailtest.Username, r.imap.Server.Address, r.smtp.Server.Address, k.model), 0o600))
	t.Cleanup(func() {
		if r.serve != nil {
			r.kill()
		}
		if t.Failed() {
			t.Log(r.complaints())
		}
	})
	return r
}

// complaints is all that serve has written, but for its news of things going well.
func (r *rig) complaints() string {
	lines := slices.Collect(strings.Lines(r.log.String()))
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "level=INFO") }), "")
}

func (r *rig) command(args ...string) *exec.Cmd {
	command := exec.Command(r.binary, append(args, "--config", r.config)...)
	// Without a PATH it finds no program with which to keep this machine awake.
	command.Env = []string{"PASSWORD=" + mailtest.Password, "HOME=" + filepath.Dir(r.config)}
	return command
}

func (r *rig) start() {
	r.serve = r.command("serve")
	r.serve.Stderr = &r.log
	mailtest.Must(r.t, r.serve.Start())
}

func (r *rig) kill() {
	_ = r.serve.Process.Kill()
	if _ = r.serve.Wait(); r.serve.ProcessState.Exited() {
		r.t.Errorf("serve had ended by itself: %v", r.serve.ProcessState)
	}
	r.serve = nil
}

func (r *rig) status() (status jobs.Status) {
	output, err := r.command("status", "--json").Output()
	mailtest.Must(r.t, err)
	mailtest.Must(r.t, json.Unmarshal(output, &status))
	return status
}

// deliver sends the next mails of one fixed series.
func (r *rig) deliver(count int) {
	questions := []string{"What is the capital of France?", "Why is the sky blue?", "Tell me a joke.", "Who are you?", "What is a quasar?"}
	for range count {
		r.delivered++
		r.imap.Deliver(mailtest.Mail{
			ID: fmt.Sprintf("%d@example.org", r.delivered), From: fmt.Sprintf("person%d@example.org", r.delivered%3),
			Subject: fmt.Sprint("Question ", r.delivered), Body: questions[r.delivered%len(questions)],
		}.Delivered(), imap.AppendOptions{Time: r.received})
	}
}

// circumstances are when the quoted mail came, the time taken and the job's number.
var circumstances = regexp.MustCompile(`On .* wrote:|tokens · .*`)

// answers gives the thought and the text of each reply so far, by the mail that it answers.
func (r *rig) answers() map[string]string {
	answers, raw := map[string]string{}, map[string][]byte{}
	for _, mail := range r.smtp.Mails() {
		reply, err := mailtest.Read(mail.Raw)
		mailtest.Must(r.t, err)
		question := reply.Fields.Get("In-Reply-To")
		if earlier, again := raw[question]; again && !bytes.Equal(earlier, mail.Raw) {
			r.t.Fatalf("two different replies:\n%s\n%s", earlier, mail.Raw)
		}
		raw[question], answers[question] = mail.Raw, reply.Parts["reasoning.txt"]+"\n"+circumstances.ReplaceAllString(reply.Body, "")
	}
	return answers
}

// awaitAnswers waits until every mail has its reply, and compares them with the unbroken run's.
func (r *rig) awaitAnswers() (answers map[string]string) {
	r.t.Helper()
	seen := 0
	mailtest.Eventually(r.t, "every answer", func() bool {
		if count := len(r.smtp.Mails()); count > seen {
			seen, answers = count, r.answers()
		}
		return len(answers) >= r.delivered
	})
	for question, got := range answers {
		if want := r.want[question]; r.want != nil && got != want {
			r.t.Errorf("the answer to %s is\n%s\nwant\n%s", question, got, want)
		}
	}
	return answers
}
