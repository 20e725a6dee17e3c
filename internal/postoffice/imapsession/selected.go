package imapsession

import (
	"errors"
	"slices"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"

	"nightmail/internal/postoffice/mailstore"
)

// Select serves SELECT and EXAMINE.
func (s *Session) Select(name string, options *imap.SelectOptions) (*imap.SelectData, error) {
	folder, err := s.folder(name)
	if err != nil {
		return nil, explain(err)
	}
	contents, err := s.store.Changes(folder, 0)
	if err != nil {
		return nil, err
	}
	s.view = &view{folder: folder, readOnly: options.ReadOnly, version: contents.Version, announced: len(contents.Messages)}
	flags := storedFlags([]imap.Flag{imap.FlagAnswered, imap.FlagFlagged, imap.FlagDeleted, imap.FlagSeen, imap.FlagDraft})
	for _, m := range contents.Messages {
		s.view.entries = append(s.view.entries, &entry{Message: m})
		flags = flags.With(m.Flags)
	}
	firstUnseen := slices.IndexFunc(contents.Messages, func(m mailstore.Message) bool { return !m.Flags.Has(mailstore.Seen) })
	return &imap.SelectData{
		Flags:             convert[imap.Flag](flags),
		PermanentFlags:    append(convert[imap.Flag](flags), imap.FlagWildcard),
		NumMessages:       uint32(len(contents.Messages)),
		FirstUnseenSeqNum: uint32(firstUnseen + 1),
		UIDNext:           nextUID(folder, contents.Messages),
		UIDValidity:       folder.ID,
	}, nil
}

// Unselect leaves the folder.
func (s *Session) Unselect() error {
	s.view = nil
	return nil
}

func (s *Session) refresh() error {
	if err := s.checkLogin(); err != nil {
		return err
	}
	return s.view.refresh(s.store)
}

// Poll tells the client what has changed. The library calls it after every command.
func (s *Session) Poll(w *imapserver.UpdateWriter, mayExpunge bool) error {
	if s.view == nil {
		return nil
	}
	if err := s.refresh(); err != nil {
		return err
	}
	return s.view.announce(w, mayExpunge)
}

// Idle tells the client of changes as they happen.
func (s *Session) Idle(w *imapserver.UpdateWriter, stop <-chan struct{}) error {
	for {
		changed := s.store.Changed()
		if err := s.Poll(w, true); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stop:
			return nil
		}
	}
}

// pick resolves a set for a command, which changes the folder if writes is set.
func (s *Session) pick(set imap.NumSet, writes bool) ([]numbered, error) {
	if writes && s.view.readOnly {
		return nil, no(imap.ResponseCodeCannot, "The folder is open for reading only: SELECT it")
	}
	if err := s.refresh(); err != nil {
		return nil, err
	}
	return s.view.pick(set), nil
}

// Store changes flags.
func (s *Session) Store(w *imapserver.FetchWriter, set imap.NumSet, change *imap.StoreFlags, _ *imap.StoreOptions) error {
	messages, err := s.pick(set, true)
	if err != nil {
		return err
	}
	given := storedFlags(change.Flags)
	apply := func(flags mailstore.Flags) mailstore.Flags {
		switch change.Op {
		case imap.StoreFlagsAdd:
			return flags.With(given)
		case imap.StoreFlagsDel:
			return flags.Without(given)
		}
		return given
	}
	if err := s.setFlags(messages, apply); err != nil || change.Silent {
		return err
	}
	return s.Fetch(w, set, &imap.FetchOptions{Flags: true})
}

// setFlags changes the view too, so that a client is not told of its own change.
func (s *Session) setFlags(messages []numbered, apply func(mailstore.Flags) mailstore.Flags) error {
	if err := s.store.SetFlags(s.view.folder, uidsOf(messages), apply); err != nil {
		return err
	}
	for _, m := range messages {
		m.Flags = apply(m.Flags)
	}
	return nil
}

// Expunge removes deleted mail. The Poll that follows reports it.
func (s *Session) Expunge(_ *imapserver.ExpungeWriter, uids *imap.UIDSet) error {
	if uids == nil {
		uids = &imap.UIDSet{{Start: 1}}
	}
	messages, err := s.pick(*uids, true)
	if err != nil {
		return err
	}
	messages = slices.DeleteFunc(messages, func(m numbered) bool { return !m.Flags.Has(mailstore.Deleted) })
	return s.store.Expunge(s.view.folder, uidsOf(messages))
}

// Copy copies mail to a folder.
func (s *Session) Copy(set imap.NumSet, name string) (*imap.CopyData, error) {
	return s.copy(set, name, false)
}

// Move moves mail to a folder (RFC 6851). The Poll that follows reports it gone from this one.
func (s *Session) Move(w *imapserver.MoveWriter, set imap.NumSet, name string) error {
	data, err := s.copy(set, name, true)
	if data == nil {
		return err
	}
	return w.WriteCopyData(data)
}

// copy returns nil if the set matched nothing, which COPYUID cannot express.
func (s *Session) copy(set imap.NumSet, name string, move bool) (*imap.CopyData, error) {
	to, err := s.destination(name)
	if err != nil {
		return nil, err
	}
	messages, err := s.pick(set, move)
	if err != nil {
		return nil, err
	}
	old, fresh, err := s.store.Copy(s.view.folder, uidsOf(messages), to, move)
	if err != nil || len(old) == 0 {
		return nil, explain(err)
	}
	data := &imap.CopyData{UIDValidity: to.ID}
	for i := range old {
		data.SourceUIDs.AddNum(imap.UID(old[i]))
		data.DestUIDs.AddNum(imap.UID(fresh[i]))
	}
	return data, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, mailstore.ErrNotFound) {
		return nil
	}
	return err
}
