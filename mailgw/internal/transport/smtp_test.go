package transport_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-smtp"

	"nightmail/mailgw/internal/mailtest"
	"nightmail/mailgw/internal/transport"
)

const letter = "Subject: Hello\r\n\r\n.\r\nA line with a dot came before.\r\n"

func send(t *testing.T, server transport.Server, beforeDot error, to ...string) ([]transport.Rejection, error) {
	t.Helper()
	client, err := transport.DialSMTP(t.Context(), server)
	mailtest.Must(t, err)
	defer client.Close()
	return client.Send(t.Context(), mailtest.Username, to, []byte(letter), func() error { return beforeDot })
}

func TestRefusedRecipientsDoNotKeepTheMailFromOthers(t *testing.T) {
	server := mailtest.StartSMTP(t, mailtest.SMTPOptions{Recipient: func(address string) error {
		return map[string]error{
			"gone@example.org": &smtp.SMTPError{Code: 550, Message: "no such user"},
			"full@example.org": &smtp.SMTPError{Code: 452, Message: "mailbox full"},
		}[address]
	}})
	rejections, err := send(t, server.Server, nil, "gone@example.org", "alice@example.org", "full@example.org", "jörg@example.org")
	mailtest.Must(t, err)
	want := []transport.Rejection{
		{Recipient: "gone@example.org", Err: transport.ErrPermanent},
		{Recipient: "full@example.org", Err: transport.ErrDeferred},
		{Recipient: "jörg@example.org", Err: transport.ErrPermanent},
	}
	if !slices.EqualFunc(rejections, want, func(a, b transport.Rejection) bool { return a.Recipient == b.Recipient && errors.Is(a.Err, b.Err) }) {
		t.Errorf("rejections %v, want %v", rejections, want)
	}
	if mails := server.Mails(); len(mails) != 1 || !slices.Equal(mails[0].To, []string{"alice@example.org"}) || string(mails[0].Raw) != letter {
		t.Errorf("the server took %+v", mails)
	}

	if rejections, err = send(t, server.Server, nil, "gone@example.org"); err != nil || len(rejections) != 1 || len(server.Mails()) != 1 {
		t.Errorf("with nobody left: %v, %v", rejections, err)
	}
}

func TestSMTPUTF8IsAskedForOnlyWhenNeeded(t *testing.T) {
	server := mailtest.StartSMTP(t, mailtest.SMTPOptions{UTF8: true})
	for i, to := range []string{"alice@example.org", "jörg@example.org"} {
		rejections, err := send(t, server.Server, nil, to)
		if err != nil || len(rejections) > 0 || server.Mails()[i].UTF8 != (i == 1) {
			t.Errorf("%s: %v, %v, %+v", to, rejections, err, server.Mails())
		}
	}
}

func TestOutcomes(t *testing.T) {
	answer := func(err error) mailtest.SMTPOptions {
		return mailtest.SMTPOptions{Data: func(mailtest.Submitted) error { return err }}
	}
	diskFull := errors.New("disk full")
	for name, c := range map[string]struct {
		options         mailtest.SMTPOptions
		beforeDot, want error
		taken           int
	}{
		"4xx":         {options: answer(&smtp.SMTPError{Code: 451}), want: transport.ErrDeferred},
		"5xx":         {options: answer(&smtp.SMTPError{Code: 554}), want: transport.ErrPermanent},
		"daily quota": {options: answer(&smtp.SMTPError{Code: 550, EnhancedCode: smtp.EnhancedCode{5, 4, 5}, Message: "quota"}), want: transport.ErrDeferred},
		"over SIZE":   {options: mailtest.SMTPOptions{MaxBytes: 10}, want: transport.ErrPermanent},
		"no answer":   {options: answer(mailtest.ErrHangUp), want: transport.ErrUncertain, taken: 1},
		"called off":  {beforeDot: diskFull, want: diskFull},
	} {
		t.Run(name, func(t *testing.T) {
			server := mailtest.StartSMTP(t, c.options)
			_, err := send(t, server.Server, c.beforeDot, "alice@example.org")
			if !errors.Is(err, c.want) || len(server.Mails()) != c.taken {
				t.Errorf("error %v, want %v; the server took %d", err, c.want, len(server.Mails()))
			}
		})
	}
}

func TestNoneIsForLoopbackOnly(t *testing.T) {
	for address, fine := range map[string]bool{"127.0.0.1:25": true, "[::1]:25": true, "LocalHost:25": true, "mail.example.net:25": false, "192.0.2.1:25": false} {
		err := transport.Server{Address: address, Security: transport.SecurityNone}.Validate()
		if fine != (err == nil) || err != nil && !strings.Contains(err.Error(), "loopback") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
