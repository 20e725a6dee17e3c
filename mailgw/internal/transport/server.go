// Package transport speaks IMAP and SMTP as a client. Every wait has a deadline and ends with its context,
// and errors name their cure where there is one.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// The ways to secure a connection.
const (
	SecurityTLS      = "tls"
	SecurityStartTLS = "starttls"
	SecurityNone     = "none"
)

const defaultTimeout = 30 * time.Second

// ErrLogin marks credentials that the server refused. Trying them again soon may lock the account.
var ErrLogin = errors.New("the server refused the login")

// otherGreeting matches what the IMAP and SMTP clients say of a first line that is not theirs. Neither has a type for it.
var otherGreeting = regexp.MustCompile(`unknown tag|in response-tagged|short response|invalid response code`)

// Server says how to reach and log in to a mail server.
type Server struct {
	// Address is host:port.
	Address string
	// Security is "tls" (the default), "starttls" or, for loopback only, "none".
	Security string
	// TLS, if set, replaces verification against the system's roots.
	TLS *tls.Config
	// Username is empty for no login.
	Username string
	// Password or Token (for XOAUTH2) is asked for at each login.
	Password, Token func(context.Context) (string, error)
	// Timeout is how long the server may stay silent. Zero means 30 seconds.
	Timeout time.Duration
}

// Validate finds the mistakes that need no connection.
func (s Server) Validate() error {
	host, _, err := net.SplitHostPort(s.Address)
	if err != nil {
		return fmt.Errorf("server %q is not host:port", s.Address)
	}
	switch s.Security {
	case "", SecurityTLS, SecurityStartTLS:
	case SecurityNone:
		if !isLoopback(host) {
			return fmt.Errorf(`security "none" is for loopback only; use "tls" or "starttls" for %s`, host)
		}
	default:
		return fmt.Errorf(`security %q is not "tls", "starttls" or "none"`, s.Security)
	}
	if s.Username != "" && s.Password == nil && s.Token == nil {
		return fmt.Errorf("user %s has no password", s.Username)
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (s Server) tlsConfig() *tls.Config {
	config := &tls.Config{}
	if s.TLS != nil {
		config = s.TLS.Clone()
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(s.Address)
	}
	return config
}

// dial returns the watched TCP connection, and the stream to speak on: TLS over it, or itself.
func (s Server) dial(ctx context.Context) (*watchedConn, net.Conn, error) {
	if err := s.Validate(); err != nil {
		return nil, nil, err
	}
	dialer := net.Dialer{Timeout: cmp.Or(s.Timeout, defaultTimeout)}
	tcp, err := dialer.DialContext(ctx, "tcp", s.Address)
	if err != nil {
		return nil, nil, err
	}
	conn := &watchedConn{Conn: tcp, timeout: dialer.Timeout}
	if s.Security == SecurityStartTLS || s.Security == SecurityNone {
		return conn, conn, nil
	}
	stream := tls.Client(conn, s.tlsConfig())
	if err := conn.within(ctx, stream.Handshake); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, stream, nil
}

// explain names the server in an error from connecting, and adds the likely cure.
func (s Server) explain(protocol string, err error) error {
	var (
		certificate *tls.CertificateVerificationError
		record      tls.RecordHeaderError
		lookup      *net.DNSError
		cure        string
	)
	switch {
	case errors.Is(err, ErrLogin) && s.Token != nil:
		cure = "; run 'nightmail login' again"
	case errors.Is(err, ErrLogin):
		cure = "; check the username and password (most providers want an app password)"
	case errors.As(err, &certificate):
		cure = "; check the server's name, or set ca_file or certificate_sha256 for a private certificate"
	case errors.As(err, &record):
		cure = `; this port does not start with TLS, so try security = "starttls" or another port`
	case errors.As(err, &lookup):
		cure = "; check the server's name and the network"
	case errors.Is(err, syscall.ECONNREFUSED):
		cure = "; check the port, and that the server runs"
	case otherGreeting.MatchString(err.Error()):
		cure = "; that port speaks another protocol: IMAP is usually on 993 or 143, and SMTP on 465 or 587"
	case s.Security != SecurityStartTLS && s.Security != SecurityNone:
	case errors.Is(err, ErrStalled), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		cure = `; if this port starts with TLS, set security = "tls"`
	}
	return fmt.Errorf("%s server %s: %w%s", protocol, s.Address, err, cure)
}
