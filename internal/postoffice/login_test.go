package postoffice

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
)

func TestWrongPasswordsAreThrottledAcrossProtocols(t *testing.T) {
	t.Parallel()
	start, minutes := time.Now(), new(atomic.Int64)
	office := open(t, Options{Now: func() time.Time { return start.Add(time.Duration(minutes.Load()) * time.Minute) }})
	c := dialIMAP(t, office)
	for range perAccount.burst {
		c.want("LOGIN alice wrong", "AUTHENTICATIONFAILED")
		c.want(`LOGIN kimi ""`, "AUTHENTICATIONFAILED")
	}
	c.want(fmt.Sprintf("LOGIN alice %q", password), "too many wrong passwords")
	c.want("SELECT INBOX", "t BAD")
	wantError(t, dialSMTP(t, office, "", "").Auth(sasl.NewPlainClient("", alice, password)), "454")
	logIn(t, office, bob)
	dialSMTP(t, office, bot, office.BotPassword)
	minutes.Add(1)
	logIn(t, office, alice)
}

func TestThrottleCountsByClient(t *testing.T) {
	var throttle throttle
	now := time.Now()
	try := func(client, account string, correct bool) error {
		remote := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(client), 1))
		return throttle.try(now, network(remote), account, func() bool { return correct })
	}
	for i := range perClient.burst {
		if err := try(fmt.Sprint("2001:db8::", i), fmt.Sprint("name", i), false); !errors.Is(err, errWrongLogin) {
			t.Fatalf("guess %d: %v", i, err)
		}
	}
	wantError(t, try("2001:db8::ffff", alice, true), "too many")
	check(t, try("2001:db8:0:1::1", alice, true))
	now = now.Add(time.Hour)
	check(t, try("2001:db8::1", alice, true))
	if len(throttle.forgiven) != 0 {
		t.Errorf("%d counters were kept", len(throttle.forgiven))
	}
}

func TestSessionsEndWithTheirPassword(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	reader, sender := logIn(t, office, alice), dialSMTP(t, office, alice, password)
	reader.put("INBOX", "", note("private"))
	reader.want("SELECT INBOX", "t OK")
	check(t, office.Store.SetPassword(alice, "another password"))
	for _, command := range []string{"FETCH 1 BODY[]", "SEARCH ALL", "DELETE Sent", `LIST "" *`, "SELECT INBOX"} {
		reader.want(command, "t NO [EXPIRED]", "!private")
	}
	wantError(t, sender.Mail(alice, nil), "530")
}

// The servers are built as for a network, and listen on loopback all the same.
func TestBeyondLoopbackLoginNeedsTLS(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	imapListener, smtpListener := must(office.listen("", "")), must(office.listen("", ""))
	office.serve(office.imapServer(&tls.Config{}, false), imapListener)
	office.serve(office.smtpServer(&tls.Config{}, false), smtpListener)
	office.IMAPAddress, office.SMTPAddress = dialAddress(imapListener), dialAddress(smtpListener)
	dialIMAP(t, office).want(fmt.Sprintf("LOGIN alice %q", password), "PRIVACYREQUIRED")
	wantError(t, dialSMTP(t, office, "", "").Auth(sasl.NewPlainClient("", alice, password)), "TLS is required")
}

func TestCertificateIsKeptUntilItNearsItsEnd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fingerprint := func(options Options) string {
		options.Dir = dir
		office := open(t, options)
		defer office.Close()
		return office.CertificateSHA256
	}
	first := fingerprint(Options{})
	if fingerprint(Options{}) != first {
		t.Error("a restart changed the certificate")
	}
	if fingerprint(Options{Now: func() time.Time { return time.Now().Add(certificateLife - time.Hour) }}) == first {
		t.Error("an expiring certificate was kept")
	}
	for _, file := range must(os.ReadDir(dir)) {
		content := string(must(os.ReadFile(filepath.Join(dir, file.Name()))))
		if mode := must(file.Info()).Mode(); mode != 0o600 || strings.Contains(content, password) {
			t.Errorf("%s has mode %v, or holds a password", file.Name(), mode)
		}
	}
	given := Options{Dir: t.TempDir(), Bot: bot, CertFile: filepath.Join(dir, "postoffice-cert.pem"), KeyFile: filepath.Join(dir, "postoffice-key.pem")}
	if got, want := open(t, given).CertificateSHA256, fingerprint(Options{}); got != want {
		t.Errorf("the given certificate is %s, but %s is served", want, got)
	}
	given.KeyFile = given.CertFile
	_, err := Start(given)
	wantError(t, err, "postoffice.cert_file and key_file")
}
