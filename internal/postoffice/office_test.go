package postoffice

import (
	"fmt"
	"log/slog"
	"net"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"nightmail/internal/postoffice/mailstore"
)

const (
	bot      = "kimi@home.test"
	alice    = "alice@home.test"
	bob      = "bob@home.test"
	password = "a long password"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open starts a post office. In a new folder it adds Alice and Bob.
func open(t *testing.T, options Options) *Office {
	t.Helper()
	if options.Bot = bot; options.Dir == "" {
		options.Dir = t.TempDir()
	}
	office, err := Start(options)
	check(t, err)
	t.Cleanup(func() { office.Close() })
	if len(must(office.Store.People())) == 0 {
		check(t, office.Store.AddUser(alice, password))
		check(t, office.Store.AddUser(bob, password))
	}
	return office
}

func dialSMTP(t *testing.T, office *Office, user, password string) *smtp.Client {
	t.Helper()
	client := must(smtp.Dial(office.SMTPAddress))
	t.Cleanup(func() { client.Close() })
	if user != "" {
		check(t, client.Auth(sasl.NewPlainClient("", user, password)))
	}
	return client
}

// wire speaks IMAP as text, so that tests see exactly what a client would.
type wire struct {
	t *testing.T
	*textproto.Conn
}

func dialIMAP(t *testing.T, office *Office) wire {
	t.Helper()
	conn := must(net.Dial("tcp", office.IMAPAddress))
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	w := wire{t, textproto.NewConn(conn)}
	w.until("* OK")
	return w
}

func logIn(t *testing.T, office *Office, user string) wire {
	t.Helper()
	w := dialIMAP(t, office)
	w.want(fmt.Sprintf("LOGIN %s %q", user, password), "t OK")
	return w
}

// until reads through the first line with a prefix.
func (w wire) until(prefix string) string {
	w.t.Helper()
	var lines []string
	for {
		line, err := w.ReadLine()
		check(w.t, err)
		if lines = append(lines, line); strings.HasPrefix(line, prefix) {
			return strings.Join(lines, "\n")
		}
	}
}

// want runs a command. Its response must have each part, or lack it if it starts with "!".
func (w wire) want(command string, parts ...string) string {
	w.t.Helper()
	check(w.t, w.PrintfLine("t %s", command))
	response := w.until("t ")
	wantText(w.t, fmt.Sprintf("%.60s", command), response, parts...)
	return response
}

func (w wire) put(folder, flagsAndDate, raw string) {
	w.t.Helper()
	check(w.t, w.PrintfLine("t APPEND %s %s{%d}", folder, strings.TrimLeft(flagsAndDate+" ", " "), len(raw)))
	w.until("+")
	check(w.t, w.PrintfLine("%s", raw))
	wantText(w.t, "APPEND", w.until("t "), "t OK [APPENDUID")
}

func wantText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part, lacks := strings.CutPrefix(part, "!"); strings.Contains(text, part) == lacks {
			t.Errorf("%s: has %q is %v, in:\n%.2000s", what, part, lacks, text)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	wantText(t, "error", fmt.Sprint(err), parts...)
}

func TestBusyPortNamesTheKey(t *testing.T) {
	t.Parallel()
	first := open(t, Options{})
	_, err := Start(Options{Dir: t.TempDir(), Bot: bot, SMTPListen: first.SMTPAddress})
	wantError(t, err, "postoffice.smtp_listen")
}

func TestOnlyTheBotsReadMailIsSwept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	office := open(t, Options{Dir: dir})
	inbox := func(user string) mailstore.Folder {
		return must(office.Store.Folder(must(office.Store.User(user)), mailstore.Inbox))
	}
	old, read := time.Now().Add(-botKeeps-time.Minute), mailstore.Flags{mailstore.Seen}
	must(office.Store.Put([]byte("shared"), old, mailstore.Destination{Folder: inbox(bot), Flags: read}, mailstore.Destination{Folder: inbox(alice), Flags: read}))
	must(office.Store.Put([]byte("unread"), old, mailstore.Destination{Folder: inbox(bot)}))
	must(office.Store.Put([]byte("recent"), time.Now(), mailstore.Destination{Folder: inbox(bot), Flags: read}))
	must(office.Store.Put([]byte("erased"), old, mailstore.Destination{Folder: inbox(bot), Flags: read}))
	check(t, office.Close())

	office = open(t, Options{Dir: dir})
	left := must(office.Store.Changes(inbox(bot), 0)).Messages
	if len(left) != 2 || left[0].UID != 2 || left[1].UID != 3 || string(must(office.Store.Raw(inbox(alice), 1))) != "shared" {
		t.Errorf("the bot has %+v", left)
	}
	check(t, office.Close())
	wantText(t, "the file", string(must(os.ReadFile(filepath.Join(dir, mailstore.FileName)))), "unread", "!erased")
}

func TestBotFollowsItsAddressButTakesNobodys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := open(t, Options{Dir: dir})
	check(t, first.Close())
	_, err := Start(Options{Dir: dir, Bot: alice})
	wantError(t, err, "belongs to a user")
	renamed := must(Start(Options{Dir: dir, Bot: "k3@home.test"}))
	defer renamed.Close()
	if renamed.bot.ID != first.bot.ID || renamed.BotPassword == first.BotPassword {
		t.Errorf("the bot was %+v, and is %+v", first.bot, renamed.bot)
	}
	wantError(t, dialSMTP(t, renamed, alice, password).SendMail(alice, []string{bot}, strings.NewReader("")), "550")
}

func TestALastingFaultIsTemporaryAndLoggedOnce(t *testing.T) {
	t.Parallel()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	office := open(t, Options{Logger: slog.New(slog.NewTextHandler(log, nil))})
	reader, sender := logIn(t, office, alice), dialSMTP(t, office, alice, password)
	check(t, office.Store.Close())
	for range 3 {
		reader.want("SELECT INBOX", "t NO")
		wantError(t, sender.Mail(alice, nil), "451")
	}
	if logged := string(must(os.ReadFile(log.Name()))); strings.Count(logged, "\n") != 1 {
		t.Errorf("got:\n%s", logged)
	}
}
