package transport_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"nightmail/internal/testenv/mailservers"
	"nightmail/mailgw/internal/mailtest"
	"nightmail/mailgw/internal/transport"
)

func dialIMAP(ctx context.Context, server transport.Server) error {
	client, err := transport.DialIMAP(ctx, server)
	if err == nil {
		client.Close()
	}
	return err
}

func dialSMTP(ctx context.Context, server transport.Server) error {
	client, err := transport.DialSMTP(ctx, server)
	if err == nil {
		client.Close()
	}
	return err
}

func TestConnectingToDovecotAndPostfix(t *testing.T) {
	servers := mailservers.Start(t, mailservers.Options{Users: []string{mailtest.Username}})
	for protocol, p := range map[string]struct {
		dial                 func(context.Context, transport.Server) error
		tls, starttls, other string
	}{
		"IMAP": {dialIMAP, servers.IMAPS, servers.IMAP, servers.SMTPS},
		"SMTP": {dialSMTP, servers.SMTPS, servers.Submission, servers.IMAPS},
	} {
		for name, c := range map[string]struct {
			change func(*transport.Server)
			cure   string
		}{
			"TLS":                  {func(*transport.Server) {}, ""},
			"STARTTLS":             {func(s *transport.Server) { s.Address, s.Security = p.starttls, "starttls" }, ""},
			"unverified":           {func(s *transport.Server) { s.TLS = nil }, "ca_file"},
			"unverified STARTTLS":  {func(s *transport.Server) { s.Address, s.Security, s.TLS = p.starttls, "starttls", nil }, "ca_file"},
			"TLS on a plain port":  {func(s *transport.Server) { s.Address = p.starttls }, `security = "starttls"`},
			"STARTTLS on TLS port": {func(s *transport.Server) { s.Security, s.Timeout = "starttls", 300*time.Millisecond }, `security = "tls"`},
			"the other's port":     {func(s *transport.Server) { s.Address = p.other }, "another protocol"},
			"wrong password":       {func(s *transport.Server) { s.Password = mailtest.Secret("wrong") }, "check the username and password"},
		} {
			t.Run(protocol+" "+name, func(t *testing.T) {
				t.Parallel()
				server := transport.Server{Address: p.tls, TLS: servers.TLS, Username: mailtest.Username, Password: mailtest.Secret(mailservers.Password)}
				c.change(&server)
				err := p.dial(t.Context(), server)
				if (err == nil) != (c.cure == "") || err != nil && !strings.Contains(err.Error(), c.cure) {
					t.Errorf("error %v, want the cure %q", err, c.cure)
				}
				if errors.Is(err, transport.ErrLogin) != (name == "wrong password") {
					t.Errorf("a refused login is not told from other errors: %v", err)
				}
			})
		}
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	server := mailtest.StartIMAP(t)
	server.Mute.Store(true)
	for _, dial := range []func(context.Context, transport.Server) error{dialIMAP, dialSMTP} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := dial(ctx, server.Server); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error %v", err)
		}
		cancel()
	}
}

func TestSTARTTLSIsNotOptional(t *testing.T) {
	imapServer, smtpServer := mailtest.StartIMAP(t), mailtest.StartSMTP(t, mailtest.SMTPOptions{})
	imapServer.Server.Security, smtpServer.Server.Security = "starttls", "starttls"
	if dialIMAP(t.Context(), imapServer.Server) == nil || dialSMTP(t.Context(), smtpServer.Server) == nil ||
		imapServer.Logins.Load()+smtpServer.Logins.Load() > 0 {
		t.Error("the password was sent in the clear")
	}
}
