package expertstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/layout"
)

const (
	connections = 8
	// requestUnits is the size of a range: 64 MiB in the release.
	requestUnits = 1024
	// writeUnits is the most that a crash loses of each range.
	writeUnits = 16
	// windowBytes is how much of a file is checked at a time.
	windowBytes = 8 << 20
)

var errWrongHash = errors.New("wrong hash")

// fetchFunc is a Remote's Fetch.
type fetchFunc func(ctx context.Context, file File, offset, length int64, w io.Writer) error

// transfer fills shards of a layout, from the network or from other drives.
type transfer struct {
	fetch fetchFunc
	slots *semaphore.Weighted
	meter *meter
}

func newTransfer(fetch fetchFunc, meter *meter) *transfer {
	return &transfer{fetch: fetch, slots: semaphore.NewWeighted(connections), meter: meter}
}

// download is complete, tried again while the hash is wrong.
func (t *transfer) download(ctx context.Context, shard *layout.Shard, file File) error {
	for range fetchAttempts {
		if err := t.complete(ctx, shard, file); !errors.Is(err, errWrongHash) {
			return err
		}
	}
	return wrongHashError(file.Name)
}

// complete writes what a shard lacks, reads all of it back, and seals it. If the file has a hash and the shard
// another, the shard is emptied.
func (t *transfer) complete(ctx context.Context, shard *layout.Shard, file File) error {
	defer shard.Close()
	if err := shard.Prepare(); err != nil {
		return err
	}
	hash, err := t.fillAndHash(ctx, shard, file)
	if errors.Is(err, ErrNoRanges) {
		t.meter.add(layout.Total(shard.Missing(0, file.Size)) - file.Size)
		if err = t.copyRange(ctx, shard, file, layout.Range{Length: file.Size}); err == nil {
			hash, err = t.fillAndHash(ctx, shard, file)
		}
	}
	if err != nil {
		return err
	}
	if file.SHA256 != "" && hash != file.SHA256 {
		t.meter.add(-file.Size)
		return cmp.Or(shard.Reset(), errWrongHash)
	}
	if err := shard.Sync(); err != nil {
		return err
	}
	return shard.Seal(hash)
}

func (t *transfer) fillAndHash(ctx context.Context, shard *layout.Shard, file File) (string, error) {
	if err := t.fill(ctx, shard, file); err != nil {
		return "", err
	}
	return scrub(ctx, shard, func(w window, found layout.Findings) error {
		for _, lost := range found.Lost {
			if err := t.fetch(ctx, file, lost.Offset, lost.Length, bytes.NewBuffer(w.bytes(lost)[:0])); err != nil {
				return err
			}
			// These bytes are unproven until the whole shard is hashed.
			if err := shard.Unseal(); err != nil {
				return err
			}
		}
		return mend(shard, w, found)
	})
}

func (t *transfer) fill(ctx context.Context, shard *layout.Shard, file File) error {
	group, ctx := errgroup.WithContext(ctx)
	step := requestUnits * shard.Unit()
	for offset := int64(0); offset < file.Size; offset += step {
		if err := t.slots.Acquire(ctx, 1); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			defer t.slots.Release(1)
			for _, missing := range shard.Missing(offset, step) {
				if err := t.copyRange(ctx, shard, file, missing); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *transfer) copyRange(ctx context.Context, shard *layout.Shard, file File, r layout.Range) error {
	w := &unitWriter{shard: shard, meter: t.meter, offset: r.Offset, pending: make([]byte, 0, writeUnits*shard.Unit())}
	err := t.fetch(ctx, file, r.Offset, r.Length, w)
	if err != nil {
		w.pending = w.pending[:int64(len(w.pending))/shard.Unit()*shard.Unit()]
	}
	return cmp.Or(err, w.flush())
}

// unitWriter turns a stream into writes of whole units.
type unitWriter struct {
	shard   *layout.Shard
	meter   *meter
	offset  int64
	pending []byte
	begun   bool
}

func (w *unitWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, cap(w.pending)-len(w.pending))
		w.pending, written = append(w.pending, p[written:written+n]...), written+n
		if len(w.pending) == cap(w.pending) {
			err = w.flush()
		}
	}
	return written, err
}

func (w *unitWriter) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	if !w.begun {
		if err := w.shard.Unseal(); err != nil {
			return err
		}
		w.begun = true
	}
	err := w.shard.Write(w.pending, w.offset)
	w.meter.add(int64(len(w.pending)))
	w.offset, w.pending = w.offset+int64(len(w.pending)), w.pending[:0]
	return err
}

// window is the part of a shard that is in memory to be checked.
type window struct {
	offset        int64
	memory, spare []byte
}

func (w window) bytes(r layout.Range) []byte { return w.memory[r.Offset-w.offset:][:r.Length] }

// scrub reads every copy of a shard, tells visit what it found in each window, and returns the shard's hash.
func scrub(ctx context.Context, shard *layout.Shard, visit func(window, layout.Findings) error) (string, error) {
	memory, err := disk.Alloc(2 * windowBytes)
	if err != nil {
		return "", err
	}
	defer disk.Free(memory)
	hash, step := sha256.New(), windowBytes/shard.Unit()*shard.Unit()
	for w := (window{0, memory[:step], memory[windowBytes:]}); w.offset < shard.Size; w.offset += step {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if err := visit(w, shard.Scrub(w.memory, w.spare, w.offset)); err != nil {
			return "", err
		}
		hash.Write(w.memory[:min(step, shard.Size-w.offset)])
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// mend rewrites what is faulty from a window that holds the right bytes, and reads it back.
func mend(shard *layout.Shard, w window, found layout.Findings) error {
	if len(found.Faulty) == 0 {
		return nil
	}
	for _, faulty := range found.Faulty {
		if err := shard.Write(w.bytes(faulty), faulty.Offset); err != nil {
			return err
		}
	}
	if faults := slices.Collect(maps.Values(shard.Scrub(w.memory, w.spare, w.offset).Faults)); len(faults) > 0 {
		return fmt.Errorf("a drive does not give back what was written to it, and should be replaced: %w", errors.Join(faults...))
	}
	return nil
}
