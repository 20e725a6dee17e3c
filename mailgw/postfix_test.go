package mailgw_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/testenv/mailservers"
	"nightmail/jobs"
	"nightmail/mailgw"
	"nightmail/mailgw/internal/mailtest"
)

// site is a real Dovecot and Postfix, and the people who use them.
type site struct {
	*mailservers.Servers
	t       testing.TB
	written int
	read    map[string]int
}

const secondBot = "other-bot@example.com"

func newSite(t *testing.T) *site {
	t.Parallel()
	users := []string{mailtest.Username, secondBot, alice, bob, carol, "dave@example.com"}
	return &site{t: t, Servers: mailservers.Start(t, mailservers.Options{Users: users}), read: map[string]int{}}
}

func (s *site) account(address string) mailgw.Account {
	server := mailgw.Server{Address: s.IMAPS, TLS: s.TLS, Username: address, Password: mailtest.Secret(mailservers.Password)}
	account := mailgw.Account{IMAP: server, SMTP: server}
	account.SMTP.Address, account.SMTP.Security = s.Submission, "starttls"
	return account
}

func (s *site) send(mail mailtest.Mail) mailtest.Mail {
	s.written++
	mail.ID = fmt.Sprintf("mail%d@example.org", s.written)
	s.Submit(s.t, mail.From, mail.String())
	return mail
}

// next waits for the next mail from a bot to a person.
func (s *site) next(person string) mailtest.Received {
	s.t.Helper()
	for {
		s.read[person]++
		mail, err := mailtest.Read(s.Await(s.t, person, "INBOX", s.read[person])[s.read[person]-1])
		mailtest.Must(s.t, err)
		if strings.Contains(mail.From, "bot@") {
			return mail
		}
	}
}

func TestThreePeopleAndALatecomer(t *testing.T) {
	s := newSite(t)
	b := newBot(t, s.account(mailtest.Username))
	b.start()
	three := strings.Join([]string{alice, bob, carol}, ", ")
	everyoneGets := func(want string) (answer mailtest.Received) {
		for _, person := range []string{alice, bob, carol} {
			answer = s.next(person)
			expect(t, answer.Body, want)
		}
		return answer
	}

	s.send(mailtest.Mail{From: alice, Cc: three, Subject: "Offer", Body: "Should we offer 90,000 for the orchard?"})
	answer := everyoneGets("You asked: Should we offer 90,000")
	aside := s.send(mailtest.Mail{From: bob, Cc: three, Subject: answer.Subject, References: answer.Chain(), Body: "Thanks!" + answer.Quoted()})
	b.awaitStored(2)
	aside = s.send(mailtest.Mail{From: carol, Cc: three, Subject: answer.Subject, References: aside.Chain(), Body: "Our ceiling is 120,000."})
	b.awaitStored(3)
	s.send(mailtest.Mail{From: bob, Cc: three, Subject: answer.Subject, References: aside.Chain(), Body: "Kimi, is there room to go higher?"})
	answer = everyoneGets("You asked: Kimi, is there room")
	expect(t, b.prompt(), "Pondering Should we offer 90,000", "From: carol@example.com Our ceiling is 120,000.")

	s.send(mailtest.Mail{From: alice, Cc: three + ", dave@example.com", Subject: answer.Subject, References: answer.Chain(), Body: "Kimi, tell Dave what an orchard is."})
	everyoneGets("tell Dave")
	expect(t, b.prompt(), "tell Dave", "!90,000", "!120,000", "!higher")
	late := s.next("dave@example.com")
	s.send(mailtest.Mail{From: "dave@example.com", Subject: late.Subject, References: late.Chain(), Body: "What did they say before I came?"})
	s.next("dave@example.com")
	expect(t, b.prompt(), "You asked: Kimi, tell Dave", "!90,000", "!120,000", "!higher")

	if copies := s.Await(t, mailtest.Username, "Sent", 4); len(copies) != 4 {
		t.Errorf("%d copies in Sent of 4 answers", len(copies))
	}
}

func TestABounceIsRecordedOnItsJob(t *testing.T) {
	s := newSite(t)
	b := newBot(t, s.account(mailtest.Username))
	b.start()
	s.send(mailtest.Mail{From: alice, Cc: "typo@example.com", Subject: "Tides", Body: "Why two?"})
	expect(t, b.awaitJob(1, delivery("bounced")).DeliveryNote, "typo@example.com")
}

func TestAutoRespondersMakeNoLoop(t *testing.T) {
	s := newSite(t)
	b := newBot(t, s.account(mailtest.Username))
	b.options.Remote, b.options.Local, b.model.Remote = b.model, nil, true
	b.start()
	// respond answers the bot's every mail, until one of its responses is ignored.
	respond := func(person, header string) (replies int) {
		before := len(b.awaitStored(0))
		s.send(mailtest.Mail{From: person, Subject: "Tides", Body: "Why two?"})
		for b.awaitStored(before + replies + 1)[before+replies].Action != "ignore" && replies < 100 {
			mail := s.next(person)
			replies++
			s.send(mailtest.Mail{From: person, Subject: mail.Subject, References: mail.Chain(), Header: header, Body: "I am away. Can it wait until Monday?"})
		}
		return replies
	}
	if replies := respond(alice, "Auto-Submitted: auto-replied\n"); replies != 1 {
		t.Errorf("%d replies to a responder that says what it is", replies)
	}
	if replies := respond(bob, ""); replies != 10 {
		t.Errorf("%d replies to a responder that does not, want the answer, 8 more and a refusal", replies)
	}
}

func TestTwoBotsMakeNoLoop(t *testing.T) {
	s := newSite(t)
	var bots []*bot
	for _, address := range []string{mailtest.Username, secondBot} {
		b := newBot(t, s.account(address))
		b.options.Policy.Allow = []string{alice, mailtest.Username, secondBot}
		b.start()
		bots = append(bots, b)
	}
	s.send(mailtest.Mail{From: alice, To: mailtest.Username + ", " + secondBot, Subject: "Tides", Body: "Kimi, why two?"})
	s.next(alice)
	s.next(alice)
	for _, b := range bots {
		stored := b.awaitStored(2)
		if !slices.ContainsFunc(stored, func(m jobs.Message) bool { return strings.Contains(m.From, "bot@") && m.Action == "ignore" }) {
			t.Errorf("the other bot's answer was not ignored: %+v", stored)
		}
	}
}

func TestChecksChangeNothing(t *testing.T) {
	s := newSite(t)
	account := s.account(mailtest.Username)
	policy := newBot(t, account).options.Policy
	mailtest.Must(t, account.CheckSMTP(t.Context()))
	if sample, err := account.CheckIMAP(t.Context(), policy); sample != nil || err != nil {
		t.Errorf("in an empty mailbox: %v, %v", sample, err)
	}
	s.send(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})
	s.SendFromOutside(t, "eve@example.net", mailtest.Mail{ID: "x@example.net", From: "eve@example.net", Subject: "Prizes"}.String())
	s.Await(t, mailtest.Username, "INBOX", 2)

	for authserv, want := range map[string]string{"mx.example.net": "answer", "wrong.example.net": "ignore"} {
		policy.TrustedAuthserv = []string{authserv}
		sample, err := account.CheckIMAP(t.Context(), policy)
		if err != nil || sample.From != alice || sample.Inspection.Action != want {
			t.Fatalf("%+v, %v", sample, err)
		}
	}
	// Had the check marked the mail read, a first start would pass it over.
	newBot(t, account).start()
	expect(t, s.next(alice).Body, "Why two?")
}
