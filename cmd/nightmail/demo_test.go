package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-message/mail"

	"nightmail/internal/demo"
)

// leavesNothing moves the test to an empty home, working and temporary folder, which must stay empty.
func leavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, variable := range []string{"TMPDIR", "HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"} {
		t.Setenv(variable, dir)
	}
	t.Cleanup(func() {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestDemo(t *testing.T) {
	leavesNothing(t)
	got := nightmail(t, "", "demo")
	want := regexp.MustCompile(`(?s)What is the capital of France\?.*Subject: Re: A question\s+The capital of France is Paris\..*a toy model, not Kimi K3`)
	if got.status != 0 || !want.MatchString(got.out) || strings.Contains(got.err, "level=") {
		t.Errorf("got %+v", got)
	}
}

func TestDemoStaysUpForAMailClient(t *testing.T) {
	leavesNothing(t)
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	output, screen := io.Pipe()
	status := make(chan int)
	go func() {
		code := run(ctx, []string{"demo", "--serve", "Is this the real one?"}, terminal{out: screen, err: screen})
		screen.Close()
		status <- code
	}()
	defer func() {
		stop()
		if rest, _ := io.ReadAll(output); <-status != 0 {
			t.Errorf("the demo failed: %s", rest)
		}
	}()
	var shown string
	for lines := bufio.NewScanner(output); !strings.Contains(shown, "Ctrl-C") && lines.Scan(); {
		shown += lines.Text() + "\n"
	}
	told := regexp.MustCompile(`(?s)only a toy.*write to (\S+):.*IMAP +(\S+), port (\d+).*SMTP +(\S+), port (\d+).*--config (\S+)`).FindStringSubmatch(shown)
	if told == nil {
		t.Fatalf("got:\n%s", shown)
	}
	if got := nightmail(t, demoPassword, "user", "add", "friend", "--config", told[6]); got.status != 0 {
		t.Fatalf("got %+v", got)
	}
	friend := demo.Client{IMAPAddress: told[2] + ":" + told[3], SMTPAddress: told[4] + ":" + told[5], User: mail.Address{Address: "friend@demo.test"}, Password: demoPassword}
	if _, err := friend.Send(mail.Address{Address: told[1]}, "Who wrote Hamlet?", ""); err != nil {
		t.Fatal(err)
	}
	if reply, err := friend.Await(ctx); !bytes.Contains(reply, []byte("Shakespeare")) {
		t.Errorf("got %s, %v", reply, err)
	}
}
