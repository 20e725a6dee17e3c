package mailservers

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// Submit logs in as a user and sends a mail to everyone in its To, Cc and Bcc.
func (s *Servers) Submit(t testing.TB, user, raw string) {
	t.Helper()
	client, err := smtp.DialTLS(s.SMTPS, s.TLS)
	must(t, err)
	defer client.Close()
	must(t, client.Auth(sasl.NewPlainClient("", user, Password)))
	must(t, client.SendMail(user, recipients(t, raw), strings.NewReader(raw)))
}

// SendFromOutside delivers a mail as another server would, one that proves nothing about the sender.
func (s *Servers) SendFromOutside(t testing.TB, from, raw string) {
	t.Helper()
	client, err := smtp.Dial(s.MX)
	must(t, err)
	defer client.Close()
	must(t, client.SendMail(from, recipients(t, raw), strings.NewReader(raw)))
}

func recipients(t testing.TB, raw string) []string {
	t.Helper()
	message, err := mail.ReadMessage(strings.NewReader(raw))
	must(t, err)
	var all []string
	for _, field := range []string{"To", "Cc", "Bcc"} {
		list, _ := message.Header.AddressList(field)
		for _, address := range list {
			all = append(all, address.Address)
		}
	}
	return all
}

// Login opens an IMAP connection that closes with the test.
func (s *Servers) Login(t testing.TB, user string) *imapclient.Client {
	t.Helper()
	conn, err := tls.Dial("tcp", s.IMAPS, s.TLS)
	must(t, err)
	client := imapclient.New(conn, nil)
	t.Cleanup(func() { client.Close() })
	must(t, client.Login(user, Password).Wait())
	return client
}

// Await waits until a user's folder holds at least count mails, and returns all, oldest first and still unread.
func (s *Servers) Await(t testing.TB, user, folder string, count int) [][]byte {
	t.Helper()
	client := s.Login(t, user)
	defer client.Close()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(25 * time.Millisecond) {
		mails, err := readFolder(client, folder)
		must(t, err)
		if len(mails) >= count {
			return mails
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s has %d mails in %s, want %d:\n%s", user, len(mails), folder, count, bytes.Join(mails, []byte("\n----\n")))
		}
	}
}

func readFolder(client *imapclient.Client, folder string) ([][]byte, error) {
	selected, err := client.Select(folder, &imap.SelectOptions{ReadOnly: true}).Wait()
	if err != nil || selected.NumMessages == 0 {
		return nil, err
	}
	options := &imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{{Peek: true}}}
	found, err := client.Fetch(imap.SeqSet{{Start: 1, Stop: selected.NumMessages}}, options).Collect()
	var mails [][]byte
	for _, m := range found {
		if len(m.BodySection) == 0 {
			return nil, fmt.Errorf("mail %d: %w", m.SeqNum, io.ErrUnexpectedEOF)
		}
		mails = append(mails, m.BodySection[0].Bytes)
	}
	return mails, err
}
