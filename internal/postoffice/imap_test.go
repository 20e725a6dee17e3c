package postoffice

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func note(subject string) string { return "Subject: " + subject + "\r\n\r\nText\r\n" }

func TestFolders(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	c := logIn(t, office, alice)
	c.want(`LIST "" *`, `(\HasNoChildren \Sent) "/" "Sent"`, `\Trash`, "INBOX")
	c.want(`LIST "" inbox`, "INBOX")
	c.want("CREATE Caf&AOk-/2026/May", "t OK")
	c.want("CREATE Caf&AOk-s", "t OK")
	c.want(`LIST "" %`, `(\HasChildren) "/" "Caf&AOk-"`, "!2026")
	c.want("CREATE Caf&AOk-/2026", "ALREADYEXISTS")
	c.want("CREATE a//b", "CANNOT")
	c.want("DELETE Caf&AOk-", "folders inside it first")
	c.want("DELETE inbox", "CANNOT")
	c.want("RENAME Caf&AOk- Caf&AOk-/Inner", "CANNOT")
	c.want("RENAME Caf&AOk- Work", "t OK")
	c.want("UNSUBSCRIBE Work/2026", "t OK")
	c.want(`LSUB "" *`, `"Work/2026/May"`, `"Caf&AOk-s"`, `!"Work/2026"`, "!Caf&AOk-/")
	c.want("SELECT Nowhere", "NONEXISTENT")
	c.want("APPEND Nowhere {1+}\r\nx", "TRYCREATE")
	logIn(t, office, bob).want(`LIST "" *`, "!Work")

	c.put("INBOX", "", note("one"))
	c.want("RENAME INBOX Old", "t OK")
	c.want("STATUS INBOX (MESSAGES)", "MESSAGES 0")
	before := c.want("STATUS Old (MESSAGES UNSEEN UIDVALIDITY)", "MESSAGES 1", "UNSEEN 1")
	c.want("DELETE Old", "t OK")
	c.want("CREATE Old", "t OK")
	c.want("STATUS Old (MESSAGES UIDVALIDITY)", "MESSAGES 0", "!"+regexp.MustCompile(`UIDVALIDITY \d+`).FindString(before))
}

func TestFlagsMoveAndExpunge(t *testing.T) {
	t.Parallel()
	c := logIn(t, open(t, Options{}), alice)
	for _, subject := range []string{"one", "two", "three", "four"} {
		c.put("INBOX", "", note(subject))
	}
	c.want("EXAMINE INBOX", "* 4 EXISTS")
	c.want("FETCH 1 BODY[]", "Subject: one", `!\Seen`)
	c.want(`STORE 1 +FLAGS (\Seen)`, "t NO")
	c.want("MOVE 1 Trash", "t NO")
	c.want("SELECT INBOX", "[UNSEEN 1]")
	c.want("FETCH 1 BODY[]<9.3>", `FLAGS (\Seen)`, "{3}\none")
	c.want(`STORE 2:3 +FLAGS (\Deleted $Label \Recent)`, `* 3 FETCH (UID 3 FLAGS (\Deleted $Label))`)
	c.want(`STORE 3 -FLAGS.SILENT ($label)`, "!FETCH")
	c.want("UID EXPUNGE 1:2", "* 2 EXPUNGE", "!* 1 ", "!* 3 ")
	c.want("UID COPY 3:* Archive", " 3:4 1:2]")
	c.want("UID COPY 99 Archive", "t OK", "!COPYUID")
	c.want("UID MOVE 4 Archive", " 4 3]", "* 3 EXPUNGE")
	c.want("UID FETCH 9:* FLAGS", `* 2 FETCH (UID 3 FLAGS (\Deleted))`)
	c.want("CLOSE", "t OK")
	c.want("STATUS INBOX (MESSAGES UIDNEXT)", "MESSAGES 1", "UIDNEXT 5")
	c.want("SELECT Archive", "* 3 EXISTS")
	c.want("FETCH 1,3 (FLAGS BODY.PEEK[HEADER.FIELDS (Subject)])", `\Deleted`, "three", "four")
}

