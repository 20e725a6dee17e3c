package layout

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/drives"
)

// Range is a range of a shard.
type Range struct{ Offset, Length int64 }

// ranges joins units, given by their offsets in any order.
func (s *Shard) ranges(units []int64) (ranges []Range) {
	slices.Sort(units)
	for _, offset := range slices.Compact(units) {
		length := min(s.Unit(), s.Size-offset)
		if n := len(ranges) - 1; n >= 0 && ranges[n].Offset+ranges[n].Length == offset {
			ranges[n].Length += length
		} else {
			ranges = append(ranges, Range{offset, length})
		}
	}
	return ranges
}

// Total counts the bytes of ranges.
func Total(ranges []Range) (bytes int64) {
	for _, r := range ranges {
		bytes += r.Length
	}
	return bytes
}

// Missing returns what has not been written, to every drive, of whole units. It reads only checksums.
func (s *Shard) Missing(offset, length int64) []Range {
	var units []int64
	var scratch drives.Scratch
	for _, drive := range s.layout.present() {
		_ = s.eachRun(drive, offset, disk.RoundUp(length, s.Unit()), func(lane int, start, bytes int64) error {
			sums, err := s.readSums(drive, lane, start, bytes, &scratch)
			for unit := range bytes / s.Unit() {
				if err != nil || sumAt(sums, unit) == 0 {
					units = append(units, s.layout.pattern.inShard(lane, start+unit*s.Unit()))
				}
			}
			return nil
		})
	}
	return s.ranges(units)
}

// Allocated returns the room that the shard takes now in each of the folders.
func (s *Shard) Allocated() []int64 {
	bytes := make([]int64, len(s.layout.dirs))
	for _, drive := range s.layout.present() {
		if info, err := os.Stat(s.path(drive, partSuffix)); err == nil {
			bytes[s.layout.Homes[drive]] += min(disk.Allocated(info), info.Size())
		}
	}
	return bytes
}

// Readable looks at the files of a sealed shard. It explains each drive that fails, and reports whether the others
// hold everything.
func (s *Shard) Readable() (ok bool, problems []error) {
	failures := make([]error, len(s.parts))
	for drive, part := range s.parts {
		if s.layout.Homes[drive] == Absent {
			failures[drive] = s.layout.AbsentError(drive)
			continue
		}
		failures[drive] = cmp.Or(
			checkSize(s.path(drive, partSuffix), part.size),
			checkSize(s.path(drive, sumsSuffix), s.layout.sumsBytes(part.size)))
	}
	ok = !slices.ContainsFunc(s.layout.Lanes, func(lane Lane) bool {
		return !slices.ContainsFunc(lane.Drives, func(drive int) bool { return failures[drive] == nil })
	})
	return ok, slices.DeleteFunc(failures, func(err error) bool { return err == nil })
}

func checkSize(path string, want int64) error {
	const cure = "run 'nightmail model verify --repair'"
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("%s cannot be read (%w): %s", path, errors.Unwrap(err), cure)
	}
	if info.Size() < want {
		return fmt.Errorf("%s is short, %d bytes of %d: %s", path, info.Size(), want, cure)
	}
	return nil
}

// Findings is the outcome of Scrub.
type Findings struct {
	// Faults has the first error of each drive that had one, and FaultyBytes how much failed there.
	Faults      map[int]error
	FaultyBytes map[int]int64
	// Faulty failed on some drive that is present. Lost has no sound copy.
	Faulty, Lost []Range
}

// Scrub reads whole units from offset into aligned memory, taking each from any sound copy. Given spare memory of
// the same size, it checks every copy. It goes around the scheduler.
func (s *Shard) Scrub(memory, spare []byte, offset int64) Findings {
	f := Findings{Faults: map[int]error{}, FaultyBytes: map[int]int64{}}
	var faulty, lost []int64
	var mu sync.Mutex
	var lanes sync.WaitGroup
	for _, piece := range s.Split(nil, memory, offset) {
		lanes.Go(func() {
			units := s.scrubPiece(piece, spare, func(drive int, unit int64, err error) {
				mu.Lock()
				defer mu.Unlock()
				f.Faults[drive] = cmp.Or(f.Faults[drive], err)
				f.FaultyBytes[drive] += min(s.Unit(), s.Size-unit)
				faulty = append(faulty, unit)
			})
			mu.Lock()
			defer mu.Unlock()
			lost = append(lost, units...)
		})
	}
	lanes.Wait()
	f.Faulty, f.Lost = s.ranges(faulty), s.ranges(lost)
	return f
}

// scrubPiece returns the units that no drive could give.
func (s *Shard) scrubPiece(whole drives.Piece, spare []byte, fault func(drive int, unit int64, err error)) []int64 {
	var lost []int64
	for at := whole.Offset; at < whole.Offset+whole.Length; at += s.Unit() {
		lost = append(lost, s.layout.pattern.inShard(whole.Lane, at))
	}
	units := len(lost)
	for _, drive := range s.layout.Lanes[whole.Lane].Drives {
		// Memory takes each copy until one has left something sound in it.
		p, direct := whole, len(lost) == units
		if s.layout.Homes[drive] == Absent || !direct && spare == nil {
			continue
		}
		if !direct {
			p.Memory = spare
		}
		failed := s.readEachUnit(drive, p, func(unit int64, err error) { fault(drive, unit, err) })
		lost = slices.DeleteFunc(lost, func(unit int64) bool {
			if !direct && !failed[unit] {
				copy(whole.Memory[unit-p.Origin:][:s.Unit()], spare[unit-p.Origin:])
			}
			return !failed[unit]
		})
	}
	return lost
}

// readEachUnit goes on past the units that fail, and returns them.
func (s *Shard) readEachUnit(drive int, p drives.Piece, fault func(unit int64, err error)) map[int64]bool {
	var scratch drives.Scratch
	failed := map[int64]bool{}
	if s.readCopy(drive, &p, &scratch) == nil {
		return failed
	}
	for at, end := p.Offset, p.Offset+p.Length; at < end; at += s.Unit() {
		p.Offset, p.Length = at, s.Unit()
		if err := s.readCopy(drive, &p, &scratch); err != nil {
			unit := s.layout.pattern.inShard(p.Lane, at)
			failed[unit] = true
			fault(unit, err)
		}
	}
	return failed
}
