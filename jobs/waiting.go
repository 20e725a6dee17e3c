package jobs

import (
	"context"
	"sync"
	"time"
)

// signal tells any number of goroutines that something has changed.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next gives a channel that the next raise closes. Take it before reading what may change.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

func raised(next <-chan struct{}) bool {
	select {
	case <-next:
		return true
	default:
		return false
	}
}

// sleep waits for the duration or for wake, and reports whether the context is still alive.
func sleep(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
	return ctx.Err() == nil
}

// outlive gives a context that ends so long after its parent, so that work in hand can be finished.
func outlive(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		sleep(ctx, grace, nil)
		cancel()
	})
	return ctx, func() { stop(); cancel() }
}

// backoff doubles from a second with each failure, up to a limit.
func backoff(failures int, limit time.Duration) time.Duration {
	return min(time.Second<<min(max(failures-1, 0), 20), limit)
}
