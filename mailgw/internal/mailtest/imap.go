package mailtest

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"
	"github.com/emersion/go-imap/v2/imapserver/imapmemserver"

	"nightmail/mailgw/internal/transport"
)

// IMAP is a server with one user, who has an INBOX.
type IMAP struct {
	Server transport.Server
	// Mute makes the server answer nothing.
	Mute atomic.Bool
	// Broken is a UID whose content cannot be fetched.
	Broken atomic.Uint32
	// Logins counts the attempts.
	Logins atomic.Int32

	t    testing.TB
	user *imapmemserver.User
}

// StartIMAP serves until the test ends.
func StartIMAP(t testing.TB) *IMAP {
	s := &IMAP{t: t, user: imapmemserver.NewUser(Username, Password)}
	Must(t, s.user.Create("INBOX", nil))
	memory := imapmemserver.New()
	memory.AddUser(s.user)
	server := imapserver.New(&imapserver.Options{
		NewSession: func(*imapserver.Conn) (imapserver.Session, *imapserver.GreetingData, error) {
			return imapSession{memory.NewSession(), s}, nil, nil
		},
		InsecureAuth: true,
		Logger:       quiet{},
	})
	var listener net.Listener
	listener, s.Server = listen(t)
	go server.Serve(muteListener{listener, &s.Mute}) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { server.Close() })
	return s
}

// Deliver puts a mail in the INBOX.
func (s *IMAP) Deliver(raw string, options imap.AppendOptions) {
	_, err := s.user.Append("INBOX", bytes.NewReader([]byte(raw)), &options)
	Must(s.t, err)
}

// Create adds a folder.
func (s *IMAP) Create(folder string) { Must(s.t, s.user.Create(folder, nil)) }

// File puts a mail in a folder that exists.
func (s *IMAP) File(folder string, raw []byte) {
	_, err := s.user.Append(folder, bytes.NewReader(raw), &imap.AppendOptions{})
	Must(s.t, err)
}

// Renumber empties the INBOX and gives it another UIDVALIDITY.
func (s *IMAP) Renumber() {
	Must(s.t, s.user.Delete("INBOX"))
	s.Create("INBOX")
}

// Count gives the number of mails in a folder, and of those unread.
func (s *IMAP) Count(folder string) (mails, unread int) {
	status, err := s.user.Status(folder, &imap.StatusOptions{NumMessages: true, NumUnseen: true})
	if err != nil {
		return 0, 0
	}
	return int(*status.NumMessages), int(*status.NumUnseen)
}

type imapSession struct {
	imapserver.Session
	server *IMAP
}

func (s imapSession) Login(username, password string) error {
	s.server.Logins.Add(1)
	return s.Session.Login(username, password)
}

func (s imapSession) Fetch(w *imapserver.FetchWriter, set imap.NumSet, options *imap.FetchOptions) error {
	uids, _ := set.(imap.UIDSet)
	if broken := imap.UID(s.server.Broken.Load()); broken != 0 && len(options.BodySection) > 0 && uids.Contains(broken) {
		return &imap.Error{Type: imap.StatusResponseTypeNo, Code: imap.ResponseCodeCorruption, Text: "damaged"}
	}
	return s.Session.Fetch(w, set, options)
}

type muteListener struct {
	net.Listener
	mute *atomic.Bool
}

func (l muteListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return muteConn{conn, l.mute}, err
}

type muteConn struct {
	net.Conn
	mute *atomic.Bool
}

func (c muteConn) Write(p []byte) (int, error) {
	if c.mute.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
