// Package lock keeps a data folder to one serving process. The system releases a dead process's lock.
package lock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Lock is a held lock.
type Lock struct{ file *flock.Flock }

// Acquire takes the lock at path, or names the process that has it.
func Acquire(ctx context.Context, path string) (*Lock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// Held takes the lock for an instant, so one refusal proves nothing.
	patience, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	file := flock.New(path)
	if _, err := file.TryLockContext(patience, 20*time.Millisecond); err != nil {
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
		holder := ""
		if pid, _ := os.ReadFile(path); len(pid) > 0 {
			holder = " (process " + strings.TrimSpace(string(pid)) + ")"
		}
		return nil, fmt.Errorf("another nightmail serve%s is already running on %s; stop it, or set another data_dir",
			holder, filepath.Dir(path))
	}
	// The number only improves the message above, so a full disk is no reason to stop here.
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o600)
	return &Lock{file}, nil
}

// Release gives the lock up. On nil it does nothing.
func (l *Lock) Release() error {
	if l == nil {
		return nil
	}
	return l.file.Unlock()
}

// Held reports whether any process has the lock at path.
func Held(path string) bool {
	file := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer file.Close()
	free, err := file.TryRLock()
	return err == nil && !free
}
