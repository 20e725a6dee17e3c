// Package progress shows how far long work has got: as a bar on a terminal, and as a line now and then elsewhere.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"nightmail/internal/bytesize"
)

const (
	redrawEvery = 200 * time.Millisecond
	lineEvery   = 30 * time.Second
	// rateWindow is how far back the rate looks, so that time left follows a changing connection.
	rateWindow = time.Minute
	barWidth   = 24
)

// Bytes is the unit of sizes. Any other unit, such as "tokens", is shown as a count.
const Bytes = "bytes"

// Bar is safe for any goroutine. Work that ends quickly shows nothing.
type Bar struct {
	out         io.Writer
	label, unit string
	columns     func() int // nil unless out is a terminal
	stop        func()

	mu          sync.Mutex
	done, total int64
	history     []mark
	shown       bool
}

type mark struct {
	at   time.Time
	done int64
}

// New starts a bar, which must be closed. A total of zero is unknown, and shows nothing until Set gives one.
func New(out io.Writer, label string, total int64, unit string) *Bar {
	b := &Bar{out: out, label: label, unit: unit, total: total}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		b.columns = func() int {
			if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
				return columns
			}
			return 80
		}
	}
	b.start()
	return b
}

func (b *Bar) start() {
	every := lineEvery
	if b.columns != nil {
		every = redrawEvery
	}
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
				b.show(false)
			}
		}
	})
	b.stop = sync.OnceFunc(func() {
		close(quit)
		running.Wait()
		b.show(true)
	})
}

// Set gives the work done and the total. The rate is timed from the first call, so resumed work does not inflate it.
func (b *Bar) Set(done, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done, b.total = done, total
	if b.history == nil {
		b.history = []mark{{time.Now(), done}}
	}
}

// Add counts more work as done.
func (b *Bar) Add(n int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done += n; b.history == nil {
		b.history = []mark{{time.Now(), b.done}}
	}
}

// Close leaves the last state on its own line, if anything was shown. It may be called again.
func (b *Bar) Close() { b.stop() }

func (b *Bar) show(last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total <= 0 || last && !b.shown {
		return
	}
	b.shown = true
	fraction := min(max(float64(b.done)/float64(b.total), 0), 1)
	figures := fmt.Sprintf("%3d%% %s", int(fraction*100), b.figures(time.Now(), last))
	if b.columns == nil {
		fmt.Fprintf(b.out, "%s: %s\n", b.label, strings.TrimSpace(figures))
		return
	}
	// A line that wraps cannot be redrawn.
	room := b.columns() - 1
	line := b.label + " "
	if width := min(barWidth, room-len(line)-len(figures)-3); width >= 8 {
		filled := int(fraction * float64(width))
		line += "[" + strings.Repeat("=", filled) + strings.Repeat(" ", width-filled) + "] "
	}
	fmt.Fprintf(b.out, "\r%.*s\x1b[K", room, line+figures)
	if last {
		fmt.Fprintln(b.out)
	}
}

func (b *Bar) figures(now time.Time, last bool) string {
	text := fmt.Sprintf("%d of %d %s", b.done, b.total, b.unit)
	if b.unit == Bytes {
		text = fmt.Sprintf("%v of %v", bytesize.Size(b.done), bytesize.Size(b.total))
	}
	rate := b.rate(now)
	switch {
	case rate <= 0:
		return text
	case b.unit == Bytes:
		text += fmt.Sprintf(", %v/s", bytesize.Size(rate))
	case rate < 10:
		text += fmt.Sprintf(", %.2g/s", rate)
	default:
		text += fmt.Sprintf(", %.0f/s", rate)
	}
	if !last && b.done < b.total {
		text += ", " + roughly(float64(b.total-b.done)/rate) + " left"
	}
	return text
}

// rate looks back over the window, and further if nothing was done within it.
func (b *Bar) rate(now time.Time) float64 {
	if len(b.history) == 0 {
		return 0
	}
	if b.history[len(b.history)-1].done != b.done {
		b.history = append(b.history, mark{now, b.done})
	}
	for len(b.history) > 2 && now.Sub(b.history[1].at) >= rateWindow {
		b.history = b.history[1:]
	}
	oldest := b.history[0]
	if !now.After(oldest.at) {
		return 0
	}
	return float64(b.done-oldest.done) / now.Sub(oldest.at).Seconds()
}

func roughly(seconds float64) string {
	switch s := int64(min(seconds, 1e12) + 0.5); {
	case s < 60:
		return fmt.Sprintf("%ds", max(s, 1))
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 48*3600:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%d days", s/86400)
	}
}
