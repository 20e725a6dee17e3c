package setup

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/internal/prompt"
)

func lookupMX(_ context.Context, domain string) ([]*net.MX, error) {
	if domain == "hosted.example" {
		return []*net.MX{{Host: "ASPMX.L.GOOGLE.COM."}}, nil
	}
	return nil, &net.DNSError{IsNotFound: true}
}

// interview answers with the parts of typed, and returns the config without its comments.
func interview(t *testing.T, flags Answers, typed string) (text, dir string, err error) {
	dir = filepath.Join(t.TempDir(), "new")
	input := strings.NewReader(strings.ReplaceAll(typed, "|", "\r\n"))
	i := &Interview{Answers: &flags, Asker: prompt.New(input, io.Discard), Out: io.Discard, LookupMX: lookupMX}
	if err = i.Run(t.Context()); err == nil {
		_, err = flags.Write(filepath.Join(dir, "config.toml"))
	}
	data, _ := os.ReadFile(filepath.Join(dir, "config.toml"))
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		text += " " + line
	}
	return strings.Join(strings.Fields(text), " "), dir, err
}

func TestInterview(t *testing.T) {
	t.Chdir("/")
	for name, c := range map[string]struct {
		flags       Answers
		typed, want string
	}{
		"known address, full model": {
			typed: `Kimi "K3" <Bot@Gmail.com>|me@example.org; @example.com|hunter2|'/ssd 1/k3', ssd\ 2, ~/k3`,
			want: `address = "Kimi \"K3\" <Bot@Gmail.com>" provider = "gmail" [access] allow = ["me@example.org", "@example.com"] ` +
				`[imap] password_file = "mail-password" [model] dirs = ["/ssd 1/k3", "/ssd 2", "~/k3"] memory = "auto"`,
		},
		"hosted domain, remote model": {
			typed: "bot@hosted.example||me@example.org|hunter2|https://llm.example/v1|k3|hunter2",
			want: `address = "bot@hosted.example" provider = "gmail" [access] allow = ["me@example.org"] [imap] password_file = "mail-password" ` +
				`[remote] url = "https://llm.example/v1" model = "k3" api_key_file = "remote-api-key"`,
		},
		"own servers": {
			typed: "bot@own.example|Other|me@example.org|imap.own.example||mx.own.example|hunter2|/k3",
			want: `address = "bot@own.example" [access] allow = ["me@example.org"] trusted_authserv = ["mx.own.example"] ` +
				`[imap] server = "imap.own.example" username = "bot@own.example" password_file = "mail-password" ` +
				`[smtp] server = "smtp.own.example" username = "bot@own.example" password_file = "mail-password" [model] dirs = ["/k3"] memory = "auto"`,
		},
		"a script's flags": {
			flags: Answers{
				Address: "bot@own.example", Allow: []string{"@own.example"}, Provider: "dovecot", IMAP: "localhost:1143",
				Security: "starttls", PasswordEnv: "P", Remote: "http://localhost/v1", RemoteModel: "k3",
			},
			want: `address = "bot@own.example" provider = "dovecot" [access] allow = ["@own.example"] ` +
				`[imap] server = "localhost:1143" security = "starttls" password_env = "P" ` +
				`[smtp] server = "localhost" security = "starttls" password_env = "P" [remote] url = "http://localhost/v1" model = "k3"`,
		},
		"outlook": {
			typed: "bot@outlook.com|me@example.org|1234|/k3",
			want:  `address = "bot@outlook.com" provider = "outlook" [access] allow = ["me@example.org"] [oauth] client_id = "1234" [model] dirs = ["/k3"] memory = "auto"`,
		},
		"no provider, flags alone": {
			flags: Answers{Address: "kimi@home.internal", Models: []string{"k3"}},
			want: `address = "kimi@home.internal" [access] allow = ["@home.internal"] ` +
				`[postoffice] imap_listen = "127.0.0.1:1143" smtp_listen = "127.0.0.1:1587" [model] dirs = ["/k3"] memory = "auto"`,
		},
	} {
		got, dir, err := interview(t, c.flags, c.typed)
		if got != c.want || err != nil {
			t.Errorf("%s: %v\ngot  %s\nwant %s", name, err, got, c.want)
		}
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			info, _ := file.Info()
			content, _ := os.ReadFile(filepath.Join(dir, file.Name()))
			if info.Mode() != 0o600 || file.Name() != "config.toml" && string(content) != "hunter2\n" {
				t.Errorf("%s: %s has mode %v and holds %q", name, file.Name(), info.Mode(), content)
			}
		}
		if len(files) != 1+strings.Count(c.typed, "hunter2") {
			t.Errorf("%s: wrote %v", name, files)
		}
	}
}

func TestMistakesWriteNothing(t *testing.T) {
	for typed, want := range map[string]string{
		"":                             "--address is missing",
		"kimi":                         "not a mail address",
		"bot@own.example":              "--provider is missing",
		"bot@own.example|yahoo":        "not one of",
		"bot@gmail.com||":              "--allow: this needs an answer",
		"bot@gmail.com|example.com":    `"@example.com"`,
		"bot@gmail.com|,|secret|/k3":   "access.allow is empty",
		"bot@gmail.com|a@b.c":          "--password-env",
		"bot@gmail.com|a@b.c|secret":   "--model or --remote is missing",
		"bot@home.lan|||localhost:800": "http://127.0.0.1:8000/v1",
	} {
		_, dir, err := interview(t, Answers{}, typed)
		if _, written := os.Stat(dir); written == nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q and no folder", typed, err, want)
		}
	}
}
