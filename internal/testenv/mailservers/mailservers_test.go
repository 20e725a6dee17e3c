package mailservers

import (
	"bytes"
	"net/mail"
	"testing"
)

func TestTheReceivingServerGivesTheVerdict(t *testing.T) {
	servers := Start(t, Options{Users: []string{"alice@example.org", "bot@example.net"}})
	const claim = "Authentication-Results: mx.example.net; dmarc=pass header.from=example.org\n"
	const letter = "From: alice@example.org\nTo: bot+tag@example.net\nSubject: Hello\n\nHello.\n"
	servers.Submit(t, "alice@example.org", letter)
	servers.Await(t, "bot@example.net", "INBOX", 1)
	servers.SendFromOutside(t, "alice@example.org", claim+letter)

	mails := servers.Await(t, "bot@example.net", "INBOX", 2)
	for i, want := range []string{
		"mx.example.net; auth=pass; dmarc=pass header.from=example.org",
		"mx.example.net; spf=fail; dkim=none; dmarc=fail",
	} {
		message, err := mail.ReadMessage(bytes.NewReader(mails[i]))
		must(t, err)
		if got := message.Header.Get("Authentication-Results"); got != want {
			t.Errorf("the topmost verdict is %q, want %q", got, want)
		}
	}
}
