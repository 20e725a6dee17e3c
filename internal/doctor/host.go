package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"nightmail/internal/bytesize"
	"nightmail/jobs"
)

// leastFree is room for a few large mails and the database's log.
const leastFree = 256 * bytesize.MiB

// Data checks the data folder and its free space, and reports whether serve is running on it.
func (r *Report) Data(ctx context.Context, dir string, snapshotSpace bytesize.Size) (serving bool) {
	const check, remedy = "data", "point data_dir at a folder that you can write to"
	status, err := readStatus(ctx, dir)
	if !errors.Is(err, fs.ErrNotExist) && !r.Require(check, err, remedy) {
		return false
	}
	free, err := freeSpace(dir)
	switch {
	case !r.Require(check, err, remedy):
	case free < leastFree:
		r.Require(check, fmt.Errorf("%s has only %v free", dir, free), "make room there, or move data_dir")
	case free < snapshotSpace:
		r.warn(check, fmt.Sprintf("%s has %v free, less than the %v that snapshots may take", dir, free, snapshotSpace),
			"make room there, or lower queue.snapshot_space")
	default:
		r.pass(check, "%s, with %v free", dir, free)
	}
	if status.Unsent > 0 {
		r.warn(check, fmt.Sprintf("%d mails wait to go out", status.Unsent), "'nightmail status' says why")
	}
	return status.Serving
}

func readStatus(ctx context.Context, dir string) (status jobs.Status, _ error) {
	store, err := jobs.Open(ctx, dir, jobs.Options{Existing: true})
	if err != nil {
		return status, err
	}
	err = store.View(ctx, func(tx *jobs.Tx) (err error) {
		status, err = tx.Status("", 0)
		return err
	})
	return status, errors.Join(err, store.Close())
}

// freeSpace looks at dir or, until that exists, at the folder that it would be made in.
func freeSpace(dir string) (bytesize.Size, error) {
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	var disk unix.Statfs_t
	if err := errors.Join(unix.Access(dir, unix.W_OK), unix.Statfs(dir, &disk)); err != nil {
		return 0, fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	return bytesize.Size(disk.Bavail * uint64(disk.Bsize)), nil
}

// Port checks that the address under a config key is free to listen on.
func (r *Report) Port(key, address string) {
	listener, err := net.Listen("tcp", address)
	if r.Require("port", err, "change "+key+", or stop the program that has that port") {
		listener.Close()
		r.pass("port", "%s is free for %s", address, key)
	}
}
