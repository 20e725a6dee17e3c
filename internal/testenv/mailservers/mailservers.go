// Package mailservers starts a real Dovecot and Postfix on loopback for a test. They relay nowhere and look up
// no names.
package mailservers

import (
	"crypto/tls"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	"nightmail/internal/testenv"
)

const (
	// Password is every user's.
	Password = "open sesame"
	// AuthservID names the receiving server in Authentication-Results.
	AuthservID = "mx.example.net"
)

// Options adjusts the servers.
type Options struct {
	// Users are addresses at example.net, example.org or example.com.
	Users []string
	// Dovecot and Postfix are further lines for dovecot.conf and main.cf.
	Dovecot, Postfix string
}

// Servers are running until the test ends. Addresses are host:port.
//
// Postfix puts its own Authentication-Results header above any that a mail brings. Mail submitted with
// a login passes DMARC for the login's domain; mail through MX fails.
type Servers struct {
	// IMAP and Submission offer STARTTLS; IMAPS and SMTPS start with TLS.
	IMAP, IMAPS, Submission, SMTPS string
	// MX takes mail from the outside world, without a login.
	MX string
	// CAFile holds the servers' certificate, and TLS trusts it.
	CAFile string
	TLS    *tls.Config
	// Dir holds the configuration, the logs and, under mail/ADDRESS, each user's maildir.
	Dir string
}

// layout is what the configuration's templates read.
type layout struct {
	Options
	*Servers
	LMTP, Auth string
	Domains    []string
	Nobody     *user.User
}

// Start needs root, Dovecot and Postfix.
func Start(t testing.TB, options Options) *Servers {
	t.Helper()
	testenv.Root(t)
	dovecot, postfix := testenv.Program(t, "dovecot"), testenv.Program(t, "postfix")

	// Socket names must be short, and the servers' own users must get in.
	dir, err := os.MkdirTemp("/tmp", "mail")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))

	ports := freeAddresses(t, 7)
	s := &Servers{IMAP: ports[0], IMAPS: ports[1], Submission: ports[2], SMTPS: ports[3], MX: ports[4], Dir: dir}
	s.CAFile = filepath.Join(dir, "cert.pem")
	s.TLS = writeCertificate(t, s.CAFile, filepath.Join(dir, "key.pem"))
	l := layout{Options: options, Servers: s, LMTP: ports[5], Auth: ports[6], Domains: []string{"example.net", "example.org", "example.com"}}
	l.Nobody = ownedFolder(t, filepath.Join(dir, "mail"), "nobody")
	ownedFolder(t, filepath.Join(dir, "data"), "postfix")
	ownedFolder(t, filepath.Join(dir, "queue"), "root")
	ownedFolder(t, filepath.Join(dir, "postfix"), "root")
	l.write(t)

	t.Cleanup(func() { s.showLogsIfFailed(t) })
	s.startDovecot(t, dovecot)
	s.startPostfix(t, postfix)
	for _, address := range []string{s.IMAPS, l.Auth, s.MX} {
		awaitListener(t, address)
	}
	return s
}

func (l layout) write(t testing.TB) {
	functions := template.FuncMap{
		"port":       func(address string) string { return address[strings.LastIndexByte(address, ':')+1:] },
		"password":   func() string { return Password },
		"authservID": func() string { return AuthservID },
	}
	for name, text := range configFiles {
		var content strings.Builder
		must(t, template.Must(template.New(name).Funcs(functions).Parse(text)).Execute(&content, l))
		path := filepath.Join(l.Dir, name)
		must(t, os.WriteFile(path, []byte(content.String()), 0o644))
		// Postfix waits until a file is old enough to be complete.
		past := time.Now().Add(-time.Minute)
		must(t, os.Chtimes(path, past, past))
	}
}

func (s *Servers) startDovecot(t testing.TB, program string) {
	output, err := os.Create(filepath.Join(s.Dir, "dovecot-start.log"))
	must(t, err)
	defer output.Close()
	command := exec.Command(program, "-F", "-c", filepath.Join(s.Dir, "dovecot.conf"))
	command.Stdout, command.Stderr = output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, command.Start())
	t.Cleanup(func() {
		// The whole group at once: an orderly stop takes seconds.
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})
}

func (s *Servers) startPostfix(t testing.TB, program string) {
	control := func(action string) {
		if output, err := exec.Command(program, "-c", filepath.Join(s.Dir, "postfix"), action).CombinedOutput(); err != nil {
			t.Fatalf("postfix %s: %v\n%s", action, err, output)
		}
	}
	control("start")
	t.Cleanup(func() { control("abort") })
}

func (s *Servers) showLogsIfFailed(t testing.TB) {
	if !t.Failed() {
		return
	}
	logs, _ := filepath.Glob(filepath.Join(s.Dir, "*.log"))
	for _, name := range logs {
		text, _ := os.ReadFile(name)
		t.Logf("the end of %s:\n%s", filepath.Base(name), text[max(0, len(text)-3000):])
	}
}

func freeAddresses(t testing.TB, count int) []string {
	var addresses []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func ownedFolder(t testing.TB, path, owner string) *user.User {
	account, err := user.Lookup(owner)
	must(t, err)
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	must(t, os.Mkdir(path, 0o755))
	must(t, os.Chown(path, uid, gid))
	return account
}

func awaitListener(t testing.TB, address string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the mail servers did not start: %v", err)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
