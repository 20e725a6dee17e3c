package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"nightmail/expertstore/internal/disk"
)

func (s *Shard) path(drive int, suffix string) string {
	return filepath.Join(s.layout.Folder(drive), s.Name+suffix)
}

// change opens a part's files for writing. It does not create them, lest it fill the mount point of a lost drive.
func (s *Shard) change(drive int, edit func(data, sums *os.File) error) error {
	data, err := os.OpenFile(s.path(drive, partSuffix), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	sums, err := os.OpenFile(s.path(drive, sumsSuffix), os.O_WRONLY, 0)
	if err != nil {
		return errors.Join(err, data.Close())
	}
	return errors.Join(edit(data, sums), data.Close(), sums.Close())
}

// changeAll changes the part of every drive that is present.
func (s *Shard) changeAll(edit func(drive int, data, sums *os.File) error) error {
	for _, drive := range s.layout.present() {
		if err := s.change(drive, func(data, sums *os.File) error { return edit(drive, data, sums) }); err != nil {
			return err
		}
	}
	return nil
}

// Prepare readies the shard for writing, and keeps what it holds.
func (s *Shard) Prepare() error {
	for _, drive := range s.layout.present() {
		for _, suffix := range []string{partSuffix, sumsSuffix} {
			f, err := os.OpenFile(s.path(drive, suffix), os.O_WRONLY|os.O_CREATE, 0o644)
			if err != nil {
				return err
			}
			if err := f.Close(); err != nil {
				return err
			}
		}
	}
	return s.changeAll(func(drive int, data, sums *os.File) error {
		size := s.parts[drive].size
		info, err := data.Stat()
		if err == nil && info.Size() > size {
			err = data.Truncate(size)
		}
		return errors.Join(err, sums.Truncate(s.layout.sumsBytes(size)))
	})
}

// eachRun calls visit with the runs that a drive holds of a range: their lane, and their place in it.
func (s *Shard) eachRun(drive int, offset, length int64, visit func(lane int, start, bytes int64) error) error {
	for i, lane := range s.layout.Lanes {
		if start, bytes := s.run(i, offset, length); bytes > 0 && slices.Contains(lane.Drives, drive) {
			if err := visit(i, start, bytes); err != nil {
				return err
			}
		}
	}
	return nil
}

// Write stores whole units on every drive that holds them. A crash can tear it, which the checksums then show.
func (s *Shard) Write(content []byte, offset int64) error {
	var checksums []byte
	for unit := range slices.Chunk(content, int(s.Unit())) {
		at := offset + int64(len(checksums)/sumBytes)*s.Unit()
		checksums = binary.LittleEndian.AppendUint32(checksums, s.checksum(at, unit))
	}
	pattern, length := s.layout.pattern, disk.RoundUp(int64(len(content)), s.Unit())
	return s.changeAll(func(drive int, data, sums *os.File) error {
		return s.eachRun(drive, offset, length, func(lane int, start, bytes int64) error {
			var runSums []byte
			section := s.parts[drive].starts[lane]
			for at := start; at < start+bytes; {
				from, n := pattern.inShard(lane, at)-offset, min(start+bytes-at, pattern.stripe-at%pattern.stripe)
				if _, err := data.WriteAt(content[from:min(from+n, int64(len(content)))], section+at); err != nil {
					return err
				}
				runSums = append(runSums, checksums[s.layout.sumsBytes(from):s.layout.sumsBytes(from+n)]...)
				at += n
			}
			// The checksums come last: they tell a reader that the bytes are there.
			_, err := sums.WriteAt(runSums, s.layout.sumsBytes(section+start))
			return err
		})
	})
}

// Drop forgets whole units and frees their room.
func (s *Shard) Drop(offset, length int64) error {
	if err := s.Unseal(); err != nil {
		return err
	}
	return s.changeAll(func(drive int, data, sums *os.File) error {
		return s.eachRun(drive, offset, length, func(lane int, start, bytes int64) error {
			start += s.parts[drive].starts[lane]
			if _, err := sums.WriteAt(make([]byte, s.layout.sumsBytes(bytes)), s.layout.sumsBytes(start)); err != nil {
				return err
			}
			if err := disk.PunchHole(data, start, bytes); err != nil {
				return fmt.Errorf("freeing room in %s, which needs a file system with sparse files: %w", data.Name(), err)
			}
			return nil
		})
	})
}

// Reset forgets everything.
func (s *Shard) Reset() error {
	if err := s.Unseal(); err != nil {
		return err
	}
	return s.changeAll(func(drive int, _, sums *os.File) error {
		_, err := sums.WriteAt(make([]byte, s.layout.sumsBytes(s.parts[drive].size)), 0)
		return err
	})
}

// Sync makes all writes durable.
func (s *Shard) Sync() error {
	return s.changeAll(func(drive int, data, sums *os.File) error {
		err := errors.Join(data.Sync(), sums.Sync(), disk.SyncDir(s.layout.Folder(drive)))
		disk.Forget(data)
		return err
	})
}

// Unseal marks the shard as no longer known to be whole.
func (s *Shard) Unseal() error { return s.remove(sealSuffix) }

// Seal records the hash of a shard that is whole and synced on every drive, so a seal on any drive speaks for all.
func (s *Shard) Seal(sha256 string) error {
	for _, drive := range s.layout.present() {
		if err := disk.WriteFile(s.path(drive, sealSuffix), []byte(sha256+"\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

var sealPattern = regexp.MustCompile(`^[0-9a-f]{64}\n$`)

// Seals returns the hash that each present drive has recorded, or "" where there is none.
func (s *Shard) Seals() (hashes []string) {
	for _, drive := range s.layout.present() {
		data, _ := os.ReadFile(s.path(drive, sealSuffix))
		if !sealPattern.Match(data) {
			data = []byte("\n")
		}
		hashes = append(hashes, string(data[:len(data)-1]))
	}
	return hashes
}

// Sealed returns the shard's hash, or "" if it has never been whole.
func (s *Shard) Sealed() string { return slices.Max(s.Seals()) }

// Remove deletes the shard from the drives that are present.
func (s *Shard) Remove() error {
	s.Close()
	return s.remove(sealSuffix, partSuffix, sumsSuffix)
}

func (s *Shard) remove(suffixes ...string) error {
	for _, suffix := range suffixes {
		for _, drive := range s.layout.present() {
			if err := os.Remove(s.path(drive, suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// MoveOut turns a whole shard of a layout of one drive, whose part has the same bytes, into a plain file.
func (s *Shard) MoveOut() error {
	if err := disk.Rename(s.path(0, partSuffix), filepath.Join(s.layout.dirs[s.layout.Homes[0]], s.Name)); err != nil {
		return err
	}
	return s.Remove()
}
