package drives

import (
	"math"
	"sync"
	"time"
)

const (
	// Depth is the number of reads that a drive has in progress, each on a thread. With pieces of PieceBytes
	// that keeps it busy while a thread waits for a core, and still finishes blocks in the order asked.
	Depth = 4
	// PieceBytes is the largest useful piece.
	PieceBytes = 6 << 20

	// assumedRate stands until a drive has read something.
	assumedRate = 1e9
	// A drive's rate forgets the past over this many bytes, or this much busy time if that comes sooner.
	rateBytes   = 64 << 20
	rateSeconds = 0.25
	// retryAfter is how long a failing or slow drive is passed over before it gets another chance.
	retryAfter = 2 * time.Second
	// warnEvery keeps a drive that fails now and then from flooding the log.
	warnEvery = 10 * time.Minute
)

// Stats describes a drive since the scheduler started.
type Stats struct {
	BytesRead int64
	// BytesPerSecond is the recent rate while busy, or zero before the first read.
	BytesPerSecond float64
	Busy           time.Duration
	Errors         int64
	LastError      string
}

type drive struct {
	queues      [Priorities]queue
	flights     [Depth]flight
	flyingBytes int64
	wake        sync.Cond

	// progress is when the drive last finished a piece, or started after a rest.
	progress                   time.Time
	recentBytes, recentSeconds float64
	failedAt                   time.Time // zero while it works
	warnedAt                   time.Time
	warnedOfFailure            bool
	stats                      Stats
}

// rate estimates bytes a second. It falls for as long as the drive finishes nothing.
func (d *drive) rate(now time.Time) float64 {
	rate := d.stats.BytesPerSecond
	if rate == 0 {
		rate = assumedRate
	}
	if stalled := now.Sub(d.progress).Seconds(); d.flyingBytes > 0 && stalled > 0 {
		rate = min(rate, float64(d.flyingBytes)/stalled)
	}
	return rate
}

// backlog is what the drive reads before a new piece of a priority.
func (d *drive) backlog(priority Priority) int64 {
	bytes := d.flyingBytes
	for p := range priority + 1 {
		bytes += d.queues[p].bytes
	}
	return bytes
}

// finish estimates the seconds until the drive would have read that many more bytes.
func (d *drive) finish(priority Priority, bytes int64, now time.Time) float64 {
	seconds := float64(d.backlog(priority)+bytes) / d.rate(now)
	if d.failing(now) {
		seconds += time.Hour.Seconds()
	}
	return seconds
}

func (d *drive) failing(now time.Time) bool {
	return !d.failedAt.IsZero() && now.Sub(d.failedAt) < retryAfter
}

// neglected reports that what is known of the drive's speed is out of date.
func (d *drive) neglected(now time.Time) bool {
	return d.backlog(Idle) == 0 && now.Sub(d.progress) >= retryAfter
}

func (d *drive) start(worker int, p *Piece, now time.Time) {
	if d.flyingBytes == 0 {
		if now.Sub(d.progress) >= retryAfter {
			d.recentBytes, d.recentSeconds = 0, 0
		}
		d.progress = now
	}
	d.flyingBytes += p.Length
	d.flights[worker] = flight{piece: p, bytes: p.Length, started: now, expected: float64(d.flyingBytes) / d.rate(now)}
}

func (d *drive) land(worker int, succeeded bool, now time.Time) {
	bytes := d.flights[worker].bytes
	d.flights[worker] = flight{}
	d.flyingBytes -= bytes
	d.stats.Busy += now.Sub(d.progress)
	if succeeded {
		seconds := now.Sub(d.progress).Seconds()
		// Counting the bytes that it should have read shows a sudden slowing at once.
		keep := math.Exp(-max(float64(bytes)/rateBytes, seconds*d.stats.BytesPerSecond/rateBytes, seconds/rateSeconds))
		d.recentBytes = d.recentBytes*keep + float64(bytes)
		d.recentSeconds = d.recentSeconds*keep + seconds
		if d.recentSeconds > 0 {
			d.stats.BytesPerSecond = d.recentBytes / d.recentSeconds
		}
		d.stats.BytesRead += bytes
	}
	d.progress = now
}