func TestTwoClientsKeepTheirOwnNumbers(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	phone, desk := logIn(t, office, alice), logIn(t, office, alice)
	desk.put("Archive", `(\Deleted)`, note("one"))
	desk.put("Archive", "", note("two"))
	phone.want("SELECT Archive")
	desk.want("SELECT Archive")
	desk.want("EXPUNGE", "* 1 EXPUNGE")
	desk.want(`STORE 1 FLAGS (\Flagged)`)
	desk.put("Archive", "", note("three"))

	// RFC 3501, section 7.4.1: no EXPUNGE during FETCH.
	phone.want("FETCH 1:* ENVELOPE", `* 2 FETCH (UID 2 ENVELOPE (NIL "two"`, "* 3 EXISTS", `* 2 FETCH (UID 2 FLAGS (\Flagged))`, "!one", "!EXPUNGE")
	phone.want("NOOP", "* 1 EXPUNGE")
	phone.want("FETCH 2 ENVELOPE", "three")
	desk.want("UNSELECT")
	desk.want("DELETE Archive", "t OK")
	phone.want("NOOP", "* 2 EXPUNGE\n* 1 EXPUNGE")
}

func TestIdleHearsOfMailBeforeAndDuringIt(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	c, sender := logIn(t, office, alice), dialSMTP(t, office, bob, password)
	send := func() { check(t, sender.SendMail(bob, []string{alice}, strings.NewReader(note("hi")))) }
	c.want("SELECT INBOX", "* 0 EXISTS")
	send()
	check(t, c.PrintfLine("t IDLE"))
	c.until("* 1 EXISTS")
	send()
	c.until("* 2 EXISTS")
	check(t, c.PrintfLine("DONE"))
	c.until("t OK")
	send()
	c.want("UID SEARCH UID 3:*", "* SEARCH 3\n* 3 EXISTS")
}

func TestSearch(t *testing.T) {
	t.Parallel()
	c := logIn(t, open(t, Options{}), alice)
	c.put("INBOX", `(\Seen) "01-May-2026 12:00:00 +0000"`, "From: bob@home.test\r\nDate: Thu, 30 Apr 2026 23:30:00 -0700\r\n"+note("Plans"))
	c.put("INBOX", `(Work) "02-May-2026 12:00:00 +0000"`, "Subject: =?utf-8?q?Caf=C3=A9?=\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"+
		"--b\r\nContent-Type: text/plain; charset=iso-8859-1\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\nGr=FCn\r\n--b--\r\n")
	c.put("INBOX", `"03-May-2026 12:00:00 +0000"`, "no header at all")
	c.want("SELECT INBOX")
	for criteria, want := range map[string]string{
		"ALL": " 1 2 3", "UNSEEN": " 2 3", "KEYWORD work": " 2", "FROM BOB": " 1", "*": " 3", "UID 2:*": " 2 3",
		"ON 2-May-2026": " 2", "BEFORE 2-May-2026": " 1", "SENTON 30-Apr-2026": " 1", "SMALLER 20": " 3", "LARGER 150": " 2",
		"CHARSET UTF-8 SUBJECT {5+}\r\nCAFÉ": " 2", "CHARSET UTF-8 BODY {5+}\r\ngrün": " 2", "BODY plans": "", "TEXT plans": " 1",
		"OR SEEN (NOT HEADER Subject \"\")": " 1 3",
	} {
		c.want("SEARCH "+criteria, "* SEARCH"+want+"\n")
	}
	c.want("UID SEARCH RETURN (MIN MAX COUNT) UNSEEN", "MIN 2 MAX 3 COUNT 2")
}

func TestOddMailDoesNotBreakTheFolder(t *testing.T) {
	t.Parallel()
	c := logIn(t, open(t, Options{}), alice)
	var deep strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&deep, "Content-Type: multipart/mixed; boundary=b%d-\r\n\r\n--b%[1]d-\r\n", i)
	}
	for _, raw := range []string{
		"no header at all", "Content-Type: multipart/mixed; boundary=b\r\n\r\nno parts", "Content-Type: /;;\r\n\r\nx",
		strings.Repeat("Content-Type: message/rfc822\r\n\r\n", 2000), deep.String(),
	} {
		c.put("INBOX", "", raw)
	}
	c.want("SELECT INBOX")
	c.want("FETCH 1:* (ENVELOPE BODYSTRUCTURE BODY[TEXT] BODY[2.1])", "* 5 FETCH", "t OK")
	c.want("FETCH 1 BODY[]", "no header at all")
	c.want("SEARCH BODY absent", "* SEARCH\n")
}
