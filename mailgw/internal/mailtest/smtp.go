package mailtest

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"nightmail/mailgw/internal/transport"
)

// ErrHangUp from SMTPOptions.Data keeps the mail and closes the connection without an answer.
var ErrHangUp = errors.New("hang up")

// SMTPOptions make a server differ from one that takes everything.
type SMTPOptions struct {
	MaxBytes int64
	UTF8     bool
	// Recipient and Data give the answers to RCPT and to the final dot.
	Recipient func(address string) error
	Data      func(Submitted) error
}

// Submitted is a mail that a server took.
type Submitted struct {
	To   []string
	Raw  []byte
	UTF8 bool
}

// SMTP is a server that keeps what it is given.
type SMTP struct {
	Server transport.Server
	// Logins counts the attempts.
	Logins atomic.Int32

	options SMTPOptions
	mutex   sync.Mutex
	mails   []Submitted
}

// StartSMTP serves until the test ends.
func StartSMTP(t testing.TB, options SMTPOptions) *SMTP {
	s := &SMTP{options: options}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		return &smtpSession{server: s, conn: conn}, nil
	}))
	server.AllowInsecureAuth, server.ErrorLog = true, quiet{}
	server.MaxMessageBytes, server.EnableSMTPUTF8 = options.MaxBytes, options.UTF8
	var listener net.Listener
	listener, s.Server = listen(t)
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { server.Close() })
	return s
}

// Mails returns what the server has taken, oldest first.
func (s *SMTP) Mails() []Submitted {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.mails)
}

type smtpSession struct {
	server *SMTP
	conn   *smtp.Conn
	mail   Submitted
}

func (*smtpSession) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *smtpSession) Auth(string) (sasl.Server, error) {
	s.server.Logins.Add(1)
	return sasl.NewPlainServer(func(_, username, password string) error {
		if username != Username || password != Password {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *smtpSession) Mail(_ string, options *smtp.MailOptions) error {
	s.mail = Submitted{UTF8: options.UTF8}
	return nil
}

func (s *smtpSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	if answer := s.server.options.Recipient; answer != nil {
		if err := answer(to); err != nil {
			return err
		}
	}
	s.mail.To = append(s.mail.To, to)
	return nil
}

func (s *smtpSession) Data(r io.Reader) (err error) {
	if s.mail.Raw, err = io.ReadAll(r); err != nil {
		return err
	}
	if answer := s.server.options.Data; answer != nil {
		err = answer(s.mail)
	}
	if err == nil || errors.Is(err, ErrHangUp) {
		s.server.mutex.Lock()
		s.server.mails = append(s.server.mails, s.mail)
		s.server.mutex.Unlock()
	}
	if errors.Is(err, ErrHangUp) {
		s.conn.Conn().Close()
	}
	return err
}

func (*smtpSession) Reset()        {}
func (*smtpSession) Logout() error { return nil }
