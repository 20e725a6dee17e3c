package imapsession

import (
	"bytes"
	"errors"
	"slices"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"

	"nightmail/internal/postoffice/mailstore"
)

// Fetch sends mail or facts about it.
func (s *Session) Fetch(w *imapserver.FetchWriter, set imap.NumSet, options *imap.FetchOptions) error {
	if len(options.BinarySection)+len(options.BinarySectionSize) > 0 {
		return no(imap.ResponseCodeCannot, "BINARY is not offered: fetch BODY")
	}
	messages, err := s.pick(set, false)
	if err != nil {
		return err
	}
	reads := slices.ContainsFunc(options.BodySection, func(section *imap.FetchItemBodySection) bool { return !section.Peek })
	if reads && !s.view.readOnly {
		options.Flags = true
		if err := s.setFlags(messages, func(f mailstore.Flags) mailstore.Flags { return f.With(mailstore.Flags{mailstore.Seen}) }); err != nil {
			return err
		}
	}
	for _, m := range messages {
		if err := ignoreMissing(s.fetch(w, m, options)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) fetch(w *imapserver.FetchWriter, m numbered, options *imap.FetchOptions) (err error) {
	var raw []byte
	if options.Envelope || options.BodyStructure != nil || len(options.BodySection) > 0 {
		if raw, err = s.store.Raw(s.view.folder, m.UID); err != nil {
			return err
		}
	}
	response := w.CreateMessage(m.number)
	defer func() { err = errors.Join(err, response.Close()) }()
	response.WriteUID(imap.UID(m.UID))
	if options.Flags {
		m.reflagged = false
		response.WriteFlags(convert[imap.Flag](m.Flags))
	}
	if options.InternalDate {
		response.WriteInternalDate(m.Received)
	}
	if options.RFC822Size {
		response.WriteRFC822Size(m.Size)
	}
	if options.Envelope {
		header, _ := split(raw)
		response.WriteEnvelope(imapserver.ExtractEnvelope(header.Header))
	}
	if options.BodyStructure != nil {
		response.WriteBodyStructure(bodyStructure(raw))
	}
	for _, section := range options.BodySection {
		content := bodySection(raw, section)
		literal := response.WriteBodySection(section, int64(len(content)))
		_, err := literal.Write(content)
		if err := errors.Join(err, literal.Close()); err != nil {
			return err
		}
	}
	return nil
}

// bodySection returns the whole mail byte for byte, even one whose header the library cannot read.
func bodySection(raw []byte, section *imap.FetchItemBodySection) []byte {
	if len(section.Part) > 0 || section.Specifier != imap.PartSpecifierNone {
		return imapserver.ExtractBodySection(bytes.NewReader(raw), section)
	}
	if section.Partial != nil {
		raw = raw[min(section.Partial.Offset, int64(len(raw))):]
		raw = raw[:min(section.Partial.Size, int64(len(raw)))]
	}
	return raw
}
