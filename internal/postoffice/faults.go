package postoffice

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"sync"
	"time"

	"nightmail/internal/sqlite"
)

// repeatFaultAfter keeps a lasting fault from being logged at every request.
const repeatFaultAfter = time.Hour

// faults remembers when each was last logged.
type faults struct {
	mu     sync.Mutex
	logged map[string]time.Time
}

func (f *faults) isNews(text string, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.logged, func(_ string, at time.Time) bool { return now.Sub(at) >= repeatFaultAfter })
	if _, known := f.logged[text]; known {
		return false
	}
	if f.logged == nil {
		f.logged = map[string]time.Time{}
	}
	f.logged[text] = now
	return true
}

// fault logs a failure that is the server's own.
func (o *Office) fault(err error) {
	if o.blameDisk != nil && sqlite.IsDiskFault(err) && o.blameDisk(err) {
		return
	}
	if o.running.Err() == nil && o.faults.isNews(err.Error(), o.now()) {
		o.logger.Error("the post office failed at a request", "error", err)
	}
}

// libraryLog takes the protocol libraries' complaints. Most are about clients that hang up, which is no fault.
type libraryLog struct{ office *Office }

func (l libraryLog) Printf(format string, args ...any) {
	if strings.HasPrefix(format, "panic") {
		l.office.fault(fmt.Errorf(format, args...))
	}
	if !strings.HasPrefix(format, "handling") {
		return
	}
	var network *net.OpError
	if err, ok := args[len(args)-1].(error); ok && !errors.As(err, &network) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		l.office.fault(err)
	}
}

func (libraryLog) Println(...any) {}
