package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/emersion/go-imap/v2"
)

// OpenSent selects the folder of sent mail and returns its name. Unless a name is preferred, that is the folder
// which the server marks as such (RFC 6154) or one with a usual name. A missing folder is created.
func (c *IMAP) OpenSent(ctx context.Context, preferred string) (string, error) {
	var name string
	err := c.conn.within(ctx, func() error {
		folders, err := c.client.List("", "*", nil).Collect()
		if err != nil {
			return err
		}
		if name = pickSent(folders, preferred); name != "" {
			return nil
		}
		name = cmp.Or(preferred, "Sent")
		return c.client.Create(name, nil).Wait()
	})
	if err != nil {
		return "", fmt.Errorf("finding the folder of sent mail: %w", err)
	}
	_, err = c.Select(ctx, name, true)
	return name, err
}

func pickSent(folders []*imap.ListData, preferred string) string {
	names := []string{preferred}
	if preferred == "" {
		for _, folder := range folders {
			if slices.Contains(folder.Attrs, imap.MailboxAttrSent) {
				return folder.Mailbox
			}
		}
		names = []string{"Sent", "Sent Items", "Sent Messages", "Sent Mail", "INBOX.Sent", "INBOX/Sent"}
	}
	for _, name := range names {
		for _, folder := range folders {
			if strings.EqualFold(folder.Mailbox, name) {
				return folder.Mailbox
			}
		}
	}
	return ""
}

// Append stores a mail, already read, in a folder.
func (c *IMAP) Append(ctx context.Context, folder string, raw []byte) error {
	return c.conn.within(ctx, func() error {
		command := c.client.Append(folder, int64(len(raw)), &imap.AppendOptions{Flags: []imap.Flag{imap.FlagSeen}})
		_, writeErr := command.Write(raw)
		closeErr := command.Close()
		_, err := command.Wait()
		return errors.Join(err, writeErr, closeErr)
	})
}
