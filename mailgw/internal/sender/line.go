package sender

import (
	"context"
	"errors"
	"sync"
	"time"

	"nightmail/mailgw/internal/fault"
	"nightmail/mailgw/internal/transport"
)

// linger lets a run of mails share one login, and is too short for a connection or a token to go stale.
const linger = 2 * time.Second

// line is a connection that is made when needed. The outbox retries each mail by itself, so the line remembers a
// refused login for all of them.
type line[C interface {
	comparable
	Close()
}] struct {
	server transport.Server
	dial   func(context.Context, transport.Server) (C, error)
	now    func() time.Time

	mutex  sync.Mutex
	client C
	idle   *time.Timer

	refusal  error
	refusals int
	retry    time.Time
}

func (l *line[C]) use(ctx context.Context, work func(C) error) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.refusal != nil && l.now().Before(l.retry) {
		return l.refusal
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	var none C
	reused := l.client != none
	err := l.attempt(ctx, work)
	if reused && err != nil && !transport.AboutTheMail(err) {
		// Servers end connections when they please, which is no failure yet.
		err = l.attempt(ctx, work)
	}
	if err == nil {
		l.refusal, l.refusals = nil, 0
		l.idle = time.AfterFunc(linger, l.hangUp)
		return nil
	}
	if errors.Is(err, transport.ErrLogin) {
		l.refusals++
		l.refusal, l.retry = err, l.now().Add(fault.LoginPause(l.refusals))
	}
	return err
}

func (l *line[C]) attempt(ctx context.Context, work func(C) error) (err error) {
	var none C
	if l.client == none {
		if l.client, err = l.dial(ctx, l.server); err != nil {
			return err
		}
	}
	if err = work(l.client); err != nil {
		l.disconnect()
	}
	return err
}

func (l *line[C]) disconnect() {
	var none C
	if l.client != none {
		l.client.Close()
		l.client = none
	}
}

func (l *line[C]) hangUp() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.disconnect()
}
