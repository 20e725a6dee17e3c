package main

import (
	"bytes"
	"context"
	"fmt"
	"net/mail"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/internal/testenv/mailservers"
	"nightmail/internal/toy"
)

// serveConfig writes a config for the toy model between a real Dovecot and Postfix.
func serveConfig(t *testing.T, servers *mailservers.Servers) string {
	t.Helper()
	dir := t.TempDir()
	if err := toy.Extract(filepath.Join(dir, "toy")); err != nil {
		t.Fatal(err)
	}
	login := fmt.Sprintf("username = \"bot@example.net\"\npassword_env = \"TEST_MAIL_PASSWORD\"\nca_file = %q", servers.CAFile)
	text := fmt.Sprintf(`address = "Kimi <bot@example.net>"
data_dir = "data"
[access]
allow = ["alice@example.org"]
trusted_authserv = [%q]
[imap]
server = %q
%s
[smtp]
server = %q
%[3]s
[model]
dirs = ["toy"]
`, mailservers.AuthservID, servers.IMAPS, login, servers.SMTPS)
	file := filepath.Join(dir, "nightmail.toml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestServeBetweenDovecotAndPostfix(t *testing.T) {
	const alice, stranger = "alice@example.org", "mallory@example.com"
	servers := mailservers.Start(t, mailservers.Options{Users: []string{"bot@example.net", alice, stranger}})
	args := []string{"serve", "--config", serveConfig(t, servers)}
	failsWith := func(want string) {
		t.Helper()
		var complaint bytes.Buffer
		if status := run(t.Context(), args, terminal{err: &complaint}); status != 1 || !strings.Contains(complaint.String(), want) {
			t.Errorf("status %d, want a complaint about %q:\n%s", status, want, &complaint)
		}
	}
	failsWith("TEST_MAIL_PASSWORD is not set")
	t.Setenv("TEST_MAIL_PASSWORD", mailservers.Password)

	ctx, stop := context.WithCancel(t.Context())
	var log bytes.Buffer
	status := make(chan int)
	go func() { status <- run(ctx, args, terminal{err: &log}) }()
	defer func() {
		stop()
		if code := <-status; code != 0 || t.Failed() || strings.Contains(log.String(), "level=ERROR") || strings.Contains(log.String(), "France") {
			t.Errorf("serve ended with %d:\n%s", code, &log)
		}
	}()

	letter := func(from, id, header, body string) string {
		return fmt.Sprintf("From: %s\nTo: bot@example.net\nMessage-ID: <%s>\n%s\n\n%s\n", from, id, header, body)
	}
	const question = "What is the capital of France?"
	servers.Submit(t, stranger, letter(stranger, "stranger@example.com", "Subject: Capital", question))
	servers.SendFromOutside(t, alice, "Authentication-Results: mx.example.net; dmarc=pass header.from=example.org\n"+
		letter(alice, "forged@example.org", "Subject: Capital", question))
	servers.Await(t, "bot@example.net", "INBOX", 2)

	replies := 0
	exchange := func(id, header, body, want string) mail.Header {
		t.Helper()
		servers.Submit(t, alice, letter(alice, id, header, body))
		replies++
		raw := servers.Await(t, alice, "INBOX", replies)[replies-1]
		reply, err := mail.ReadMessage(bytes.NewReader(raw))
		if err != nil || reply.Header.Get("In-Reply-To") != "<"+id+">" || !bytes.Contains(raw, []byte(want)) {
			t.Fatalf("want %q in reply to %s (%v):\n%s", want, id, err, raw)
		}
		return reply.Header
	}
	answer := exchange("first@example.org", "Subject: Capital", question, "The capital of France is Paris.")
	exchange("second@example.org", "Subject: Re: Capital\nIn-Reply-To: "+answer.Get("Message-ID"), "And Italy?", "The capital of Italy is Rome.")
	exchange("third@example.org", "Subject: status", "", "Job 2")
	failsWith("already running")

	// The stranger's and the forged mail came first, so any reply to them would be among these.
	if sent := servers.Await(t, "bot@example.net", "Sent", 3); len(sent) != 3 || len(servers.Await(t, stranger, "INBOX", 0)) != 0 {
		t.Errorf("the bot sent %d mails, want Alice's 3", len(sent))
	}
}
