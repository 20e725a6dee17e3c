package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"
)

// pollWithoutIdle keeps commands quick on a server that cannot announce mail.
const pollWithoutIdle = 10 * time.Second

// IMAP is a logged-in connection, for one goroutine.
type IMAP struct {
	conn   *watchedConn
	client *imapclient.Client
	// changed holds a token once the server has announced new mail.
	changed chan struct{}
}

// DialIMAP connects and logs in.
func DialIMAP(ctx context.Context, server Server) (*IMAP, error) {
	secret, err := server.secret(ctx)
	if err != nil {
		return nil, server.explain("IMAP", err)
	}
	conn, stream, err := server.dial(ctx)
	if err != nil {
		return nil, server.explain("IMAP", err)
	}
	c := &IMAP{conn: conn, changed: make(chan struct{}, 1)}
	options := &imapclient.Options{
		TLSConfig:             server.tlsConfig(),
		UnilateralDataHandler: &imapclient.UnilateralDataHandler{Mailbox: c.noteChange},
	}
	err = conn.within(ctx, func() (err error) {
		if server.Security != SecurityStartTLS {
			c.client = imapclient.New(stream, options)
		} else if c.client, err = imapclient.NewStartTLS(stream, options); err != nil {
			return fmt.Errorf("STARTTLS: %w", err)
		}
		if err := c.client.WaitGreeting(); err != nil {
			return err
		}
		return c.login(server, secret)
	})
	if err != nil {
		conn.Close()
		return nil, server.explain("IMAP", err)
	}
	return c, nil
}

func (c *IMAP) noteChange(data *imapclient.UnilateralDataMailbox) {
	if data.NumMessages != nil {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
}

func (c *IMAP) login(server Server, secret string) error {
	var err error
	switch {
	case server.Username == "":
	case server.Token != nil:
		err = c.client.Authenticate(xoauth2{server.Username, secret})
	case c.client.Caps().Has(imap.AuthCap(sasl.Plain)):
		err = c.client.Authenticate(sasl.NewPlainClient("", server.Username, secret))
	default:
		err = c.client.Login(server.Username, secret).Wait()
	}
	var answer *imap.Error
	if !errors.As(err, &answer) || answer.Type == imap.StatusResponseTypeBye {
		return err
	}
	switch answer.Code { // RFC 5530: these say nothing about the credentials.
	case imap.ResponseCodeUnavailable, imap.ResponseCodeLimit, imap.ResponseCodeInUse, imap.ResponseCodeServerBug:
		return err
	}
	return server.loginRefused(err)
}

// Close says goodbye, without waiting long for an answer.
func (c *IMAP) Close() {
	_ = c.conn.withinTimeout(context.Background(), time.Second, func() error { return c.client.Logout().Wait() })
	c.conn.Close()
	<-c.client.Closed()
}

// Select opens a folder and returns its UIDVALIDITY.
func (c *IMAP) Select(ctx context.Context, folder string, readOnly bool) (validity uint32, err error) {
	err = c.conn.within(ctx, func() error {
		data, err := c.client.Select(folder, &imap.SelectOptions{ReadOnly: readOnly}).Wait()
		if _, refused := errors.AsType[*imap.Error](err); refused && c.client.State() == imap.ConnStateNotAuthenticated {
			return fmt.Errorf("opening the folder %q: %w; the server wants a login, so set username and a password under [imap]", folder, err)
		}
		if err != nil {
			return fmt.Errorf("opening the folder %q: %w", folder, err)
		}
		validity = data.UIDValidity
		return nil
	})
	return validity, err
}

// Wait returns when the selected folder may have new mail, and after the interval at the latest: connections
// die silently, and not every server announces mail.
func (c *IMAP) Wait(ctx context.Context, interval time.Duration) error {
	var idle *imapclient.IdleCommand
	err := c.conn.within(ctx, func() (err error) {
		if c.client.Caps().Has(imap.CapIdle) {
			idle, err = c.client.Idle()
		}
		return err
	})
	if err != nil {
		return err
	}
	if idle == nil {
		interval = min(interval, pollWithoutIdle)
	}
	select {
	case <-c.changed:
	case <-time.After(interval):
	case <-c.client.Closed():
	case <-ctx.Done():
	}
	if idle != nil {
		if err := c.conn.within(ctx, func() error { return errors.Join(idle.Close(), idle.Wait()) }); err != nil {
			return err
		}
	}
	return c.Refresh(ctx)
}

// Refresh lets the server announce new mail, before which some do not show it to a search.
func (c *IMAP) Refresh(ctx context.Context) error {
	return c.conn.within(ctx, func() error { return c.client.Noop().Wait() })
}
