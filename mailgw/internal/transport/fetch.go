package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
)

const (
	// headerBytes bounds what is fetched of a mail that is too large.
	headerBytes = 256 << 10
	// maxContentBytes guards against a server whose sizes are wrong. Exchange's are estimates.
	maxContentBytes = 256 << 20
)

// Mail is a message in the selected folder.
type Mail struct {
	UID     uint32
	Size    int64
	Arrived time.Time
	// Raw is set by Fetch. It is only the header when Oversize is set.
	Raw      []byte
	Oversize bool
}

// Query selects mail. Its zero fields select everything.
type Query struct {
	AfterUID uint32
	Unread   bool
	// Since and SentSince select by arrival and by the Date header. Servers compare whole days in a zone of
	// their own, so up to two days of earlier mail match too.
	Since, SentSince time.Time
	// Header must contain one of Values.
	Header string
	Values []string
}

func (q Query) criteria() *imap.SearchCriteria {
	criteria := &imap.SearchCriteria{}
	if len(q.Values) > 0 {
		criteria = anyOf(q.Header, q.Values)
	}
	if q.AfterUID > 0 {
		criteria.UID = []imap.UIDSet{{{Start: imap.UID(q.AfterUID + 1)}}}
	}
	if q.Unread {
		criteria.NotFlag = []imap.Flag{imap.FlagSeen}
	}
	if !q.Since.IsZero() {
		criteria.Since = q.Since.UTC().AddDate(0, 0, -1)
	}
	if !q.SentSince.IsZero() {
		criteria.SentSince = q.SentSince.UTC().AddDate(0, 0, -1)
	}
	return criteria
}

func anyOf(header string, values []string) *imap.SearchCriteria {
	first := imap.SearchCriteria{Header: []imap.SearchCriteriaHeaderField{{Key: header, Value: values[0]}}}
	if len(values) == 1 {
		return &first
	}
	return &imap.SearchCriteria{Or: [][2]imap.SearchCriteria{{first, *anyOf(header, values[1:])}}}
}

// Search returns the matching UIDs in rising order.
func (c *IMAP) Search(ctx context.Context, query Query) (uids []uint32, err error) {
	err = c.conn.within(ctx, func() error {
		data, err := c.client.UIDSearch(query.criteria(), nil).Wait()
		if err != nil {
			return err
		}
		for _, uid := range data.AllUIDs() {
			// "n:*" matches the last mail even when its UID is below n (RFC 9051, 6.4.9).
			if uint32(uid) > query.AfterUID {
				uids = append(uids, uint32(uid))
			}
		}
		return nil
	})
	slices.Sort(uids)
	return uids, err
}

// Describe returns the sizes and arrival times of the mails that still exist, by rising UID.
func (c *IMAP) Describe(ctx context.Context, uids []uint32) ([]Mail, error) {
	if len(uids) == 0 {
		return nil, nil
	}
	var found []*imapclient.FetchMessageBuffer
	err := c.conn.within(ctx, func() (err error) {
		found, err = c.client.Fetch(uidSet(uids), &imap.FetchOptions{UID: true, RFC822Size: true, InternalDate: true}).Collect()
		return err
	})
	var mails []Mail
	for _, m := range found {
		// A change of flags by another client arrives as a bare entry.
		if m.RFC822Size > 0 || !m.InternalDate.IsZero() {
			mails = append(mails, Mail{UID: uint32(m.UID), Size: m.RFC822Size, Arrived: m.InternalDate})
		}
	}
	slices.SortFunc(mails, func(a, b Mail) int { return cmp.Compare(a.UID, b.UID) })
	return mails, err
}

// Fetch returns the described mails with their content, leaving them unread. Those deleted meanwhile are left
// out, and those over maxBytes come with their header alone.
func (c *IMAP) Fetch(ctx context.Context, mails []Mail, maxBytes int64) ([]Mail, error) {
	var small, large []uint32
	for _, mail := range mails {
		if mail.Size > maxBytes {
			large = append(large, mail.UID)
		} else {
			small = append(small, mail.UID)
		}
	}
	content := map[uint32][]byte{}
	if err := c.fetchSection(ctx, small, imap.FetchItemBodySection{}, content); err != nil {
		return nil, err
	}
	header := imap.FetchItemBodySection{Specifier: imap.PartSpecifierHeader, Partial: &imap.SectionPartial{Size: headerBytes}}
	if err := c.fetchSection(ctx, large, header, content); err != nil {
		return nil, err
	}
	var fetched []Mail
	for _, mail := range mails {
		if raw, ok := content[mail.UID]; ok {
			mail.Raw, mail.Oversize = raw, mail.Size > maxBytes
			fetched = append(fetched, mail)
		}
	}
	return fetched, nil
}

func (c *IMAP) fetchSection(ctx context.Context, uids []uint32, section imap.FetchItemBodySection, into map[uint32][]byte) error {
	if len(uids) == 0 {
		return nil
	}
	section.Peek = true
	return c.conn.within(ctx, func() error {
		command := c.client.Fetch(uidSet(uids), &imap.FetchOptions{UID: true, BodySection: []*imap.FetchItemBodySection{&section}})
		for data := command.Next(); data != nil; data = command.Next() {
			uid, content, err := readContent(data)
			if err != nil {
				c.conn.Close()
				return errors.Join(err, command.Close())
			}
			if content != nil {
				into[uid] = content
			}
		}
		return command.Close()
	})
}

// readContent allocates once, where the library's own collecting would take twice a large mail's size.
func readContent(data *imapclient.FetchMessageData) (uid uint32, content []byte, err error) {
	for item := data.Next(); item != nil; item = data.Next() {
		switch item := item.(type) {
		case imapclient.FetchItemDataUID:
			uid = uint32(item.UID)
		case imapclient.FetchItemDataBodySection:
			if item.Literal == nil {
				continue
			}
			if size := item.Literal.Size(); size > maxContentBytes {
				return 0, nil, fmt.Errorf("the server sends %d bytes for a mail that it said was smaller", size)
			}
			content = make([]byte, item.Literal.Size())
			if _, err := io.ReadFull(item.Literal, content); err != nil {
				return 0, nil, err
			}
		}
	}
	return uid, content, nil
}

// MarkRead sets the \Seen flag.
func (c *IMAP) MarkRead(ctx context.Context, uids []uint32) error {
	if len(uids) == 0 {
		return nil
	}
	flags := &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{imap.FlagSeen}}
	return c.conn.within(ctx, func() error { return c.client.Store(uidSet(uids), flags, nil).Close() })
}

func uidSet(uids []uint32) imap.UIDSet {
	var set imap.UIDSet
	for _, uid := range uids {
		set.AddNum(imap.UID(uid))
	}
	return set
}
