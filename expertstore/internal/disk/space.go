package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Space describes the file system that holds a folder.
type Space struct {
	// Free is the number of bytes that this user can still write.
	Free int64
	// Device is the same for folders that share the file system.
	Device int64
}

// SpaceOf looks at an existing folder.
func SpaceOf(dir string) (Space, error) {
	var system unix.Statfs_t
	var file unix.Stat_t
	if err := unix.Statfs(dir, &system); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if err := unix.Stat(dir, &file); err != nil {
		return Space{}, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	return Space{Free: int64(system.Bavail * uint64(system.Bsize)), Device: int64(file.Dev)}, nil
}

// Allocated returns the room that a file takes, which holes make less than its size.
func Allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}

// Forget drops a file's pages from the cache, as far as they have been written out.
func Forget(f *os.File) { dropCache(int(f.Fd()), 0, 0) }

// ErrLocked says that another process, or another caller in this one, holds a lock.
var ErrLocked = errors.New("locked")

// Lock takes a folder until the result is closed, without writing to it. A file system without locks refuses no one.
func Lock(dir string) (io.Closer, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return nil, errors.Join(ErrLocked, f.Close())
	}
	return f, nil
}
