package expertstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"nightmail/expertstore/internal/disk"
)

const (
	// expertBytes is the size of one of the release's experts.
	expertBytes  = 17_547_264
	scratchBytes = 512 << 20
	// A trial ends after this long, or once it has read its files four times over.
	trialTime = 400 * time.Millisecond
)

// MeasureDrive returns the best rate of direct reads, up to the size of an expert, from the drive that holds dir.
// It reads the model's files there. If they are small it prefers a scratch file of 512 MiB, where it can write one.
// It takes about two seconds.
func MeasureDrive(ctx context.Context, dir string) (bytesPerSecond float64, err error) {
	return measureDrive(ctx, dir, scratchBytes)
}

// sample is a file to time reads on.
type sample struct {
	file *disk.File
	size int64
}

func measureDrive(ctx context.Context, dir string, scratch int64) (float64, error) {
	samples, total := modelSamples(snapshotOf(dir), 2*expertBytes)
	if total < scratch {
		path, size, err := writeScratch(ctx, dir, scratch)
		defer os.Remove(path)
		if err == nil {
			samples, total = []sample{{&disk.File{Locate: disk.At(path)}, size}}, size
		} else if samples, total = modelSamples(snapshotOf(dir), disk.Align); total == 0 || ctx.Err() != nil {
			return 0, fmt.Errorf("measuring the drive of %s: %w", dir, err)
		}
	}
	defer func() {
		for _, s := range samples {
			s.file.Close()
		}
	}()
	best := 0.0
	for _, shape := range []struct{ threads, bytes int }{{2, expertBytes}, {4, expertBytes / 3}, {16, 1 << 20}} {
		rate, err := timeReads(ctx, samples, shape.threads, disk.RoundUp(int64(shape.bytes), disk.Align), 4*total)
		if err != nil {
			return 0, fmt.Errorf("measuring the drive of %s: %w", dir, err)
		}
		best = max(best, rate)
	}
	return best, nil
}

// modelSamples finds files of weights of at least a size. Those with holes would not trouble the drive.
func modelSamples(dir string, least int64) (samples []sample, total int64) {
	shards, _ := fs.Glob(os.DirFS(dir), "*.safetensors")
	parts, _ := fs.Glob(os.DirFS(dir), "*/*.part")
	for _, name := range slices.Concat(shards, parts) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Size() >= least && disk.Allocated(info) >= info.Size()/20*19 {
			size := info.Size() / disk.Align * disk.Align
			samples, total = append(samples, sample{&disk.File{Locate: disk.At(path)}, size}), total+size
		}
	}
	return samples, total
}

func writeScratch(ctx context.Context, dir string, bytes int64) (path string, size int64, err error) {
	space, err := disk.SpaceOf(dir)
	if err != nil {
		return "", 0, err
	}
	f, err := os.CreateTemp(dir, ".nightmail-speed-*")
	if err != nil {
		return "", 0, err
	}
	// The bytes are random because some drives and file systems compress.
	random, chunk := rand.NewChaCha8([32]byte{}), make([]byte, 1<<20)
	for err == nil && (size == 0 || size < min(bytes, space.Free/2)) {
		_, _ = random.Read(chunk) // never fails
		_, err = f.Write(chunk)
		size, err = size+int64(len(chunk)), errors.Join(err, ctx.Err())
	}
	if err = errors.Join(err, f.Sync()); err == nil {
		disk.Forget(f)
	}
	return f.Name(), size, errors.Join(err, f.Close())
}

func timeReads(ctx context.Context, samples []sample, threads int, readBytes, limit int64) (float64, error) {
	memory, err := disk.Alloc(threads * int(readBytes))
	if err != nil {
		return 0, err
	}
	defer disk.Free(memory)
	clear(memory) // so that page faults are not timed
	var read atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for buffer := range slices.Chunk(memory, int(readBytes)) {
		group.Go(func() error {
			var vector disk.Vector
			for ctx.Err() == nil && (read.Load() == 0 || time.Since(start) < trialTime && read.Load() < limit) {
				s := samples[rand.IntN(len(samples))]
				length := min(readBytes, s.size)
				vector.Set(buffer[:length])
				if err := s.file.Read(&vector, rand.Int64N(s.size-length+1)/disk.Align*disk.Align, length); err != nil {
					return err
				}
				read.Add(length)
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return float64(read.Load()) / time.Since(start).Seconds(), err
}
