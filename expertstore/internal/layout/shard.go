package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/drives"
)

const (
	partSuffix = ".part"
	sumsSuffix = ".sums"
	sealSuffix = ".sha256"

	sumBytes = 4
)

// Shard is one shard of a layout. Any goroutine may use it.
type Shard struct {
	File
	layout  *Layout
	seed    uint32
	parts   []*part      // by drive
	choices []drives.Set // by lane
	// movedOut is where MoveOut puts the shard, perhaps in another process while this one reads.
	movedOut *disk.File
}

// part is what one drive holds of a shard.
type part struct {
	starts     []int64 // by lane
	size       int64
	data, sums disk.File
}

// Shard returns the shard of that name, or nil. It opens no file.
func (l *Layout) Shard(name string) *Shard {
	at := slices.IndexFunc(l.Shards, func(f File) bool { return f.Name == name })
	if at < 0 {
		return nil
	}
	s := &Shard{File: l.Shards[at], layout: l, seed: uint32(xxh3.HashString(l.ID + name))}
	for drive := range l.Drives {
		p := &part{}
		p.starts, p.size = l.pattern.sections(drive, s.Size)
		p.data.Locate = func() (string, error) { return l.locate(drive, name+partSuffix) }
		p.sums.Locate = func() (string, error) { return l.locate(drive, name+sumsSuffix) }
		p.sums.Cached = true
		s.parts = append(s.parts, p)
	}
	for _, lane := range l.Lanes {
		var set drives.Set
		for _, drive := range lane.Drives {
			if queue := l.queue(drive); queue != Absent {
				set |= drives.Only(queue)
			}
		}
		s.choices = append(s.choices, set)
	}
	if len(l.Drives) == 1 {
		s.movedOut = &disk.File{Locate: disk.At(filepath.Join(l.dirs[l.Homes[0]], name))}
	}
	return s
}

// Close lets go of the files until the next read.
func (s *Shard) Close() {
	for _, p := range s.parts {
		p.data.Close()
		p.sums.Close()
	}
	if s.movedOut != nil {
		s.movedOut.Close()
	}
}

// Unit is the number of bytes that a checksum covers. Reads and writes are whole units, but for the shard's last.
func (s *Shard) Unit() int64 { return s.layout.UnitBytes }

// checksum includes the unit's place, so that sound bytes in the wrong place fail too. It is never zero.
// XXH3 keeps up with memory on both architectures, which the standard library's CRCs do not.
func (s *Shard) checksum(offset int64, data []byte) uint32 {
	return max(1, uint32(xxh3.Hash(data))+s.seed+uint32(offset/s.Unit()))
}

// run returns a lane's part of a range of the shard, in whole units.
func (s *Shard) run(lane int, offset, length int64) (start, bytes int64) {
	start = s.layout.pattern.before(lane, offset)
	return start, s.layout.pattern.before(lane, min(offset+length, disk.RoundUp(s.Size, s.Unit()))) - start
}

// Split appends the pieces that fill memory with the bytes from offset. Readable must have approved the shard.
func (s *Shard) Split(pieces []drives.Piece, memory []byte, offset int64) []drives.Piece {
	for lane, choices := range s.choices {
		whole := drives.Piece{Reader: s, Choices: choices, Lane: lane, Memory: memory, Origin: offset}
		whole.Offset, whole.Length = s.run(lane, offset, int64(len(memory)))
		pieces = drives.Cut(pieces, s.Unit(), whole)
	}
	return pieces
}

// ReadPiece implements drives.Reader. It succeeds only if every unit matches its checksum.
func (s *Shard) ReadPiece(queue int, p *drives.Piece, scratch *drives.Scratch) (err error) {
	for _, drive := range s.layout.Lanes[p.Lane].Drives {
		if s.layout.queue(drive) == queue {
			if err = s.readCopy(drive, p, scratch); err == nil {
				break
			}
		}
	}
	if s.movedOut != nil && errors.Is(err, fs.ErrNotExist) && s.readLane(s.movedOut, 0, p, scratch) == nil {
		return nil
	}
	return err
}

