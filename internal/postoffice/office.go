// Package postoffice is a mail server for one site: SMTP submission and IMAP for its own users and the bot.
// It delivers to nobody else, and never dials out.
package postoffice

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"nightmail/internal/bytesize"
	"nightmail/internal/postoffice/mailstore"
)

const (
	maxMessageBytes = 64 * bytesize.MiB
	maxRecipients   = 200
	// maxConnections is for each of the two protocols.
	maxConnections = 1000
)

// Options needs only Dir and Bot.
type Options struct {
	// Dir holds the database and the generated certificate.
	Dir string
	// Bot is the bot's address, in lower case. Its domain completes a login that has none.
	Bot string
	// IMAPListen and SMTPListen are host:port. Empty picks a free port on loopback.
	IMAPListen, SMTPListen string
	// ImplicitTLS starts connections with TLS. Otherwise STARTTLS is offered, and required except on loopback.
	ImplicitTLS bool
	// CertFile and KeyFile are empty for a generated certificate.
	CertFile, KeyFile string

	// BlameDisk, if set, is told when the disk fails, and logs that in the post office's place if it returns true.
	BlameDisk func(error) bool

	Logger *slog.Logger
	Now    func() time.Time
}

// Office is a running post office. Its exported fields tell a client on this computer how to reach it.
type Office struct {
	IMAPAddress, SMTPAddress string
	CertFile                 string
	// CertificateSHA256 is the certificate's fingerprint, in hex.
	CertificateSHA256 string
	// BotPassword is new at each start, and stored nowhere.
	BotPassword string
	// Store is for adding users.
	Store *mailstore.Store

	bot       mailstore.User
	logger    *slog.Logger
	now       func() time.Time
	throttle  throttle
	faults    faults
	blameDisk func(error) bool

	closers []io.Closer
	serving sync.WaitGroup
	// running ends when Close is called.
	running context.Context
	stop    context.CancelFunc
}

// Start opens the mail store and listens. The caller must Close the result.
func Start(options Options) (*Office, error) {
	store, err := mailstore.Open(options.Dir)
	if err != nil {
		return nil, err
	}
	o := &Office{BotPassword: rand.Text(), Store: store, logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), now: options.Now}
	o.blameDisk = options.BlameDisk
	o.running, o.stop = context.WithCancel(context.Background())
	if o.now == nil {
		o.now = time.Now
	}
	if err := o.start(options); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *Office) start(options Options) error {
	imapListener, err := o.listen("imap_listen", options.IMAPListen)
	if err != nil {
		return err
	}
	smtpListener, err := o.listen("smtp_listen", options.SMTPListen)
	if err != nil {
		return err
	}
	o.IMAPAddress, o.SMTPAddress = dialAddress(imapListener), dialAddress(smtpListener)
	if o.bot, err = o.Store.Bot(untagged(options.Bot)); err != nil {
		return err
	}
	certificate, err := o.certificate(options)
	if err != nil {
		return err
	}
	fingerprint := sha256.Sum256(certificate.Certificate[0])
	o.CertificateSHA256 = hex.EncodeToString(fingerprint[:])
	tlsConfig := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}

	o.sweep()
	o.serving.Go(o.sweepHourly)
	if options.ImplicitTLS {
		imapListener, smtpListener = tls.NewListener(imapListener, tlsConfig), tls.NewListener(smtpListener, tlsConfig)
	}
	o.serve(o.imapServer(tlsConfig, isLoopback(imapListener)), imapListener)
	o.serve(o.smtpServer(tlsConfig, isLoopback(smtpListener)), smtpListener)
	return nil
}

func (o *Office) listen(key, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("the post office cannot listen: %w: stop what uses that port, or change postoffice.%s", err, key)
	}
	listener = netutil.LimitListener(listener, maxConnections)
	o.closers = append(o.closers, listener)
	return listener, nil
}

func isLoopback(listener net.Listener) bool {
	return listener.Addr().(*net.TCPAddr).IP.IsLoopback()
}

func dialAddress(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

type server interface {
	Serve(net.Listener) error
	io.Closer
}

func (o *Office) serve(s server, listener net.Listener) {
	o.closers = append(o.closers, s)
	o.serving.Go(func() {
		if err := s.Serve(listener); err != nil && o.running.Err() == nil {
			o.logger.Error("the post office stopped listening", "address", listener.Addr(), "error", err)
		}
	})
}

// Close drops all connections. Mail that was accepted is on disk.
func (o *Office) Close() error {
	o.stop()
	for _, closer := range o.closers {
		// A server closes its listener a second time, and says so.
		_ = closer.Close()
	}
	o.serving.Wait()
	return o.Store.Close()
}
