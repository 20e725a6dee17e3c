package mailgw

import (
	"bytes"
	"context"
	"slices"
	"time"

	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/transport"
)

// sampleSearch is how many of the newest mails CheckIMAP looks through.
const sampleSearch = 200

// Sample is a mail in the mailbox, and what would become of it.
type Sample struct {
	From, Subject string
	Arrived       time.Time
	Inspection    Inspection
}

// CheckSMTP logs in, and sends nothing. An error names its cure where there is one.
func (a Account) CheckSMTP(ctx context.Context) error {
	client, err := transport.DialSMTP(ctx, a.SMTP)
	if err == nil {
		client.Close()
	}
	return err
}

// CheckIMAP logs in, and judges the newest mail whose From address the policy allows. It changes nothing, not
// even a flag. The sample is nil if there is no such mail among the newest 200.
func (a Account) CheckIMAP(ctx context.Context, policy Policy) (*Sample, error) {
	client, err := transport.DialIMAP(ctx, a.IMAP)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	headers, err := newestHeaders(ctx, client, a.folder())
	if err != nil {
		return nil, err
	}
	rules := policy.rules()
	for _, header := range slices.Backward(headers) {
		m := message.Parse(header.Raw)
		if !rules.Allows(m.From) || rules.IsBot(m.From) {
			continue
		}
		whole, err := client.Fetch(ctx, []transport.Mail{header}, message.MaxBytes)
		if err != nil {
			return nil, err
		}
		if len(whole) == 1 && !whole[0].Oversize {
			inspection, err := Inspect(ctx, bytes.NewReader(whole[0].Raw), policy)
			return &Sample{From: m.From.Address, Subject: m.Subject, Arrived: header.Arrived, Inspection: inspection}, err
		}
	}
	return nil, nil
}

func newestHeaders(ctx context.Context, client *transport.IMAP, folder string) ([]transport.Mail, error) {
	if _, err := client.Select(ctx, folder, true); err != nil {
		return nil, err
	}
	uids, err := client.Search(ctx, transport.Query{})
	if err != nil {
		return nil, err
	}
	mails, err := client.Describe(ctx, uids[max(0, len(uids)-sampleSearch):])
	if err != nil {
		return nil, err
	}
	return client.Fetch(ctx, mails, 0)
}
