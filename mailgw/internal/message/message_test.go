package message

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"nightmail/internal/testenv"
)

var addressLists = map[string]string{
	`Baker, Bob <Bob@Example.com>; carol@example.com (Carol)`:    "[{Baker, Bob bob@example.com} {Carol carol@example.com}]",
	`team: a@x.example, "B \"b\": <c>" <b@x.example>;, none:;`:   `[{ a@x.example} {B "b": <c> b@x.example}]`,
	`=?utf-8?Q?M=C3=BCller=2C_J?= <j@x.example>`:                 "[{Müller, J j@x.example}]",
	`"Bob <bob@x.example>, carol@x.example`:                      `[{"Bob bob@x.example} { carol@x.example}]`,
	`'bob@x.example' <'bob@x.example'>, o'neil@x.example`:        "[{'bob@x.example' bob@x.example} { o'neil@x.example}]",
	`alice@example.org <eve@evil.example>`:                       "[{alice@example.org eve@evil.example}]",
	`"a b"@x.example, <"alice@example.org"@evil.example>, @, <>`: "[]",
	`jörg@bücher.example, A@GMAİL.com`:                           "[{ jörg@bücher.example} { a@gmaİl.com}]",
}

func TestAddressLists(t *testing.T) {
	for list, want := range addressLists {
		if got := fmt.Sprint(Parse([]byte("To: " + list + "\n\n")).To); got != want {
			t.Errorf("%s:\n got %s\nwant %s", list, got, want)
		}
	}
}

func TestFromIsOneSenderOrNone(t *testing.T) {
	for _, header := range []string{
		"From: a@x.example, b@x.example", "From: <a@x.example> <b@x.example>", "From: a@x.example b@x.example",
		"From: a@x.example\nFROM : a@x.example", `From: "e v"@evil.example, a@x.example`, "From: nobody",
		"From: =?utf-8?Q?a=40x.example?=", "From: e@evil.example: a@x.example;", "From: <a@x.example> e@evil.example",
		"From: a@x.example\n" + strings.Repeat("X: y\n", maxFields) + "From: b@x.example",
	} {
		if got := Parse([]byte(header + "\n\n")).From; got != (Address{}) {
			t.Errorf("%.60q gives %v", header, got)
		}
	}
}

func TestIDs(t *testing.T) {
	m := Parse([]byte("Message-ID: (c) <own@x>\nReferences: <a@x>,junk <b@\n x><own@x> <bad\x01@x> <cut@\nIn-Reply-To: Bob's mail <c@x>\n\n"))
	if m.ID != "own@x" || m.InReplyTo != "c@x" || !reflect.DeepEqual(m.References, []string{"a@x", "b@x", "c@x"}) {
		t.Errorf("got %q, %q, %q", m.ID, m.InReplyTo, m.References)
	}
	id := func(raw string) string { return Parse([]byte(raw)).ID }
	if id("To: a@x\n\nb\n") != id("\uFEFFTo: a@x\r\n\r\nb\r\n") || id("To: a@x\n\nb\n") == id("To: a@x\n\nc\n") {
		t.Error("a derived id must follow the content, and only that")
	}
}

const (
	mixed    = "Content-Type: multipart/mixed; boundary=b\n\n"
	filePart = "Content-Disposition: attachment; filename=a.txt\n\nfile\n"
)

