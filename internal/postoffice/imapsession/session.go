// Package imapsession carries out a logged-in client's IMAP commands on the mail store.
package imapsession

import (
	"errors"
	"io"
	"time"

	"github.com/emersion/go-imap/v2"

	"nightmail/internal/postoffice/mailstore"
)

// Capabilities lists what a Session supports beyond the library's own.
func Capabilities() imap.CapSet {
	return imap.CapSet{
		imap.CapIMAP4rev1: {}, imap.CapNamespace: {}, imap.CapUIDPlus: {}, imap.CapMove: {}, imap.CapESearch: {},
		imap.CapListExtended: {}, imap.CapListStatus: {}, imap.CapStatusSize: {}, imap.CapChildren: {}, imap.CapSpecialUse: {},
	}
}

// Session is imapserver.Session without Login.
type Session struct {
	store    *mailstore.Store
	now      func() time.Time
	maxBytes uint32

	user       mailstore.User
	checkLogin func() error
	// view is nil unless a folder is selected.
	view *view
}

// New returns a session that takes mail of up to maxBytes.
func New(store *mailstore.Store, now func() time.Time, maxBytes uint32) *Session {
	return &Session{store: store, now: now, maxBytes: maxBytes}
}

// Authorize gives the session to a user, for as long as checkLogin succeeds.
func (s *Session) Authorize(user mailstore.User, checkLogin func() error) {
	s.user, s.checkLogin = user, checkLogin
}

// Close has nothing to release.
func (s *Session) Close() error { return nil }

// AppendLimit is the size of the largest mail.
func (s *Session) AppendLimit() uint32 { return s.maxBytes }

// Append stores a client's mail as it is.
func (s *Session) Append(name string, literal imap.LiteralReader, options *imap.AppendOptions) (*imap.AppendData, error) {
	folder, err := s.destination(name)
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(literal)
	if err != nil || len(raw) == 0 || int64(len(raw)) != literal.Size() {
		return nil, no(imap.ResponseCodeCannot, "The mail is empty or cut short")
	}
	received := options.Time
	if received.IsZero() {
		received = s.now()
	}
	uids, err := s.store.Put(raw, received, mailstore.Destination{Folder: folder, Flags: storedFlags(options.Flags)})
	if err != nil {
		return nil, explain(err)
	}
	return &imap.AppendData{UIDValidity: folder.ID, UID: imap.UID(uids[0])}, nil
}

func (s *Session) folder(name string) (mailstore.Folder, error) {
	if err := s.checkLogin(); err != nil {
		return mailstore.Folder{}, err
	}
	return s.store.Folder(s.user, name)
}

func (s *Session) destination(name string) (mailstore.Folder, error) {
	folder, err := s.folder(name)
	if errors.Is(err, mailstore.ErrNotFound) {
		err = no(imap.ResponseCodeTryCreate, "No such folder")
	}
	return folder, err
}

func no(code imap.ResponseCode, text string) error {
	return &imap.Error{Type: imap.StatusResponseTypeNo, Code: code, Text: text}
}

// explain words the store's refusals for the client (RFC 5530). Other errors are the server's own.
func explain(err error) error {
	switch {
	case errors.Is(err, mailstore.ErrNotFound):
		return no(imap.ResponseCodeNonExistent, "No such folder")
	case errors.Is(err, mailstore.ErrExists):
		return no(imap.ResponseCodeAlreadyExists, "That folder exists already")
	case errors.Is(err, mailstore.ErrBadName), errors.Is(err, mailstore.ErrHasChildren), errors.Is(err, mailstore.ErrPermanent):
		return no(imap.ResponseCodeCannot, err.Error())
	}
	return err
}

// storedFlags drops repeats and the flags that a client cannot set.
func storedFlags(flags []imap.Flag) mailstore.Flags {
	return mailstore.Flags{}.With(convert[string](flags)).Without(mailstore.Flags{`\Recent`, string(imap.FlagWildcard)})
}

func convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = To(item)
	}
	return to
}
