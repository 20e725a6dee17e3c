package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"nightmail/internal/bytesize"
	"nightmail/internal/testenv"
)

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse([]byte(text), "/etc/nightmail/config.toml")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestExampleIsEnoughToServe(t *testing.T) {
	c, err := Load(testenv.Repo(t, "config.example.toml"))
	if err != nil {
		t.Fatal(err)
	}
	if err := c.CheckServe(); err != nil {
		t.Error(err)
	}
}

func TestExampleCommentsHoldOnlyRealKeys(t *testing.T) {
	data, err := os.ReadFile(testenv.Repo(t, "config.example.toml"))
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^# (\[\w+\]$|\w+ = )`).ReplaceAll(data, []byte("$1"))
	// With everything switched on, the one complaint is that two sections exclude each other.
	_, err = Parse(uncommented, "config.toml")
	wantError(t, err, "config.toml: [postoffice] takes the place")
}

func TestDefaultsAndPaths(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	t.Setenv("XDG_DATA_HOME", "")
	c := parse(t, "[model]\ndirs = ['~/k3', 'near', '/far']\n[http]\n[imap]\nserver = 'mail.example.net'\n[smtp]\nserver = 'mail.example.net:587'")
	got := []any{c.DataDir, c.Model.Dirs, c.Model.Memory, c.Answer.MaxTokens, c.Answer.Receipts, c.HTTP.Listen, c.Remote == nil, c.IMAP.Server, c.SMTP.Security}
	want := []any{
		"/home/ada/.local/share/nightmail", []string{"/home/ada/k3", "/etc/nightmail/near", "/far"}, Memory(0), 32000, true,
		"127.0.0.1:8025", true, Server{Address: "mail.example.net:993", Security: "tls"}, "starttls",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	c = parse(t, "[answer]\ntemperature = 0\nreceipts = false\n[model]\nmemory = '12GiB'")
	if c.Answer.Temperature != 0 || c.Answer.Receipts || c.Model.Memory != 12*bytesize.GiB {
		t.Errorf("got %+v, %+v", c.Answer, c.Model)
	}
}

func TestHoweverItWasSaved(t *testing.T) {
	const clean = `address = "Zoë <bot@example.net>"
provider = "dovecot"
[access]
allow = ["alice@example.org", "@example.com"]
trusted_authserv = ["mx.example.net"]
[imap]
server = "mail.example.net"
security = "starttls"
[model]
memory = "auto"
`
	want := parse(t, clean)
	saved := map[string]string{
		"BOM":        "\ufeff" + clean,
		"CRLF":       strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":         strings.ReplaceAll(clean, "\n", "\r"),
		"upper case": strings.Replace(strings.ToUpper(clean), "ZOË", "Zoë", 1),
	}
	for name, charset := range map[string]encoding.Encoding{
		"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE, no BOM": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"Windows-1252":     charmap.Windows1252,
	} {
		saved[name], _ = charset.NewEncoder().String(saved["CRLF"])
	}
	for name, text := range saved {
		if got := parse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestMistakesNameTheCure(t *testing.T) {
	for text, want := range map[string]string{
		"adddress = 'a@b.c'":                              "unknown key adddress: did you mean address?",
		"[access]\nallowed = []":                          "unknown key access.allowed: did you mean access.allow?",
		"[answer]\nmax-tokens = 1":                        "did you mean answer.max_tokens?",
		"[impa]":                                          "unknown section [impa]: did you mean [imap]?",
		"allow = []":                                      "it belongs under [access]",
		"[access]\ndata_dir = 'x'":                        "at the top of the file",
		"[imap]\nflavour = 1":                             "use one of server, security",
		"[imap]\npassword = 'hunter2'":                    "use password_env, password_file or password_command",
		"[imap]\npassword_env = 'hunter2!'":               "name of an environment variable",
		"[imap]\npassword_env = 'A'\npassword_file = 'b'": "keep only one",
		"address = 'a@b.c'\nAddress = 'd@e.f'":            "given twice",
		"address = 'a@b.c'\naddress = 'd@e.f'":            "keep only one",
		"address = “a@b.c”":                               "curly quotes",
		"\naddress = a@b.c":                               "line 2",
		"address = 'Kimi'":                                "not a mail address",
		"model = '/k3'":                                   "write [model] on a line of its own",
		"provider = 'google'":                             "write one of gmail, outlook",
		"[access]\nallow = ['example.com']":               `"@example.com"`,
		"[access]\nallow = ['*@example.com']":             "no wildcards",
		"[access]\nallow = ['a@b.c, d@e.f']":              "each in its own quotes",
		"[answer]\nmax_tokens = 0":                        "answer.max_tokens: 0 is too small: write 1 or more",
		"[answer]\nmax_tokens = 1.5":                      "whole number",
		"[answer]\ntemperature = nan":                     "write a number",
		"[answer]\nreceipts = 'yes'":                      "true or false",
		"[model]\nmemory = 12":                            "like 12GiB",
		"[model]\ndirs = ['']":                            "an entry is empty",
		"[imap]\nserver = 'imaps://a.b:993'":              "not a host and port",
		"[imap]\nserver = 'a.b:99999'":                    "not a host and port",
		"[smtp]\nserver = 'a.b'\nsecurity = 'none'":       "loopback only",
		"[remote]\nurl = 'localhost:8000'":                "http://127.0.0.1:8000/v1",
		"[http]\nlisten = ':8025'":                        "token_env",
		"[http]\nlisten = 8025":                           "not a host and port",
		"[postoffice]\n[imap]\nserver = 'a.b'":            "remove either",
		"[postoffice]\ncert_file = 'c.pem'":               "give both",
	} {
		_, err := Parse([]byte(text), "config.toml")
		wantError(t, err, "config.toml", want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the message shows a secret: %v", err)
		}
	}
}

func TestOnlyServeNeedsEverything(t *testing.T) {
	empty := parse(t, "")
	wantError(t, empty.CheckAddress(), "address is missing")
	wantError(t, empty.CheckServe(), "address is missing", "access.allow is empty", "no mailbox", "nothing would answer")
	half := parse(t, "[imap]\nserver = 'a.b'\nusername = 'u'\n[model]\n[remote]")
	wantError(t, half.CheckServe(), "imap has no password", "smtp.server is missing", "model.dirs is empty", "remote.url is missing")
	if err := parse(t, "[http]\n[model]\ndirs = '/k3'").CheckServe(); err != nil {
		t.Errorf("an endpoint needs no mailbox: %v", err)
	}
	_, err := Load(filepath.Join(t.TempDir(), "config.toml"))
	wantError(t, err, "nightmail init")
}

func TestSecretsAreReadOnDemand(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SET", "pass word")
	for name, content := range map[string]string{"saved": "\ufeffpass word\r\nnotes\r\n", "blank": "\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for line, wantErr := range map[string]string{
		"password_env = 'SET'":                         "",
		"password_file = 'saved'":                      "",
		"password_command = 'cat saved'":               "",
		"password_env = 'NIGHTMAIL_UNSET'":             "smtp.password_env: the variable NIGHTMAIL_UNSET is not set",
		"password_file = 'absent'":                     "smtp.password_file",
		"password_file = 'blank'":                      "is empty",
		"password_command = 'true'":                    "printed nothing",
		"password_command = 'echo locked >&2; exit 3'": "locked",
	} {
		c, err := Parse([]byte("[smtp]\n"+line), filepath.Join(dir, "config.toml"))
		if err != nil {
			t.Fatal(err)
		}
		got, err := c.SMTP.Password.Get(t.Context())
		if wantErr != "" {
			wantError(t, err, wantErr)
		} else if got != "pass word" || err != nil {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}

func TestDurations(t *testing.T) {
	var got time.Duration
	for text, want := range map[string]time.Duration{"90D": 90 * 24 * time.Hour, "1h 30m": 90 * time.Minute, "0": 0} {
		if err := parseDuration(&got, text); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"30", "-1s", "200000d"} {
		wantError(t, parseDuration(&got, text), "with a unit")
	}
}
