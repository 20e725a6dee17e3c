// Package mailtest has IMAP and SMTP servers in memory that fail on request.
package mailtest

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"nightmail/mailgw/internal/transport"
)

// The only login that the servers know.
const (
	Username = "bot@example.net"
	Password = "open sesame"
)

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Secret is a password or token that never changes.
func Secret(secret string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return secret, nil }
}

// Background runs a function until the test ends, or until stop is called.
func Background(t testing.TB, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		group.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Log keeps what a logger writes.
type Log struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

// Logger writes to the log.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.String()
}

// Count gives the number of times that the log holds a text.
func (l *Log) Count(text string) int { return strings.Count(l.String(), text) }

func listen(t testing.TB) (net.Listener, transport.Server) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	return listener, transport.Server{
		Address: listener.Addr().String(), Security: transport.SecurityNone, Username: Username, Password: Secret(Password),
	}
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}
func (quiet) Println(...any)        {}
