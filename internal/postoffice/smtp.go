package postoffice

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"nightmail/internal/bytesize"
	"nightmail/internal/postoffice/mailstore"
)

func (o *Office) smtpServer(tlsConfig *tls.Config, loopback bool) *smtp.Server {
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		return &submission{office: o, conn: conn}, nil
	}))
	server.Domain = domainOf(o.bot.Address)
	server.TLSConfig, server.AllowInsecureAuth = tlsConfig, loopback
	server.MaxMessageBytes, server.MaxRecipients = maxMessageBytes, maxRecipients
	// Scripts send whole paragraphs or pages as one line.
	server.MaxLineLength = bytesize.MiB
	server.ReadTimeout, server.WriteTimeout = 10*time.Minute, time.Minute
	server.EnableSMTPUTF8 = true
	server.ErrorLog = libraryLog{o}
	return server
}

// submission is one SMTP session (RFC 6409).
type submission struct {
	office *Office
	conn   *smtp.Conn
	user   mailstore.User

	returnPath string
	recipients []mailstore.User
}

func refusal(code, subject, detail int, format string, args ...any) error {
	return &smtp.SMTPError{Code: code, EnhancedCode: smtp.EnhancedCode{code / 100, subject, detail}, Message: fmt.Sprintf(format, args...)}
}

// temporary turns the server's own failure into a request to try again; the library would make it final.
func (s *submission) temporary(err error) error {
	if err == nil {
		return nil
	}
	s.office.fault(err)
	return refusal(451, 3, 0, "The post office cannot use its database just now: try again later")
}

func (s *submission) AuthMechanisms() []string { return []string{sasl.Plain, sasl.Login} }

func (s *submission) Auth(mechanism string) (sasl.Server, error) {
	switch mechanism {
	case sasl.Plain:
		return sasl.NewPlainServer(func(identity, name, password string) error {
			if identity != "" && identity != name {
				return refusal(535, 7, 8, "Nobody may act as another user")
			}
			return s.login(name, password)
		}), nil
	case sasl.Login:
		return &loginMechanism{login: s.login}, nil
	}
	return nil, smtp.ErrAuthUnknownMechanism
}

func (s *submission) login(name, password string) (err error) {
	s.user, err = s.office.login(s.conn.Conn().RemoteAddr(), name, password)
	switch {
	case errors.Is(err, errWrongLogin):
		return refusal(535, 7, 8, "%v", err)
	case errors.Is(err, errThrottled):
		return refusal(454, 7, 0, "%v", err)
	}
	return s.temporary(err)
}

func (s *submission) Mail(from string, _ *smtp.MailOptions) error {
	if err := s.office.current(s.user); errors.Is(err, errWrongLogin) {
		return refusal(530, 7, 0, "Log in first: this post office takes mail only from its own users")
	} else if err != nil {
		return s.temporary(err)
	}
	// Read receipts have no return path (RFC 8098, section 3).
	if from != "" && !owns(s.user, from) {
		return refusal(553, 7, 1, "You are logged in as %s, and can send only from that address", s.user.Address)
	}
	s.returnPath = from
	return nil
}

func (s *submission) Rcpt(to string, _ *smtp.RcptOptions) error {
	user, err := s.office.Store.User(untagged(to))
	if errors.Is(err, mailstore.ErrNotFound) {
		return refusal(550, 1, 1, "No user %+q here: this post office delivers only to its own users, and never relays", to)
	}
	if err == nil && !slices.Contains(s.recipients, user) {
		s.recipients = append(s.recipients, user)
	}
	return s.temporary(err)
}

func (s *submission) Data(r io.Reader) error {
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	now := s.office.now()
	if raw, err = stamp(raw, s.user, s.returnPath, now); err != nil {
		return refusal(550, 6, 0, "Mail refused: %v", err)
	}
	destinations, err := s.destinations()
	if err == nil {
		_, err = s.office.Store.Put(raw, now, destinations...)
	}
	return s.temporary(err)
}

// destinations includes the bot's Sent folder. Filing there in the same transaction tells the gateway for
// certain whether a reply went out.
func (s *submission) destinations() ([]mailstore.Destination, error) {
	var destinations []mailstore.Destination
	for _, user := range s.recipients {
		inbox, err := s.office.Store.Folder(user, mailstore.Inbox)
		if err != nil {
			return nil, err
		}
		destinations = append(destinations, mailstore.Destination{Folder: inbox})
	}
	if s.user != s.office.bot {
		return destinations, nil
	}
	sent, err := s.office.Store.Folder(s.user, mailstore.Sent)
	return append(destinations, mailstore.Destination{Folder: sent, Flags: mailstore.Flags{mailstore.Seen}}), err
}

func (s *submission) Reset() { s.returnPath, s.recipients = "", nil }

func (s *submission) Logout() error { return nil }

// loginMechanism is SASL LOGIN, which the library lacks and Outlook needs.
type loginMechanism struct {
	login func(name, password string) error
	name  []byte
}

func (m *loginMechanism) Next(response []byte) (challenge []byte, done bool, err error) {
	switch {
	case m.name != nil:
		return nil, true, m.login(string(m.name), string(response))
	case len(response) == 0:
		return []byte("Username:"), false, nil
	}
	m.name = response
	return []byte("Password:"), false, nil
}
