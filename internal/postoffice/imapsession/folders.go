package imapsession

import (
	"slices"
	"strings"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"

	"nightmail/internal/postoffice/mailstore"
)

// Namespace says that all folders are the user's own.
func (s *Session) Namespace() (*imap.NamespaceData, error) {
	return &imap.NamespaceData{Personal: []imap.NamespaceDescriptor{{Delim: mailstore.Separator}}}, nil
}

// Create makes a folder.
func (s *Session) Create(name string, _ *imap.CreateOptions) error {
	return s.changeFolders(func() error { return s.store.CreateFolder(s.user, name) })
}

// Delete removes a folder and its mail.
func (s *Session) Delete(name string) error {
	return s.changeFolders(func() error { return s.store.DeleteFolder(s.user, name) })
}

// Rename renames a folder.
func (s *Session) Rename(from, to string, _ *imap.RenameOptions) error {
	return s.changeFolders(func() error { return s.store.RenameFolder(s.user, from, to) })
}

// Subscribe shows a folder.
func (s *Session) Subscribe(name string) error {
	return s.changeFolders(func() error { return s.store.Subscribe(s.user, name, true) })
}

// Unsubscribe hides a folder. Clients also do so just after deleting one, so it need not exist.
func (s *Session) Unsubscribe(name string) error {
	return s.changeFolders(func() error { return ignoreMissing(s.store.Subscribe(s.user, name, false)) })
}

func (s *Session) changeFolders(change func() error) error {
	if err := s.checkLogin(); err != nil {
		return err
	}
	return explain(change())
}

// List serves LIST and LSUB (RFC 5258).
func (s *Session) List(w *imapserver.ListWriter, reference string, patterns []string, options *imap.ListOptions) error {
	if err := s.checkLogin(); err != nil {
		return err
	}
	if len(patterns) == 0 {
		return w.WriteList(&imap.ListData{Attrs: []imap.MailboxAttr{imap.MailboxAttrNoSelect}, Delim: mailstore.Separator})
	}
	folders, err := s.store.Folders(s.user)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		matches := func(pattern string) bool {
			// The inbox alone is named in any letter case.
			if folder.Name == mailstore.Inbox {
				pattern = strings.ToUpper(pattern)
			}
			return imapserver.MatchList(folder.Name, mailstore.Separator, reference, pattern)
		}
		if !slices.ContainsFunc(patterns, matches) || options.SelectSubscribed && !folder.Subscribed || options.SelectSpecialUse && folder.Use == "" {
			continue
		}
		data := &imap.ListData{Mailbox: folder.Name, Delim: mailstore.Separator, Attrs: attributes(folder, folders, options)}
		if options.ReturnStatus != nil {
			if data.Status, err = s.status(folder); err != nil {
				return err
			}
		}
		if err := w.WriteList(data); err != nil {
			return err
		}
	}
	return nil
}

func attributes(folder mailstore.Folder, all []mailstore.Folder, options *imap.ListOptions) []imap.MailboxAttr {
	attrs := []imap.MailboxAttr{imap.MailboxAttrHasNoChildren}
	if slices.ContainsFunc(all, func(other mailstore.Folder) bool { return folder.Contains(other.Name) }) {
		attrs[0] = imap.MailboxAttrHasChildren
	}
	if folder.Use != "" {
		attrs = append(attrs, imap.MailboxAttr(folder.Use))
	}
	if folder.Subscribed && (options.SelectSubscribed || options.ReturnSubscribed) {
		attrs = append(attrs, imap.MailboxAttrSubscribed)
	}
	return attrs
}

// Status counts everything; the library sends what was asked for.
func (s *Session) Status(name string, _ *imap.StatusOptions) (*imap.StatusData, error) {
	folder, err := s.folder(name)
	if err != nil {
		return nil, explain(err)
	}
	return s.status(folder)
}

func (s *Session) status(folder mailstore.Folder) (*imap.StatusData, error) {
	contents, err := s.store.Changes(folder, 0)
	var unseen, deleted uint32
	var size, deletedSize int64
	for _, m := range contents.Messages {
		size += m.Size
		if !m.Flags.Has(mailstore.Seen) {
			unseen++
		}
		if m.Flags.Has(mailstore.Deleted) {
			deleted++
			deletedSize += m.Size
		}
	}
	return &imap.StatusData{
		Mailbox: folder.Name, UIDValidity: folder.ID, UIDNext: nextUID(folder, contents.Messages),
		NumMessages: new(uint32(len(contents.Messages))), NumRecent: new(uint32), NumUnseen: &unseen, NumDeleted: &deleted,
		Size: &size, DeletedStorage: &deletedSize, AppendLimit: &s.maxBytes,
	}, err
}

// nextUID allows for mail that came after the folder was read.
func nextUID(folder mailstore.Folder, messages []mailstore.Message) imap.UID {
	if len(messages) == 0 {
		return imap.UID(folder.NextUID)
	}
	return imap.UID(max(folder.NextUID, messages[len(messages)-1].UID+1))
}
