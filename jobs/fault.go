package jobs

import (
	"errors"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"nightmail/internal/sqlite"
)

// fault logs a lasting failure once, and once more when it has cleared. It is for one goroutine.
type fault struct {
	log             *slog.Logger
	begins, cleared string
	logged          bool
}

func newFault(log *slog.Logger, begins, cleared string) fault {
	return fault{log: log, begins: begins, cleared: cleared}
}

func (f *fault) fail(err error, args ...any) {
	if !f.logged {
		f.log.Warn(f.begins, append(args, "error", err)...)
	}
	f.logged = true
}

func (f *fault) clear() {
	if f.logged {
		f.log.Info(f.cleared)
	}
	f.logged = false
}

// diskCalm is longer than a writer pauses between tries. One write that works proves little, since a full disk
// still takes small ones.
const diskCalm = 2 * time.Minute

// diskFault is the one fault of all who write to the data folder.
type diskFault struct {
	mu           sync.Mutex
	fault        fault
	failed       time.Time
	writtenSince bool
}

func (d *diskFault) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed, d.writtenSince = time.Now(), false
	d.fault.fail(err)
}

func (d *diskFault) written() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writtenSince = true
}

func (d *diskFault) recent() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Since(d.failed) < diskCalm
}

func (d *diskFault) clearIfCalm() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writtenSince && time.Since(d.failed) >= diskCalm {
		d.fault.clear()
	}
}

// BlameDisk reports whether the data folder's disk is failing, as err or a recent write shows. The store then
// logs one line for everyone whom that stops, so the caller need not log err.
func (s *Store) BlameDisk(err error) bool {
	if sqlite.IsDiskFault(err) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		s.disk.fail(err)
	}
	return s.disk.recent()
}
