package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/internal/oauth/oauthtest"
	"nightmail/internal/testenv/mailservers"
	"nightmail/internal/toy"
)

// dovecotOAuth makes Dovecot, and Postfix through it, ask an issuer about each token.
func dovecotOAuth(t *testing.T, issuer *oauthtest.Issuer) string {
	// Dovecot's own user must be able to read the file.
	file, err := os.CreateTemp("/tmp", "oauth2")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.Remove(file.Name()) })
	defer file.Close()
	fmt.Fprintf(file, "introspection_mode = post\nintrospection_url = %s/introspect\nactive_attribute = active\nactive_value = true\n", issuer.URL)
	if err := file.Chmod(0o644); err != nil {
		t.Fatal(err)
	}
	return "auth_mechanisms = plain xoauth2\npassdb {\ndriver = oauth2\nmechanisms = xoauth2\nargs = " + file.Name() + "\n}"
}

func TestOAuthWithDovecotAndPostfix(t *testing.T) {
	const bot, alice = "bot@example.net", "alice@example.org"
	// Tokens this short are refreshed, and so rotated, at every login.
	issuer := oauthtest.Start(t, bot, oauthtest.Settings{Seconds: 60})
	servers := mailservers.Start(t, mailservers.Options{Users: []string{bot, alice}, Dovecot: dovecotOAuth(t, issuer)})
	dir := t.TempDir()
	if err := toy.Extract(filepath.Join(dir, "toy")); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(dir, "config.toml")
	t.Setenv("NIGHTMAIL_CONFIG", file)
	configure := func(flow string) {
		text := fmt.Sprintf(`address = %q
data_dir = "data"
provider = "dovecot"
access = {allow = [%q], trusted_authserv = [%q]}
imap = {server = %q, ca_file = %q}
smtp = {server = %q, security = "starttls"}
oauth = {client_id = %q, token_url = "%s/token", %s_url = "%[8]s/%[9]s"}
model = {dirs = ["toy"]}
`, bot, alice, mailservers.AuthservID, servers.IMAPS, servers.CAFile, servers.Submission, oauthtest.ClientID, issuer.URL, flow)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	configure("device")
	if got := nightmail(t, "", "serve"); got.status != 1 || !strings.Contains(got.err, "run 'nightmail login'") {
		t.Errorf("before the login: got %+v", got)
	}
	if got := nightmail(t, "", "login"); got.status != 0 || !strings.Contains(got.err, "WDJB-MJHT") || !strings.Contains(got.out, "Logged in") {
		t.Fatalf("device flow: got %+v", got)
	}

	issuer.Revoke()
	configure("auth")
	var log bytes.Buffer
	if run(t.Context(), []string{"login"}, terminal{out: io.Discard, err: io.MultiWriter(&log, oauthtest.Browser(oauthtest.Follow))}) != 0 {
		t.Fatalf("redirect: %s", &log)
	}

	before := issuer.Refreshes()
	ctx, stop := context.WithCancel(t.Context())
	status := make(chan int)
	go func() { status <- run(ctx, []string{"serve"}, terminal{err: &log}) }()
	defer func() {
		if stop(); <-status != 0 || t.Failed() {
			t.Errorf("serve: %s", &log)
		}
	}()
	servers.Submit(t, alice, "From: "+alice+"\nTo: "+bot+"\nSubject: Capital\n\nWhat is the capital of France?\n")
	if reply := servers.Await(t, alice, "INBOX", 1)[0]; !bytes.Contains(reply, []byte("Paris")) || issuer.Refreshes() < before+2 {
		t.Errorf("after %d refreshes, got:\n%s", issuer.Refreshes()-before, reply)
	}
}