// readCopy reads p from one drive. If a unit fails, p is left starting at it.
func (s *Shard) readCopy(drive int, p *drives.Piece, scratch *drives.Scratch) error {
	part := s.parts[drive]
	sums, err := s.readSums(drive, p.Lane, p.Offset, p.Length, scratch)
	if err != nil {
		return err
	}
	held := *p
	for held.Length = 0; held.Length < p.Length && sumAt(sums, held.Length/s.Unit()) != 0; {
		held.Length += s.Unit()
	}
	if held.Length == 0 {
		return s.unitError(drive, p, drives.ErrAbsent)
	}
	if err := s.readLane(&part.data, part.starts[p.Lane], &held, scratch); err != nil {
		return err
	}
	for unit := range held.Length / s.Unit() {
		offset := s.layout.pattern.inShard(p.Lane, p.Offset)
		if s.checksum(offset, p.Memory[offset-p.Origin:][:min(s.Unit(), s.Size-offset)]) != sumAt(sums, unit) {
			return s.mismatch(drive, p, scratch)
		}
		p.Offset, p.Length = p.Offset+s.Unit(), p.Length-s.Unit()
	}
	if p.Length > 0 {
		return s.unitError(drive, p, drives.ErrAbsent)
	}
	return nil
}

func sumAt(sums []byte, unit int64) uint32 { return binary.LittleEndian.Uint32(sums[unit*sumBytes:]) }

// readSums returns the checksums of a run of a lane, in scratch.
func (s *Shard) readSums(drive, lane int, start, length int64, scratch *drives.Scratch) ([]byte, error) {
	part, size := s.parts[drive], s.layout.sumsBytes(length)
	scratch.Bytes = slices.Grow(scratch.Bytes[:0], int(size))[:size]
	scratch.Vector.Set(scratch.Bytes)
	return scratch.Bytes, part.sums.Read(&scratch.Vector, s.layout.sumsBytes(part.starts[lane]+start), size)
}

// readLane scatters a piece from a file in which its lane begins at start.
func (s *Shard) readLane(file *disk.File, start int64, p *drives.Piece, scratch *drives.Scratch) error {
	pattern, vector := s.layout.pattern, &scratch.Vector
	vector.Buffers = vector.Buffers[:0]
	for at, end := p.Offset, p.Offset+p.Length; at < end; {
		n := end - at
		if len(s.choices) > 1 {
			n = min(n, pattern.stripe-at%pattern.stripe)
		}
		vector.Buffers = append(vector.Buffers, p.Memory[pattern.inShard(p.Lane, at)-p.Origin:][:n])
		at += n
	}
	return file.Read(vector, start+p.Offset, min(p.Length, pattern.before(p.Lane, s.Size)-p.Offset))
}

// mismatch explains a unit that failed its checksum: it is damaged, unless it was dropped during the read.
func (s *Shard) mismatch(drive int, p *drives.Piece, scratch *drives.Scratch) error {
	if sums, err := s.readSums(drive, p.Lane, p.Offset, s.Unit(), scratch); err == nil && sumAt(sums, 0) == 0 {
		return s.unitError(drive, p, drives.ErrAbsent)
	}
	// A repair may replace the files.
	s.parts[drive].data.Close()
	s.parts[drive].sums.Close()
	return s.unitError(drive, p, drives.ErrDamaged)
}

func (s *Shard) unitError(drive int, p *drives.Piece, cause error) error {
	path := filepath.Join(s.layout.dirs[max(s.layout.queue(drive), 0)], s.layout.folderName(drive), s.Name+partSuffix)
	return fmt.Errorf("%s at byte %d: %w", path, s.parts[drive].starts[p.Lane]+p.Offset, cause)
}