var damaged = []struct{ name, mail, text, files string }{
	{"line without a colon", "Subject: a\nbroken off\nContent-Transfer-Encoding: base64\n\nV2h5Pw==", "Why?", ""},
	{"no empty line", "Subject: a\nWhy is it so?\n", "Why is it so?", ""},
	{"CR line ends", "Subject: a\r\rWhy?\rHow?\r", "Why?\nHow?", ""},
	{"unknown encoding", "Content-Transfer-Encoding: 8-bit\nContent-Type: text\n\nWhy?", "Why?", ""},
	{"uuencode", "Content-Transfer-Encoding: x-uuencode\n\nbegin 644 a\r\n$5VAY/P``\r\n`\r\nend\r\n", "Why?", ""},
	{"Markdown", "Content-Type: text/markdown\n\nWhy?", "Why?", ""},
	{"base64 in pieces", "Content-Transfer-Encoding: base64\n\nV2g=\neT8=\n-- \nList footer\n", "Why?", ""},
	{"base64 that is none", "Content-Transfer-Encoding: base64\n\nWhy is it so?\n", "Why is it so?", ""},
	{"no boundary parameter", "Content-Type: multipart/mixed\n\n--x\nContent-Type: text/plain\n\nWhy?\n--x\n" + filePart + "--x--\n", "Why?", "a.txt"},
	{"wrong boundary", mixed + "--x\nContent-Type: text/plain\n\nWhy?\n--x--\n", "Why?", ""},
	{"no parts", mixed + "Why?\n", "Why?", ""},
	{"part without header", mixed + "preamble\n--b \nWhy so?\n--bb\n--b--\nepilogue", "Why so?\n--bb", ""},
	{"unquoted boundary", "Content-Type: multipart/mixed; boundary=--=_a/b\n\n----=_a/b\n\nWhy?\n----=_a/b--", "Why?", ""},
	{"inner part not closed", mixed + "--b\nContent-Type: multipart/alternative; boundary=b2\n\n--b2\n\nWhy?\n--b\n" + filePart + "--b--\n", "Why?", "a.txt"},
	{"boundary used twice", mixed + "--b\n" + mixed + "--b\n\nWhy?\n--b--\n--b\n" + filePart + "--b--\n", "Why?", "a.txt"},
	{"file names", mixed + "--b\nContent-Type: a/b; name=my notes.txt\n\n--b\nContent-Type: a/b; name=\"C:\\tmp\\x.csv\"\n\n" +
		"--b\nContent-Disposition: inline; filename*=iso-8859-1'de'%E4%0A.txt\n\n--b\nContent-Type: message/rfc822\n\n", "", "my notes.txt|x.csv|ä .txt|message-4.eml"},
	{"file only beside the HTML", "Content-Type: multipart/alternative; boundary=a\n\n--a\n\nWhy?\n--a\n" + mixed +
		"--b\nContent-Type: text/html\n\n<p>Why?\n--b\n" + filePart + "--b--\n--a--\n", "Why?", "a.txt"},
	{"placeholder", "Content-Type: multipart/alternative; boundary=a\n\n--a\n\nUse an HTML reader.\n--a\nContent-Type: text/html\n\nWhy?\n--a--\n", "Why?", ""},
	{"table lost in plain text", "Content-Type: multipart/alternative; boundary=a\n\n--a\n\na\nb\n1\n2\n--a\nContent-Type: text/html\n\n" +
		"<table><tr><td>a<td>b<tr><td>1<td>2</table>\n--a--\n", "| a | b |\n| 1 | 2 |", ""},
	{"signed inline", "Subject: a\n\n-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nWhy?\n- - so\n-----BEGIN PGP SIGNATURE-----\n\nabc\n-----END PGP SIGNATURE-----\n", "Why?\n- so", ""},
	{"S/MIME in pieces", "Content-Type: application/pkcs7-mime\n\n\x30\x80\x06\x09" + oidSignedData + "\xa0\x80\x30\x80\x02\x01\x01\x31\x00\x30\x80\x06\x09" + oidData +
		"\xa0\x80\x24\x80\x04\x03\nWh\x04\x81\x02y?\x00\x00\x00\x00\x04\x01x", "Why?", ""},
}

func TestContentOfDamagedAndOddMail(t *testing.T) {
	for _, c := range damaged {
		content, err := Parse([]byte(c.mail)).Content()
		var names []string
		for _, file := range content.Files {
			names = append(names, file.Name)
		}
		if err != nil || content.Encrypted || strings.TrimSpace(content.Text) != c.text || strings.Join(names, "|") != c.files {
			t.Errorf("%s: got %q, %q, %v", c.name, content.Text, names, err)
		}
	}
}

func TestPlainTextMakesUpForOversizedHTML(t *testing.T) {
	html := "--a\nContent-Type: text/html\n\n" + strings.Repeat("a", maxHTMLBytes+1)
	for plain, readable := range map[string]bool{"Why?": true, "": false} {
		content, err := Parse([]byte("Content-Type: multipart/alternative; boundary=a\n\n--a\n\n" + plain + "\n" + html)).Content()
		if content.Text != plain || (err == nil) != readable {
			t.Errorf("got %q, %v", content.Text, err)
		}
	}
}

