package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

// ErrStalled marks a server that stopped answering.
var ErrStalled = errors.New("the server stopped answering")

// progressBytes must move in each timeout. It lets a large mail take its time on a slow line, while keep-alives
// alone do not count as an answer.
const progressBytes = 4096

// watchedConn closes itself when an exchange stalls. The protocol libraries set and clear the connection's own
// deadlines as they please, and leave some waits without any.
type watchedConn struct {
	net.Conn
	timeout time.Duration
	moved   atomic.Int64
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.moved.Add(int64(n))
	return n, err
}

func (c *watchedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.moved.Add(int64(n))
	return n, err
}

// within runs one exchange with the server.
func (c *watchedConn) within(ctx context.Context, exchange func() error) error {
	return c.withinTimeout(ctx, c.timeout, exchange)
}

func (c *watchedConn) withinTimeout(ctx context.Context, timeout time.Duration, exchange func() error) error {
	done, cause := make(chan struct{}), make(chan error, 1)
	before := c.moved.Load()
	go func() {
		err := c.watch(ctx, timeout, before, done)
		if err != nil {
			c.Close()
		}
		cause <- err
	}()
	err := exchange()
	close(done)
	if why := <-cause; why != nil && err != nil {
		return why
	}
	return err
}

func (c *watchedConn) watch(ctx context.Context, timeout time.Duration, before int64, done <-chan struct{}) error {
	ticker := time.NewTicker(timeout)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			moved := c.moved.Load()
			if moved-before < progressBytes {
				return fmt.Errorf("%w for %v", ErrStalled, timeout)
			}
			before = moved
		}
	}
}
