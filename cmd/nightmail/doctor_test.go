package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nightmail/internal/doctor"
	"nightmail/internal/testenv/mailservers"
	"nightmail/internal/toy"
)

// mistake changes a working config, by a regular expression, so that one check must fail with the given words.
type mistake struct{ name, find, replace, check, says string }

func (m mistake) diagnose(t *testing.T, working string) {
	t.Helper()
	text, err := os.ReadFile(working)
	file := filepath.Join(filepath.Dir(working), "mistaken.toml")
	if err != nil || os.WriteFile(file, regexp.MustCompile(m.find).ReplaceAll(text, []byte(m.replace)), 0o600) != nil {
		t.Fatal("cannot write the config", err)
	}
	got := nightmail(t, "", "doctor", "--json", "--config", file)
	var report doctor.Report
	if err := json.Unmarshal([]byte(got.out), &report); err != nil {
		t.Fatalf("%s: %+v", m.name, got)
	}
	for _, f := range report.Findings {
		if got.status == 1 && f.Level == doctor.Failed && f.Check == m.check && regexp.MustCompile("(?s)"+m.says).MatchString(f.Detail+"\n"+f.Remedy) {
			return
		}
	}
	t.Errorf("%s: no failure of %s says %q: %+v", m.name, m.check, m.says, got)
}

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestDoctorNamesTheCureOfMailMistakes(t *testing.T) {
	const alice = "alice@example.org"
	servers := mailservers.Start(t, mailservers.Options{Users: []string{"bot@example.net", alice}})
	servers.Submit(t, alice, "From: "+alice+"\nTo: bot@example.net\nSubject: Capital\n\nWhat is the capital of France?\n")
	servers.Await(t, "bot@example.net", "INBOX", 1)
	t.Setenv("TEST_MAIL_PASSWORD", mailservers.Password)
	t.Setenv("WRONG_PASSWORD", "not it")
	working := serveConfig(t, servers)
	wantResult(t, nightmail(t, "", "doctor", "--config", working), 0, "logged in", "would be accepted", "K3 toy", "experts in memory")

	// Without the model, whose checks take seconds and have their own test.
	text, _ := os.ReadFile(working)
	if err := os.WriteFile(working, regexp.MustCompile(`(?s)\[model\].*`).ReplaceAll(text, nil), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, m := range []mistake{
		{"password not exported", "TEST_MAIL_PASSWORD", "UNSET_PASSWORD", "imap", "UNSET_PASSWORD is not set: export"},
		{"wrong port", servers.IMAPS, unusedAddress(t), "imap", "refused; check the port"},
		{"wrong security", servers.SMTPS, servers.Submission, "smtp", `security = "starttls"`},
		{"no login", `(?m)^(username|password_env).*`, "", "imap", "wants a login, so set username"},
		{"unknown certificate", `ca_file.*`, "", "imap", "ca_file"},
		{"empty allow-list", `allow = .*`, "allow = []", "config", "access.allow is empty"},
		{"misspelt key", "allow =", "alow =", "config", "alow.*allow"},
		{"wrong authserv id", mailservers.AuthservID, "mail.example.org", "senders", mailservers.AuthservID + ".*trusted_authserv"},
		{"wrong password", "TEST_MAIL_PASSWORD", "WRONG_PASSWORD", "imap", "refused the login.*app password"}, // last, since Dovecot then delays logins
	} {
		m.diagnose(t, working)
	}
}

func TestDoctorNamesTheCureOfOtherMistakes(t *testing.T) {
	dir := t.TempDir()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	working := filepath.Join(dir, "config.toml")
	for _, err := range []error{
		toy.Extract(filepath.Join(dir, "toy")), toy.Extract(filepath.Join(dir, "half")),
		os.Truncate(filepath.Join(dir, "half", "model-00003-of-000005.safetensors"), 50000),
		os.WriteFile(working, []byte("data_dir = \"data\"\n[http]\nlisten = \"127.0.0.1:0\"\n[model]\ndirs = [\"toy\"]\n"), 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	const noModel = `(?s)\[model\].*`
	for _, m := range []mistake{
		{"half a download", `"toy"`, `"half"`, "model", "model-00003-of-000005.*model pull"},
		{"unplugged drive", `"toy"`, `"ssd1/k3"`, "model", "ssd1/k3.*(plug|mount)"},
		{"too little memory", `dirs`, "memory = \"20MiB\"\ndirs", "model", "at least.*model.memory"},
		{"too much memory", `dirs.*`, "memory = \"900TiB\"\ndirs = [\"half\"]", "memory", "lower model.memory"},
		{"remote is down", noModel, "[remote]\nmodel = \"m\"\nurl = \"http://" + unusedAddress(t) + "/v1\"", "remote", "start the server"},
		{"port in use", `(?s)127.0.0.1:0.*`, taken.Addr().String() + `"`, "port", "http.listen"},
		{"data_dir is a file", `(?s)"data".*`, `"config.toml/data"`, "data", "data_dir"},
		{"nobody can ask", `(?s)\[http\].*`, "address = \"bot@home.test\"\n[postoffice]\nimap_listen = \"127.0.0.1:0\"\nsmtp_listen = \"127.0.0.1:0\"", "post office", "user add"},
	} {
		m.diagnose(t, working)
	}
	if _, err := os.Stat(filepath.Join(dir, "data")); err == nil {
		t.Error("doctor created the data folder")
	}
	if got := nightmail(t, "", "doctor", "--config", filepath.Join(dir, "absent.toml")); got.status != 1 || !strings.Contains(got.out, "nightmail init") {
		t.Errorf("without a config: %+v", got)
	}
}
