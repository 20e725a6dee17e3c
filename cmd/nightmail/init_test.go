package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/internal/config"
	"nightmail/internal/postoffice"
)

func wantResult(t *testing.T, got result, status int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if got.status != status || !strings.Contains(got.out+got.err, part) {
			t.Errorf("want status %d and %q, got %+v", status, part, got)
		}
	}
}

func TestInitWritesWhereOtherCommandsLook(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, variable := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "NIGHTMAIL_CONFIG"} {
		t.Setenv(variable, "")
	}
	args := []string{"init", "--address", "kimi@home.internal", "--model", "~/my k3"}
	wantResult(t, nightmail(t, "", args...), 0, filepath.Join(home, ".config/nightmail/config.toml"), "model pull '"+home+"/my k3'", "user add")
	wantResult(t, nightmail(t, "a long password", "user", "add", "alice"), 0, "Added alice@home.internal")
	wantResult(t, nightmail(t, "", args...), 1, "--force")
	wantResult(t, nightmail(t, "", append(args, "--force")...), 0, "Wrote")
}

// A post office stands in for a provider with a self-signed certificate.
func TestInitLogsIn(t *testing.T) {
	const password = "a long password"
	provider, err := postoffice.Start(postoffice.Options{Dir: t.TempDir(), Bot: "unused@example.net", ImplicitTLS: true})
	if err != nil {
		t.Fatal(err)
	}
	defer provider.Close()
	if err := provider.Store.AddUser("bot@example.net", password); err != nil {
		t.Fatal(err)
	}
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data": [{"id": "kimi-k3"}]}`)
	}))
	defer remote.Close()
	file := filepath.Join(t.TempDir(), "config.toml")
	args := []string{
		"init", "--force", "--config", file, "--address", "bot@example.net", "--allow", "alice@example.org,@example.com",
		"--imap", provider.IMAPAddress, "--smtp", provider.SMTPAddress, "--remote", remote.URL, "--remote-model", "k3",
	}
	wantResult(t, nightmail(t, password+"\n", args...), 1, provider.CertificateSHA256, "set ca_file or certificate_sha256")
	wantResult(t, nightmail(t, "mistyped\nyes\n", args...), 1, "check the username and password", "nightmail login")
	wantResult(t, nightmail(t, password+"\n", append(args, "--ca-file", provider.CertFile)...), 0, "Logged in")
	wantResult(t, nightmail(t, password+"\nyes\n", args...), 0, "Logged in", `one of ["kimi-k3"]`, "serve --config "+file)
	wantResult(t, nightmail(t, "", "login", "--config", file), 0, "Logged in")

	text, _ := os.ReadFile(file)
	if cfg, err := config.Load(file); err != nil || cfg.SMTP.CertificateSHA256 != provider.CertificateSHA256 || strings.Contains(string(text), password) {
		t.Errorf("got %v:\n%s", err, text)
	}
}
