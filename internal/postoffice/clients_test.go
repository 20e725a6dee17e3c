package postoffice

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

// clients runs real mail programs against a post office, with TLS verified by its generated certificate.
type clients struct {
	t        *testing.T
	office   *Office
	dir      string
	implicit bool
}

func (c clients) run(stdin, program string, args ...string) (string, error) {
	c.t.Helper()
	command := exec.CommandContext(c.t.Context(), testenv.Program(c.t, program), args...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return string(output), err
}

func (c clients) pick(implicit, starttls string) string {
	if c.implicit {
		return implicit
	}
	return starttls
}

func (c clients) msmtp(to, mail string) error {
	host, port, _ := net.SplitHostPort(c.office.SMTPAddress)
	_, err := c.run(mail, "msmtp", "--file=/dev/null", "--host="+host, "--port="+port, "--tls=on", "--tls-starttls="+c.pick("off", "on"),
		"--tls-trust-file="+c.office.CertFile, "--auth=login", "--user=bob", "--passwordeval=echo "+password, "--from="+bob, to)
	return err
}

func (c clients) curl(user, stdin, protocol, rest string, args ...string) string {
	c.t.Helper()
	output, err := c.run(stdin, "curl", append([]string{
		"-q", "-sS", "--noproxy", "*", "--ssl-reqd", "--cacert", c.office.CertFile, "--user", user + ":" + password,
		protocol + c.pick("s", "") + "://" + rest,
	}, args...)...)
	check(c.t, err)
	return output
}

func (c clients) mbsync() {
	c.t.Helper()
	_, port, _ := net.SplitHostPort(c.office.IMAPAddress)
	settings := filepath.Join(c.dir, "mbsyncrc")
	check(c.t, os.WriteFile(settings, fmt.Appendf(nil, `IMAPStore far
Host localhost
Port %s
User alice
Pass %q
SSLType %s
CertificateFile %q

MaildirStore near
Path "%[5]s/"
Inbox "%[5]s/INBOX"
SubFolders Verbatim

Channel all
Far :far:
Near :near:
Patterns *
Create Both
Expunge Both
SyncState *
`, port, password, c.pick("IMAPS", "STARTTLS"), c.office.CertFile, c.maildir("")), 0o600))
	check(c.t, os.MkdirAll(c.maildir(""), 0o700))
	_, err := c.run("", "mbsync", "-c", settings, "all")
	check(c.t, err)
}

func (c clients) maildir(path string) string { return filepath.Join(c.dir, "maildir", path) }

func (c clients) synced(folder string) []string {
	return must(filepath.Glob(c.maildir(folder + "/[cn][ue][rw]/*")))
}

func (c clients) imaplib(step string) string {
	c.t.Helper()
	output, err := c.run(password, "python3", "testdata/client.py", c.office.IMAPAddress, c.pick("tls", "starttls"), c.office.CertFile, alice, step)
	check(c.t, err)
	return output
}

// The restart also changes from STARTTLS to TLS from the start, so each client speaks both.
func TestRealClientsAcrossARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := clients{t: t, dir: dir, office: open(t, Options{Dir: dir})}

	check(t, c.msmtp(alice, "Subject: By msmtp\n\nGrüße\n.\nafter a dot\n"))
	wantError(t, c.msmtp("carol@example.org", note("Out")), "never relays")
	c.curl(bob, note("By curl"), "smtp", c.office.SMTPAddress, "--mail-from", bob, "--mail-rcpt", alice, "--upload-file", "-")
	wantText(t, "curl", c.curl(alice, "", "imap", c.office.IMAPAddress+"/INBOX;UID=1"), "Subject: By msmtp", "Grüße\r\n.\r\nafter a dot")
	before := c.imaplib("change")
	wantText(t, "imaplib", before, `INBOX 1 \Seen By msmtp`, `Work/2026 1 \Flagged By curl`, `INBOX 4 \Draft Kept`, "!INBOX 2", "!INBOX 3")
	c.mbsync()
	if inbox, work := c.synced("INBOX"), c.synced("Work/2026"); len(inbox) != 2 || len(work) != 1 {
		t.Fatalf("mbsync fetched %v and %v", inbox, work)
	}

	check(t, c.office.Close())
	c.office, c.implicit = open(t, Options{Dir: dir, ImplicitTLS: true}), true
	if after := c.imaplib("list"); after != before {
		t.Errorf("before the restart:\n%s\nafter:\n%s", before, after)
	}
	check(t, c.msmtp(alice, note("Later")))
	check(t, os.Remove(c.synced("Work/2026")[0]))
	check(t, os.WriteFile(c.maildir("Archive/cur/written-offline:2,S"), []byte("Subject: Offline\n\nText\n"), 0o600))
	c.mbsync()
	wantText(t, "imaplib", c.imaplib("list"), "INBOX 5  Later", `Archive 1 \Seen Offline`, "!By curl")
	wantText(t, "curl", c.curl(alice, "", "imap", c.office.IMAPAddress+"/INBOX?SUBJECT%20later"), "* SEARCH 3")
	if inbox := c.synced("INBOX"); len(inbox) != 3 {
		t.Errorf("mbsync has %v", inbox)
	}
}
