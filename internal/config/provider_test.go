package config

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestProvidersFillInServers(t *testing.T) {
	const password = "\n[imap]\npassword_env = 'P'\n"
	for text, want := range map[string]string{
		"'gmail'" + password: "imap.gmail.com:993 tls bot@x.example P, smtp.gmail.com:465 tls bot@x.example P, files",
		"'gmail'" + password + "[smtp]\nsecurity = 'starttls'":  "imap.gmail.com:993 tls bot@x.example P, smtp.gmail.com:587 starttls bot@x.example P, files",
		"'gmail'" + password + "[smtp]\nserver = 'a.example'":   "imap.gmail.com:993 tls bot@x.example P, a.example:465 tls  , files",
		"'outlook'\n[oauth]\nclient_id = 'c'":                   "outlook.office365.com:993 tls bot@x.example , smtp.office365.com:587 starttls bot@x.example , files",
		"'fastmail'" + password:                                 "imap.fastmail.com:993 tls bot@x.example P, smtp.fastmail.com:465 tls bot@x.example P",
		"'icloud'" + password + "username = 'bot'":              "imap.mail.me.com:993 tls bot P, smtp.mail.me.com:587 starttls bot@x.example P",
		"'proton'" + password + "security = 'tls'":              "127.0.0.1:1143 tls bot@x.example P, 127.0.0.1:1025 starttls bot@x.example P, files",
		"'dovecot'" + password + "server = 'mx.x.example:9993'": "mx.x.example:9993 tls bot@x.example P, mx.x.example:465 tls bot@x.example P",
	} {
		c := parse(t, "address = 'bot@x.example'\nprovider = "+text)
		var got []string
		for _, s := range []Server{c.IMAP.Server, c.SMTP} {
			got = append(got, strings.Join([]string{s.Address, s.Security, s.Username, s.Password.Env}, " "))
		}
		if c.Preset().FilesSent {
			got = append(got, "files")
		}
		if got := strings.Join(got, ", "); got != want || c.CheckLogin() != nil {
			t.Errorf("%s\ngot  %s, %v\nwant %s", text, got, c.CheckLogin(), want)
		}
	}
}

func TestEveryProviderHasAPreset(t *testing.T) {
	field, _ := reflect.TypeFor[Config]().FieldByName("Provider")
	names := strings.Split(field.Tag.Get("enum"), ",")
	for name := range presets {
		if len(names) != len(presets) || !slices.Contains(names, name) {
			t.Errorf("the presets and %v differ", names)
		}
	}
}

func TestOAuthIssuers(t *testing.T) {
	personal := parse(t, "address = 'bot@hotmail.com'\nprovider = 'outlook'\n[oauth]")
	work := parse(t, "address = 'bot@x.example'\nprovider = 'outlook'\n[oauth]")
	google := parse(t, "address = 'bot@gmail.com'\nprovider = 'gmail'\n[oauth]")
	if !strings.Contains(personal.OAuth.DeviceURL, "/consumers/") || personal.SMTP.Address != "smtp-mail.outlook.com:587" ||
		!strings.Contains(work.OAuth.TokenURL, "/x.example/") || google.OAuth.DeviceURL != "" || google.OAuth.AuthURL == "" {
		t.Errorf("got %+v\n%+v\n%+v", personal.OAuth, work.OAuth, google.OAuth)
	}
	wantError(t, google.CheckLogin(), "oauth.client_id is missing")
	wantError(t, parse(t, "address = 'a@b.c'\nprovider = 'outlook'\n[imap]\npassword_env = 'P'").CheckLogin(), "takes no passwords")
	wantError(t, parse(t, "address = 'a@b.c'\nprovider = 'icloud'\n[oauth]\nclient_id = 'c'").CheckLogin(), "no issuer")
	_, err := Parse([]byte("[oauth]\ntoken_url = 'http://login.example.net/token'"), "config.toml")
	wantError(t, err, "https://")
}

func TestPinnedCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	dial := func(pin string) error {
		c := parse(t, fmt.Sprintf("[imap]\nserver = '%s'\ncertificate_sha256 = '%s'", server.Listener.Addr(), pin))
		config, err := c.IMAP.TLSConfig()
		if err != nil {
			t.Fatal(err)
		}
		conn, err := tls.Dial("tcp", c.IMAP.Address, config)
		if err == nil {
			conn.Close()
		}
		return err
	}
	sum := sha256.Sum256(server.Certificate().Raw)
	if err := dial(strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":")); err != nil {
		t.Error(err)
	}
	wantError(t, dial(strings.Repeat("0", 64)), "not the pinned one", fmt.Sprintf("%x", sum))
	wantError(t, dial(""), "failed to verify")
}
