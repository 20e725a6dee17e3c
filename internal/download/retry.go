package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	// maxFailures in a row, with nothing gained between them, end a request. The pauses add up to about a minute.
	maxFailures = 9
	firstPause  = 200 * time.Millisecond
	maxPause    = 30 * time.Second
	// A network that worked and then vanished gets about half an hour to come back, and one that never did, a second.
	maxOutages      = 80
	maxFirstOutages = 3
	// maxThrottles and maxWait allow for many of the Hub's five-minute quota windows.
	maxThrottles = 30
	maxWait      = 10 * time.Minute
	// stallAfter ends a connection on which nothing arrives.
	stallAfter = time.Minute
	warnEvery  = 10 * time.Minute
)

// permanent is an error that trying again would not cure.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// delayed is a failure for which the server may have named a wait.
type delayed struct {
	error
	wait time.Duration
}

// throttled is a spent quota, which holds back every request.
type throttled delayed

// outage is a server that cannot be reached at all.
type outage struct{ error }

var errStalled = fmt.Errorf("nothing arrived for %v", stallAfter)

func connectionError(host string, err error) error {
	var certificate *tls.CertificateVerificationError
	var network *net.OpError
	switch {
	case errors.As(err, &certificate):
		return permanent{fmt.Errorf("%s cannot be trusted: %w", host, err)}
	case errors.As(err, &network) && (network.Op == "dial" || network.Op == "proxyconnect"):
		return outage{fmt.Errorf("cannot reach %s (%w): check the network and HF_ENDPOINT", host, err)}
	}
	return err
}

var quotaPattern = regexp.MustCompile(`\br=0\s*;\s*t=(\d{1,9})`)

// waitOf returns how long a response asks its client to wait, or zero.
func waitOf(header http.Header) (wait time.Duration) {
	after := header.Get("Retry-After")
	if match := quotaPattern.FindStringSubmatch(header.Get("RateLimit")); match != nil {
		seconds, _ := strconv.Atoi(match[1])
		wait = time.Duration(seconds+1) * time.Second
	} else if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		wait = time.Until(date)
	}
	return min(max(wait, 0), maxWait)
}

// attempt is one try at a request.
type attempt struct {
	ctx context.Context
	// gained is set once the try has brought the request nearer to its end.
	gained bool
	stall  *time.Timer
}

// body returns a reader whose every delivery postpones the stall.
func (a *attempt) body(response *http.Response) io.Reader {
	return watchedReader{response.Body, a.stall}
}

type watchedReader struct {
	io.Reader
	stall *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	// The time between reads is the disk's, not the network's.
	r.stall.Reset(stallAfter)
	defer r.stall.Stop()
	return r.Reader.Read(p)
}

func try(ctx context.Context, do func(*attempt) error) (gained bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	a := &attempt{ctx: ctx, stall: time.AfterFunc(stallAfter, func() { cancel(errStalled) })}
	defer a.stall.Stop()
	if err = do(a); err != nil && errors.Is(context.Cause(ctx), errStalled) {
		err = errStalled
	}
	return a.gained, err
}

// retry calls do until it succeeds, fails for good, or has gained nothing for too long.
func (h *Hub) retry(ctx context.Context, do func(*attempt) error) error {
	var p patience
	for pause := time.Duration(0); ; {
		if err := h.wait(ctx, pause); err != nil {
			return err
		}
		gained, err := try(ctx, do)
		if err == nil || errors.As(err, new(permanent)) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if gained {
			p, pause = patience{}, 0
			continue
		}
		var again bool
		if pause, again = h.pauseAfter(err, &p); !again {
			return fmt.Errorf("%w (tried %d times)", err, p.tries())
		}
	}
}

// patience counts the failures since the last gain.
type patience struct{ failures, outages, throttles int }

func (p patience) tries() int { return p.failures + p.outages + p.throttles }

func (h *Hub) pauseAfter(err error, p *patience) (pause time.Duration, again bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pause = min(firstPause<<min(p.tries(), 10), maxPause)
	pause -= rand.N(pause / 4)
	var quota throttled
	var delay delayed
	switch {
	case errors.As(err, &quota):
		p.throttles++
		pause, again = max(pause, quota.wait), p.throttles < maxThrottles
		if until := time.Now().Add(quota.wait); until.After(h.notBefore) {
			h.notBefore = until
		}
	case errors.As(err, new(outage)):
		p.outages++
		again = p.outages < maxFirstOutages || h.reached && p.outages < maxOutages
	default:
		p.failures++
		if again = p.failures < maxFailures; errors.As(err, &delay) {
			pause = max(pause, delay.wait)
		}
	}
	if again && pause >= 5*time.Second && time.Since(h.warnedAt) >= warnEvery {
		h.warnedAt = time.Now()
		h.logger.Warn("the download is waiting to try again", "wait", pause.Round(time.Second), "error", err)
	}
	return pause, again
}

// wait sleeps for the pause, or until the quota returns if that is later.
func (h *Hub) wait(ctx context.Context, pause time.Duration) error {
	h.mu.Lock()
	pause = max(pause, time.Until(h.notBefore))
	h.mu.Unlock()
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
