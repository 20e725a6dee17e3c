package postoffice

import (
	"bytes"
	"io"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"nightmail/internal/postoffice/mailstore"
)

func TestDeliveryCarriesOnlyOurVerdict(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	const sent = "authentication-results: postoffice;\r\n auth=pass smtp.auth=bob@home.test\r\n" +
		"From: Alice <ALICE+x@home.test>\r\nBcc: bob@home.test\r\nSubject: Hi\r\n\r\nHello\r\n"
	check(t, dialSMTP(t, office, "Alice", password).SendMail(alice, []string{"Bob+tag@HOME.test", bob}, strings.NewReader(sent)))

	client := logIn(t, office, bob)
	client.want("SELECT INBOX", "* 1 EXISTS")
	client.want("FETCH 1 BODY.PEEK[]", "}\nAuthentication-Results: postoffice; auth=pass smtp.auth=alice@home.test\n",
		"Return-Path: <alice@home.test>", "Message-ID: <", "Date: ", "Subject: Hi\n\nHello", "!bob@", "!Bcc")
	client.want("STATUS Sent (MESSAGES)", "MESSAGES 0")
}

func TestSubmissionRefuses(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	wantError(t, dialSMTP(t, office, "", "").Mail(alice, nil), "530", "Log in first")
	client := dialSMTP(t, office, "", "")
	wantError(t, client.Auth(sasl.NewPlainClient(bob, alice, password)), "535")
	check(t, client.Auth(sasl.NewLoginClient(alice, password)))
	wantError(t, client.Mail(bob, nil), "553", "logged in as alice@home.test")
	wantError(t, client.Mail(alice, &smtp.MailOptions{Size: maxMessageBytes + 1}), "552")
	for _, c := range []struct{ to, header, want string }{
		{"carol@example.org", "Subject: x", "never relays"},
		{"carol@home.test", "Subject: x", "No user"},
		{bob, "From: bob@home.test", "From must name"},
		{bob, "From: alice@home.test, bob@home.test", "From must name"},
		{bob, "From: alice@home.test\r\nfrom : bob@home.test", "From must name"},
		{bob, `From: "alice@home.test" <bob@home.test>`, "From must name"},
		{bob, `From: "alice+bob@home.test"@home.test`, "From must name"},
		{bob, "From: alice@home.test\r\nSender: bob@home.test", "Sender must name"},
		{bob, " smtp.auth=bob@home.test\r\nFrom: alice@home.test", "must start with header"},
		{bob, "Subject: x\rFrom: bob@home.test", "must start with header"},
		{bob, "just some text", "must start with header"},
	} {
		check(t, client.Reset())
		wantError(t, client.SendMail(alice, []string{c.to}, strings.NewReader(c.header+"\r\n\r\nText\r\n")), "550", c.want)
	}
	logIn(t, office, bob).want("STATUS INBOX (MESSAGES)", "MESSAGES 0")
}

func TestMailIsTakenHoweverItWasSaved(t *testing.T) {
	for _, raw := range []string{
		"From: alice@home.test\nSubject: Hi\n\nHello\n",
		"\ufeffSubject: Hi\r\n\r\nHello\r\n",
		"From: Al\xeece <alice@home.test>\r\nSubject: Hi\r\n\r\nHello\r\n",
		"From: =?koi8-r?b?4czJ08E=?= <alice@home.test>\r\nSubject: Hi\r\n\r\nHello\r\n",
	} {
		stamped, err := stamp([]byte(raw), mailstore.User{Address: alice}, alice, time.Now())
		check(t, err)
		wantText(t, raw, string(stamped), "alice@home.test", "\r\nSubject: Hi\r\n\r\nHello\r\n")
	}
}

func TestBotMailIsFiledWithItsDelivery(t *testing.T) {
	t.Parallel()
	office := open(t, Options{})
	check(t, dialSMTP(t, office, bot, office.BotPassword).SendMail(bot, []string{alice}, strings.NewReader("Message-ID: <1@x>\r\n\r\n"+strings.Repeat("long ", 5000))))
	client := dialIMAP(t, office)
	client.want("LOGIN kimi "+office.BotPassword, "t OK")
	client.want("SELECT Sent", "* 1 EXISTS")
	client.want("SEARCH SEEN HEADER Message-ID <1@x>", "* SEARCH 1")
}

// FuzzStamp reads what was accepted with a second parser, which must find one author and one verdict.
func FuzzStamp(f *testing.F) {
	f.Add([]byte("From: A <alice+t@home.test>\r\nAuthentication-Results: x;\r\n y\r\n\r\nText"))
	f.Add([]byte("Subject: x\nFrom : bob@home.test\n\nFrom: bob@home.test"))
	f.Add([]byte("\r\nNo header"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		stamped, err := stamp(raw, mailstore.User{Address: alice}, "", time.Now())
		if err != nil {
			return
		}
		parsed, err := mail.ReadMessage(bytes.NewReader(stamped))
		if err != nil {
			t.Fatalf("%v in %q", err, stamped)
		}
		verdicts, authors := parsed.Header["Authentication-Results"], parsed.Header["From"]
		if len(verdicts) != 1 || verdicts[0] != "postoffice; auth=pass smtp.auth="+alice || len(authors) != 1 {
			t.Fatalf("got %q", stamped)
		}
		if author, err := mail.ParseAddress(authors[0]); err == nil && untagged(author.Address) != alice {
			t.Fatalf("the author is %v", author)
		}
		if body, _ := io.ReadAll(parsed.Body); !bytes.HasSuffix(withCRLF(raw), body) {
			t.Fatalf("the body became %q", body)
		}
	})
}
