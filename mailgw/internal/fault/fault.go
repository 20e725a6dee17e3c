// Package fault paces the retries of something that keeps failing, and keeps the log to one line meanwhile.
package fault

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"nightmail/mailgw/internal/transport"
)

// The first and the longest pause. Providers lock an account after a few refused logins.
const (
	firstPause, longestPause           = 500 * time.Millisecond, 30 * time.Second
	firstLoginPause, longestLoginPause = 2 * time.Minute, time.Hour
)

// Tracker follows one activity, for one goroutine.
type Tracker struct {
	Logger *slog.Logger
	// Broken and Mended are the log's messages.
	Broken, Mended string
	// Explained, if set, reports whether the cause of an error is in the log already.
	Explained func(error) bool

	failures, refusals int
	logged             bool
}

// Failed returns how long to pause. It logs the first unexplained failure, and the first refused login.
func (t *Tracker) Failed(err error) time.Duration {
	refused := errors.Is(err, transport.ErrLogin)
	explained := t.Explained != nil && t.Explained(err)
	if !t.logged && !explained || refused && t.refusals == 0 {
		t.logged = true
		t.Logger.Error(t.Broken, "error", err)
	}
	t.failures++
	if refused {
		t.refusals++
		return LoginPause(t.refusals)
	}
	return Pause(t.failures)
}

// Worked ends a run of failures.
func (t *Tracker) Worked() {
	if t.logged {
		t.Logger.Info(t.Mended)
	}
	t.failures, t.refusals, t.logged = 0, 0, false
}

// Pause gives the pause after so many failures in a row.
func Pause(failures int) time.Duration { return Doubling(firstPause, longestPause, failures) }

// LoginPause gives the pause after so many refused logins in a row.
func LoginPause(refusals int) time.Duration {
	return Doubling(firstLoginPause, longestLoginPause, refusals)
}

// Doubling gives the pause after so many failures in a row.
func Doubling(first, longest time.Duration, failures int) time.Duration {
	return min(longest, first<<min(max(failures-1, 0), 16))
}

// Sleep reports false if the context ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
