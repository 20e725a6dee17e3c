package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// finalDotTimeouts stretches the wait for the verdict on a mail: giving up early makes duplicates
// (RFC 5321, 4.5.3.2.6).
const finalDotTimeouts = 10

var (
	// ErrPermanent marks a mail that the server will never take.
	ErrPermanent = errors.New("refused for good")
	// ErrDeferred marks a mail that the server put off, while it may well take others.
	ErrDeferred = errors.New("put off")
	// ErrUncertain marks a mail that the server may or may not have taken.
	ErrUncertain = errors.New("no answer to the end of the mail")
)

// AboutTheMail tells those three from trouble with the connection or the account.
func AboutTheMail(err error) bool {
	return errors.Is(err, ErrPermanent) || errors.Is(err, ErrDeferred) || errors.Is(err, ErrUncertain)
}

// SMTP is a logged-in connection, for one goroutine. After an error from Send it can only be closed.
type SMTP struct {
	conn   *watchedConn
	client *smtp.Client
}

// DialSMTP connects and logs in.
func DialSMTP(ctx context.Context, server Server) (*SMTP, error) {
	secret, err := server.secret(ctx)
	if err != nil {
		return nil, server.explain("SMTP", err)
	}
	conn, stream, err := server.dial(ctx)
	if err != nil {
		return nil, server.explain("SMTP", err)
	}
	c := &SMTP{conn: conn}
	err = conn.within(ctx, func() (err error) {
		if server.Security != SecurityStartTLS {
			c.client = smtp.NewClient(stream)
		} else if c.client, err = smtp.NewClientStartTLS(stream, server.tlsConfig()); err != nil {
			return err
		}
		if err := c.client.Hello("localhost"); err != nil {
			return err
		}
		return c.login(server, secret)
	})
	if err != nil {
		conn.Close()
		return nil, server.explain("SMTP", err)
	}
	return c, nil
}

func (c *SMTP) login(server Server, secret string) error {
	var err error
	switch offered, _ := c.client.Extension("AUTH"); {
	case server.Username == "":
	case !offered:
		return errors.New("it offers no login here; use its submission port (465 or 587), or leave username out")
	case server.Token != nil:
		err = c.client.Auth(xoauth2{server.Username, secret})
	case !c.client.SupportsAuth(sasl.Plain) && c.client.SupportsAuth(sasl.Login):
		err = c.client.Auth(sasl.NewLoginClient(server.Username, secret))
	default:
		err = c.client.Auth(sasl.NewPlainClient("", server.Username, secret))
	}
	var answer *smtp.SMTPError
	if errors.As(err, &answer) && !answer.Temporary() {
		return server.loginRefused(err)
	}
	return err
}

// Close says goodbye, without waiting long for an answer.
func (c *SMTP) Close() {
	_ = c.conn.withinTimeout(context.Background(), time.Second, c.client.Quit)
	c.conn.Close()
}

// Rejection is one recipient that the server did not take. Err is ErrPermanent or ErrDeferred.
type Rejection struct {
	Recipient string
	Err       error
}

// Send submits a mail to the recipients that the server takes, and returns the others. With a nil error, all
// but those have it. beforeDot runs at the last moment when the mail is certainly not sent; its error calls the
// mail off.
func (c *SMTP) Send(ctx context.Context, from string, to []string, raw []byte, beforeDot func() error) ([]Rejection, error) {
	var (
		rejections []Rejection
		data       *smtp.DataCommand
	)
	err := c.conn.within(ctx, func() (err error) {
		if rejections, err = c.address(from, to, raw); err != nil {
			return err
		}
		if len(rejections) == len(to) {
			return c.client.Reset()
		}
		if data, err = c.client.Data(); err != nil {
			return classify(err)
		}
		_, err = data.Write(raw)
		return err
	})
	if err != nil || data == nil {
		return rejections, err
	}
	if err := beforeDot(); err != nil {
		// Any further command would first end the data, and so send the mail.
		c.conn.Close()
		return rejections, err
	}
	return rejections, c.finalDot(ctx, data)
}

// TakesUTF8 reports whether addresses may be other than ASCII, in the envelope and in the header.
func (c *SMTP) TakesUTF8() bool {
	offered, _ := c.client.Extension("SMTPUTF8")
	return offered
}

// address gives the envelope.
func (c *SMTP) address(from string, to []string, raw []byte) ([]Rejection, error) {
	size := len(raw)
	if limit, _ := c.client.MaxMessageSize(); limit > 0 && size > limit {
		return nil, fmt.Errorf("%w: the mail has %d bytes and the server takes %d", ErrPermanent, size, limit)
	}
	international := c.TakesUTF8()
	noInternational := fmt.Errorf("%w: the server takes only ASCII addresses (no SMTPUTF8)", ErrPermanent)
	if needsUTF8(from) && !international {
		return nil, noInternational
	}
	// On a retry the header may name more people than the envelope.
	needed := needsUTF8(from) || slices.ContainsFunc(to, needsUTF8) || utf8.RuneCount(raw) != size
	options := &smtp.MailOptions{Size: int64(size), UTF8: international && needed}
	if err := c.client.Mail(from, options); err != nil {
		return nil, classify(err)
	}
	var rejections []Rejection
	for _, recipient := range to {
		err := noInternational
		if international || !needsUTF8(recipient) {
			err = classify(c.client.Rcpt(recipient, nil))
		}
		if AboutTheMail(err) {
			rejections = append(rejections, Rejection{recipient, err})
		} else if err != nil {
			return nil, err
		}
	}
	return rejections, nil
}

func (c *SMTP) finalDot(ctx context.Context, data *smtp.DataCommand) error {
	err := c.conn.withinTimeout(ctx, finalDotTimeouts*c.conn.timeout, data.Close)
	var answer *smtp.SMTPError
	if err != nil && !errors.As(err, &answer) {
		return fmt.Errorf("%w: %w", ErrUncertain, err)
	}
	return classify(err)
}

// classify tells an answer about this mail from trouble with the server or the account.
func classify(err error) error {
	var answer *smtp.SMTPError
	switch {
	case !errors.As(err, &answer), answer.Code == 421:
		return err
	case answer.Code == 530:
		return fmt.Errorf("%w (%w); set smtp.username and a password, over TLS", ErrLogin, err)
	case answer.Temporary(),
		answer.EnhancedCode == smtp.EnhancedCode{5, 5, 3}, // Too many recipients for one go (RFC 5321, 4.5.3.1.10).
		answer.EnhancedCode == smtp.EnhancedCode{5, 4, 5}: // Gmail's daily quota, which comes back.
		return fmt.Errorf("%w: %w", ErrDeferred, err)
	}
	return fmt.Errorf("%w: %w", ErrPermanent, err)
}

func needsUTF8(address string) bool { return utf8.RuneCountInString(address) != len(address) }
