package postoffice

import (
	"crypto/tls"
	"errors"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"

	"nightmail/internal/postoffice/imapsession"
	"nightmail/internal/postoffice/mailstore"
)

func (o *Office) imapServer(tlsConfig *tls.Config, loopback bool) *imapserver.Server {
	return imapserver.New(&imapserver.Options{
		NewSession: func(conn *imapserver.Conn) (imapserver.Session, *imapserver.GreetingData, error) {
			return &imapLogin{Session: imapsession.New(o.Store, o.now, maxMessageBytes), office: o, conn: conn}, nil, nil
		},
		Caps:         imapsession.Capabilities(),
		TLSConfig:    tlsConfig,
		InsecureAuth: loopback,
		Logger:       libraryLog{o},
	})
}

// imapLogin adds to a session the question of who is there.
type imapLogin struct {
	*imapsession.Session
	office *Office
	conn   *imapserver.Conn
	user   mailstore.User
}

func (s *imapLogin) Login(name, password string) (err error) {
	s.user, err = s.office.login(s.conn.NetConn().RemoteAddr(), name, password)
	switch {
	case errors.Is(err, errWrongLogin):
		return &imap.Error{Type: imap.StatusResponseTypeNo, Code: imap.ResponseCodeAuthenticationFailed, Text: err.Error()}
	case errors.Is(err, errThrottled):
		return &imap.Error{Type: imap.StatusResponseTypeNo, Code: imap.ResponseCodeUnavailable, Text: err.Error()}
	}
	s.Authorize(s.user, s.checkLogin)
	return err
}

func (s *imapLogin) checkLogin() error {
	err := s.office.current(s.user)
	if errors.Is(err, errWrongLogin) {
		return &imap.Error{Type: imap.StatusResponseTypeNo, Code: imap.ResponseCodeExpired, Text: "The account has changed: log in again"}
	}
	return err
}
