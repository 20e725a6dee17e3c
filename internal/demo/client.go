// Package demo is the person in the demo: a mail client that asks the bot a question and waits for the reply.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// Client is an account at a post office on loopback.
type Client struct {
	IMAPAddress, SMTPAddress string
	User                     mail.Address
	Password                 string
}

// Send submits a mail, and returns it as sent.
func (c Client) Send(to mail.Address, subject, text string) ([]byte, error) {
	var header mail.Header
	header.SetAddressList("From", []*mail.Address{&c.User})
	header.SetAddressList("To", []*mail.Address{&to})
	header.SetSubject(subject)
	header.SetContentType("text/plain", map[string]string{"charset": "utf-8"})
	var raw bytes.Buffer
	body, err := mail.CreateSingleInlineWriter(&raw, header)
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(body, text+"\n")
	if err := errors.Join(err, body.Close()); err != nil {
		return nil, err
	}
	conn, err := smtp.Dial(c.SMTPAddress)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.Auth(sasl.NewPlainClient("", c.User.Address, c.Password)); err != nil {
		return nil, err
	}
	return raw.Bytes(), conn.SendMail(c.User.Address, []string{to.Address}, bytes.NewReader(raw.Bytes()))
}

// Await returns the first mail in the inbox, once there is one. It leaves it unread.
func (c Client) Await(ctx context.Context) ([]byte, error) {
	conn, err := imapclient.DialInsecure(c.IMAPAddress, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.Login(c.User.Address, c.Password).Wait(); err != nil {
		return nil, err
	}
	for {
		inbox, err := conn.Select("INBOX", nil).Wait()
		if err != nil {
			return nil, err
		}
		if inbox.NumMessages > 0 {
			return fetchFirst(conn)
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func fetchFirst(conn *imapclient.Client) ([]byte, error) {
	whole := &imap.FetchItemBodySection{Peek: true}
	mails, err := conn.Fetch(imap.SeqSetNum(1), &imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{whole}}).Collect()
	if err != nil || len(mails) == 0 {
		return nil, errors.Join(errors.New("cannot fetch the reply"), err)
	}
	return mails[0].FindBodySection(whole), nil
}

// Show prints a mail as a mail client would: the main headers and the plain text.
func Show(out io.Writer, raw []byte) error {
	reader, err := mail.CreateReader(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	part, err := reader.NextPart()
	if err != nil {
		return err
	}
	text, err := io.ReadAll(part.Body)
	if err != nil {
		return err
	}
	for _, name := range []string{"From", "To", "Subject"} {
		value, _ := reader.Header.Text(name)
		fmt.Fprintf(out, "%-8s %s\n", name+":", strings.ReplaceAll(value, `"`, ""))
	}
	_, err = fmt.Fprintf(out, "\n%s\n\n", strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")))
	return err
}
