// Package snapshot keeps saved model state in a folder, within a budget. It is only a cache: everything known
// about a snapshot is in its file's name, and any file may be deleted at any time.
package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"nightmail/internal/llm"
)

const (
	namePattern   = "v1-%d-%d-%d-%s"
	partialSuffix = ".partial"
	// maxFiles keeps listing cheap where states are small.
	maxFiles = 256
	// headroom is left free on the disk for the database.
	headroom = 256 << 20
)

// Owner says whose words a state holds. The zero Owner is the shared system prompt.
type Owner struct{ Thread, Job int64 }

// Folder is a folder of snapshots.
type Folder struct {
	Path string
	// Budget bounds the files' total size, in bytes.
	Budget int64
}

type file struct {
	Owner
	llm.StateID
	path string
	used time.Time
}

// list gives the snapshots, the least recently used first.
func (f Folder) list() ([]file, error) {
	entries, err := os.ReadDir(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []file
	for _, entry := range entries {
		found := file{path: filepath.Join(f.Path, entry.Name())}
		_, nameErr := fmt.Sscanf(entry.Name(), namePattern, &found.Thread, &found.Job, &found.Positions, &found.Key)
		if info, infoErr := entry.Info(); nameErr == nil && infoErr == nil {
			found.Bytes, found.used = info.Size(), info.ModTime()
			files = append(files, found)
		}
	}
	slices.SortStableFunc(files, func(a, b file) int { return a.used.Compare(b.used) })
	return files, err
}

func (f file) partial() bool { return strings.HasSuffix(f.path, partialSuffix) }

// Offers gives the shared states and those of one thread. A damaged one is deleted and reported.
func (f Folder) Offers(thread int64, damaged func(path string, err error)) []llm.Snapshot {
	files, _ := f.list() // What cannot be listed is replayed.
	var offers []llm.Snapshot
	for _, found := range files {
		if found.partial() || found.Thread != thread && found.Owner != (Owner{}) {
			continue
		}
		offers = append(offers, llm.Snapshot{
			StateID: found.StateID,
			Open: func() (io.ReadCloser, error) {
				touch(found.path)
				return os.Open(found.path)
			},
			Damaged: func(err error) {
				os.Remove(found.path)
				damaged(found.path, err)
			},
		})
	}
	return offers
}

// touch records a use, which only orders eviction.
func touch(path string) bool { return os.Chtimes(path, time.Time{}, time.Now()) == nil }

// Save writes a sequence's state, in place of the job's earlier one, unless it is there already or exceeds
// the budget. It reports whether the state is now on disk.
func (f Folder) Save(ctx context.Context, owner Owner, sequence llm.Sequence) (bool, error) {
	state := sequence.State()
	if state.Positions == 0 || state.Bytes > f.Budget {
		return false, nil
	}
	path := filepath.Join(f.Path, fmt.Sprintf(namePattern, owner.Thread, owner.Job, state.Positions, state.Key))
	if touch(path) {
		return true, nil
	}
	if err := os.MkdirAll(f.Path, 0o700); err != nil {
		return false, err
	}
	if err := f.makeRoom(state.Bytes); err != nil {
		return false, err
	}
	if err := write(ctx, path, sequence); err != nil {
		return false, err
	}
	return true, f.remove(func(old file) bool { return owner.Job != 0 && old.Owner == owner && old.path != path })
}

// Tidy removes half-written files and whatever exceeds the budget. Nothing may be saving meanwhile.
func (f Folder) Tidy() error {
	return errors.Join(f.remove(file.partial), f.makeRoom(0))
}

func (f Folder) makeRoom(bytes int64) error {
	files, err := f.list()
	if err != nil {
		return err
	}
	var stored int64
	for _, found := range files {
		stored += found.Bytes
	}
	limit := f.Budget
	var disk syscall.Statfs_t
	if bytes > 0 && syscall.Statfs(f.Path, &disk) == nil {
		limit = min(limit, stored+int64(disk.Bavail)*int64(disk.Bsize)-headroom) //nolint:unconvert // The types differ by system.
	}
	if bytes > limit {
		return fmt.Errorf("%s: %w", f.Path, syscall.ENOSPC)
	}
	for ; len(files) > 0 && (stored+bytes > limit || len(files) >= maxFiles); files = files[1:] {
		if err := removeFile(files[0].path); err != nil {
			return err
		}
		stored -= files[0].Bytes
	}
	return nil
}

// write does not sync the folder: a rename lost to a power cut costs only a replay.
func write(ctx context.Context, path string, sequence llm.Sequence) error {
	partial, err := os.OpenFile(path+partialSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	buffered := bufio.NewWriterSize(&stoppable{ctx: ctx, file: partial}, 1<<16)
	if err := sequence.Save(buffered); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), ctx.Err()); err != nil {
		return err
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	touch(partial.Name())
	return os.Rename(partial.Name(), path)
}

// stoppable writes a file in pieces, each flushed to the disk, so that a stop never waits for more than one.
type stoppable struct {
	ctx      context.Context
	file     *os.File
	unsynced int
}

func (s *stoppable) Write(p []byte) (written int, err error) {
	const piece = 32 << 20
	for written < len(p) && err == nil {
		if err = s.ctx.Err(); err != nil {
			break
		}
		var n int
		n, err = s.file.Write(p[written:min(len(p), written+piece-s.unsynced)])
		written += n
		if s.unsynced += n; s.unsynced == piece && err == nil {
			s.unsynced, err = 0, s.file.Sync()
		}
	}
	return written, err
}

// Remove deletes the snapshots of the chosen owners.
func (f Folder) Remove(chosen func(Owner) bool) error {
	return f.remove(func(found file) bool { return chosen(found.Owner) })
}

// RemoveOldest deletes the least recently used snapshot, and reports whether there was one.
func (f Folder) RemoveOldest() bool {
	files, _ := f.list()
	return len(files) > 0 && removeFile(files[0].path) == nil
}

func (f Folder) remove(chosen func(file) bool) error {
	files, err := f.list()
	for _, found := range files {
		if chosen(found) {
			err = errors.Join(err, removeFile(found.path))
		}
	}
	return err
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