func TestEncrypted(t *testing.T) {
	const armour = "-----BEGIN PGP MESSAGE-----\n\nabc\n-----END PGP MESSAGE-----\n"
	for mail, want := range map[string]bool{
		"Subject: a\n\n" + armour: true,
		"Subject: a\n\nCAUTION: This mail is from outside.\n\n" + armour:                                    true,
		"Content-Type: application/pkcs7-mime; name=smime.p7m\n\n\x30\x80\x06\x09" + oidData[:8] + "\x03":   true,
		mixed + "--b\n\n--b\nContent-Type: application/pgp-encrypted\n\nVersion: 1\n--b--":                  true,
		"Subject: a\n\nWhat is this?\n" + armour:                                                            false,
		mixed + "--b\n\nWhy?\n--b\nContent-Type: application/pkcs7-mime; name=bill.pdf.p7m\n\nx\n--b--":     false,
		mixed + "--b\n\nWhy?\n--b\nContent-Type: application/pgp-encrypted; name=notes.txt.gpg\n\nx\n--b--": false,
	} {
		if content, err := Parse([]byte(mail)).Content(); err != nil || content.Encrypted != want {
			t.Errorf("%q: %t, %v", mail, content.Encrypted, err)
		}
	}
}

func TestBounce(t *testing.T) {
	report := func(action string) string {
		return "Content-Type: multipart/report; boundary=b\n\n--b\n\nSorry.\n--b\nContent-Type: message/delivery-status\n\nReporting-MTA: dns; x\n\n" +
			"Final-Recipient: rfc822; Gone@x.example\nAction: " + action + "\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 no\n such user\n\n" +
			"--b\nContent-Type: message/rfc822\n\nMessage-ID: <reply@x>\nReferences: <a@x> <own@x>\n\nText\n--b--\n"
	}
	for mail, want := range map[string]*Bounce{
		report("failed"):  {IDs: []string{"reply@x", "own@x", "a@x"}, Recipients: []string{"gone@x.example"}, Diagnostic: "550 no such user"},
		report("delayed"): nil,
		"X-Failed-Recipients: gone@x.example\n\nFailed.\n\nReturn-path: <b@x>\nMessage-Id: <reply@x>\n\nText": {IDs: []string{"reply@x"}, Recipients: []string{"gone@x.example"}},
	} {
		if m := Parse([]byte(mail)); !reflect.DeepEqual(m.Bounce, want) || m.Automatic() == "" {
			t.Errorf("got %+v, want %+v", m.Bounce, want)
		}
	}
}

func checkLine(t *testing.T, text string) {
	if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\n\x00") {
		t.Errorf("%q is not one line of text", text)
	}
}

func checkMessage(t *testing.T, m *Message) {
	checkLine(t, m.Subject+m.ID+strings.Join(m.References, "")+m.Automatic())
	for _, a := range append(m.To, m.From) {
		checkLine(t, a.Name)
		if strings.ContainsAny(a.Address, " \t\r\n<>,;\"") || strings.Count(a.Address, "@") > 1 || !utf8.ValidString(a.Address) {
			t.Errorf("the address %q is not safe", a.Address)
		}
	}
	content, _ := m.Content()
	checkLine(t, strings.ReplaceAll(content.Text, "\n", ""))
	for _, file := range content.Files {
		checkLine(t, file.Name)
		file.Data()
	}
}

func FuzzParse(f *testing.F) {
	files, _ := filepath.Glob(testenv.Repo(f, "testdata/mail/cases/*.eml"))
	for _, file := range files {
		raw, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(raw)
	}
	for _, c := range damaged {
		f.Add([]byte(c.mail))
	}
	f.Fuzz(func(t *testing.T, raw []byte) { checkMessage(t, Parse(raw)) })
}

// FuzzField tries one value as addresses, encoded words, ids and parameters.
func FuzzField(f *testing.F) {
	for list := range addressLists {
		f.Add(list)
	}
	f.Add(`a/b; name*0*=utf-8''%C3; name*1*=%BC; name*2="x\""`)
	f.Fuzz(func(t *testing.T, value string) {
		checkMessage(t, Parse(fmt.Appendf(nil, "From: %[1]s\nTo: %[1]s\nSubject: %[1]s\nReferences: %[1]s\nContent-Type: %[1]s\n\n", value)))
	})
}

// FuzzEncodings checks that no decoder makes more than it is given.
func FuzzEncodings(f *testing.F) {
	f.Add([]byte("V2g=\neT8 !=\n"))
	f.Add([]byte("a=3D= \nb=\n> c \n> d"))
	f.Add([]byte(strings.TrimPrefix(damaged[len(damaged)-1].mail, "Content-Type: application/pkcs7-mime\n\n")))
	f.Fuzz(func(t *testing.T, data []byte) {
		signed, _ := signedContent(data)
		if max(len(signed), len(decodeBase64(data)), len(decodeQuotedPrintable(data)), len(unflow(string(data), true))/2-1) > len(data) {
			t.Error("the text grew")
		}
	})
}
