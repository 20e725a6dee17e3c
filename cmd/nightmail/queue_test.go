package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/jobs"
)

// queueDesk is a data folder that this process serves, with job 1 answered and jobs 2 and 3 waiting.
type queueDesk struct {
	t           *testing.T
	dir, config string
}

func newQueueDesk(t *testing.T) queueDesk {
	t.Parallel()
	d := emptyQueueDesk(t, t.TempDir())
	store, err := jobs.Open(t.Context(), filepath.Join(d.dir, "data"), jobs.Options{Exclusive: true})
	if err != nil {
		t.Fatal(err)
	}
	worker := jobs.NewWorker(store, jobs.WorkerOptions{Local: &llmtest.Model{}})
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	t.Cleanup(func() { cancel(); <-stopped; store.Close() })

	request := llm.Request{Messages: []llm.Message{llm.TextMessage(llm.User, "ring\a\x1b[2J\nagain")}}
	if _, err := worker.Generate(ctx, jobs.Spec{From: "http", Subject: "First"}, request, nil); err != nil {
		t.Fatal(err)
	}
	err = store.Update(ctx, func(tx *jobs.Tx) error {
		for _, from := range []string{"alice@example.org", "bob@example.org"} {
			const subject = "Tax\x1b[31m\nforged line"
			job, err := tx.AddJob(jobs.Spec{From: from, Subject: subject})
			if err == nil {
				_, err = tx.AddMessage(jobs.Message{Job: job, From: from, Subject: subject, Action: "answer", Reason: "a question"})
			}
			if err != nil {
				return err
			}
		}
		_, err := tx.AddMessage(jobs.Message{From: "eve@example.net", Action: "ignore", Reason: "not on access.allow"})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func emptyQueueDesk(t *testing.T, dir string) queueDesk {
	d := queueDesk{t, dir, filepath.Join(dir, "config.toml")}
	if err := os.WriteFile(d.config, []byte(`data_dir = "data"`), 0o600); err != nil {
		t.Fatal(err)
	}
	return d
}

// want runs a command, and checks its exit status and what it says.
func (d queueDesk) want(status int, command string, phrases ...string) result {
	d.t.Helper()
	got := nightmail(d.t, "", append(strings.Fields(command), "--config", d.config)...)
	said := map[bool]string{true: got.out, false: got.err}[status == 0]
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			d.t.Errorf("%s: %q is missing from %+v", command, phrase, got)
		}
	}
	if got.status != status || strings.ContainsAny(got.out+got.err, "\x1b\a") || strings.Contains(got.out, "\nforged") {
		d.t.Errorf("%s: %+v", command, got)
	}
	return got
}

func (d queueDesk) wantJobs(want string) {
	d.t.Helper()
	var status struct {
		Jobs []struct {
			ID, Tokens           json.Number
			State, From, Subject string
		}
	}
	if err := json.Unmarshal([]byte(d.want(0, "status --json").out), &status); err != nil {
		d.t.Fatal(err)
	}
	var got []string
	for _, job := range status.Jobs {
		if got = append(got, string(job.ID)+" "+job.State); job.From == "" || job.Subject == "" || job.Tokens == "" {
			d.t.Errorf("incomplete: %+v", job)
		}
	}
	if strings.Join(got, ", ") != want {
		d.t.Errorf("jobs are %q, want %q", got, want)
	}
}

func TestQueueCommandsWhileServing(t *testing.T) {
	d := newQueueDesk(t)
	d.wantJobs("2 queued, 3 queued, 1 done")
	d.want(0, "status", "is serving", "tokens a second", "alice@example.org", "First")
	d.want(0, "now #3", "Job 3")
	d.wantJobs("3 queued, 2 queued, 1 done")
	d.want(1, "cancel 2 1", "job 1 has already ended", "nothing was cancelled")
	d.want(0, "cancel 2", "Job 2 is cancelled")
	if got := d.want(0, "queue", "bob@"); strings.Contains(got.out, "alice@") {
		t.Errorf("a cancelled job is in the queue: %s", got.out)
	}
	d.want(0, "retry 2")
	d.wantJobs("3 queued, 2 queued, 1 done")
	d.want(1, "retry 2", "still queued")
	d.want(1, "now 9", "no job 9")
	d.want(2, "now soon", "not a job's number")
	d.want(0, "cancel ALL", "Job 2", "Job 3")
	d.want(0, "queue", "empty")
}

func TestShowPrintsTheAnswerAlone(t *testing.T) {
	d := newQueueDesk(t)
	if got := d.want(0, "show 1"); got.out != "You said: ring[2J\nagain\n" || !strings.Contains(got.err, "Job 1 from http") {
		t.Errorf("%+v", got)
	}
	d.want(0, "show 1 --reasoning", "Hmm", "You said")
	if got := d.want(0, "show 2"); got.out != "" || !strings.Contains(got.err, "queued") {
		t.Errorf("%+v", got)
	}
}

func TestLogAndForget(t *testing.T) {
	d := newQueueDesk(t)
	d.want(0, "log", "eve@example.net", "ignore: not on access.allow", "job 2: queued")
	if got := d.want(0, "log --json --from Bob+x@Example.org", `"outcome":"queued"`); strings.Contains(got.out, "alice") {
		t.Error(got.out)
	}
	d.want(2, "forget alice", "not a mail address")
	d.want(0, "forget ALICE+tag@example.org", "Mails: 1. Jobs: 1.")
	d.want(0, "forget alice@example.org", "Nothing from")
	d.wantJobs("3 queued, 1 done")
}

func TestBackupWhileServingCanBeUsedAsTheData(t *testing.T) {
	d := newQueueDesk(t)
	restored := emptyQueueDesk(t, t.TempDir())
	backup := "backup " + filepath.Join(restored.dir, "data")
	d.want(0, backup)
	d.want(1, backup, "new or empty folder")
	restored.wantJobs("2 queued, 3 queued, 1 done")
	restored.want(0, "status", "not serving")
}

func TestQueueCommandsBeforeAnyMailCreateNothing(t *testing.T) {
	d := emptyQueueDesk(t, t.TempDir())
	d.want(0, "status --json", `"jobs":[]`)
	d.want(0, "log", "No mail")
	d.want(1, "show 1", "nightmail serve")
	d.want(1, "backup "+filepath.Join(d.dir, "copy"), "cannot back up")
	if entries, _ := os.ReadDir(d.dir); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}
