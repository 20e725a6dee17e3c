// Package safetensors parses the headers and the index of a checkpoint, which it does not trust.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxHeaderBytes = 100 << 20 // the format's own limit
	maxDimensions  = 8
)

// FormatError reports bytes that were read but make no sense.
type FormatError struct{ Reason string }

func (e *FormatError) Error() string { return e.Reason }

// Entry describes a tensor. Its slices are valid only during the call that receives it.
type Entry struct {
	Name  []byte
	DType string
	Shape []int64
	// Offset counts from the start of the file.
	Offset, Size int64
}

// HeaderBytes returns the size of the header, given the file's first eight bytes and counting them.
func HeaderBytes(prefix [8]byte) (int64, error) {
	n := binary.LittleEndian.Uint64(prefix[:])
	if n < 2 || n > maxHeaderBytes {
		return 0, &FormatError{"it does not begin like a safetensors file"}
	}
	return int64(n) + 8, nil
}

// ParseHeader reads a header, length prefix included, and calls visit for each tensor. It returns the size that
// the file must have.
func ParseHeader(header []byte, visit func(Entry)) (fileSize int64, err error) {
	if len(header) < 8 {
		return 0, &FormatError{"the header ends early"}
	}
	s := newScanner(bytes.NewReader(header[8:]))
	var entry Entry
	var ranges [][2]int64
	s.object(func(key []byte) {
		if string(key) == "__metadata__" {
			s.skip(0)
			return
		}
		entry = Entry{Name: append(entry.Name[:0], key...), Shape: entry.Shape[:0]}
		if s.entry(&entry); s.err == nil {
			entry.Offset += int64(len(header))
			ranges = append(ranges, [2]int64{entry.Offset, entry.Offset + entry.Size})
			visit(entry)
		}
	})
	s.end()

	slices.SortFunc(ranges, func(a, b [2]int64) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	fileSize = int64(len(header))
	for _, r := range ranges {
		if r[0] < fileSize {
			s.fail("two tensors overlap at byte %d", r[0])
		}
		fileSize = r[1]
	}
	return fileSize, s.err
}

func (s *scanner) entry(e *Entry) {
	var width int64
	var bounds [2]int64
	found := 0
	s.object(func(key []byte) {
		switch string(key) {
		case "dtype":
			e.DType, width = elementType(s.text())
		case "shape":
			s.list('[', ']', func() {
				if e.Shape = append(e.Shape, s.count()); len(e.Shape) > maxDimensions {
					s.fail("tensor %.200q has more than %d dimensions", e.Name, maxDimensions)
				}
			})
		case "data_offsets":
			s.list('[', ']', func() { bounds[found%2], found = s.count(), found+1 })
		default:
			s.skip(0)
		}
	})
	e.Offset, e.Size = bounds[0], bounds[1]-bounds[0]
	switch {
	case width == 0:
		s.fail("tensor %.200q has no known type", e.Name)
	case found != 2 || e.Size < 0 || bounds[1] > math.MaxInt64/4:
		s.fail("tensor %.200q has no valid offsets", e.Name)
	case byteCount(width, e.Shape) != e.Size:
		s.fail("tensor %.200q is %s %v but takes %d bytes", e.Name, e.DType, e.Shape, e.Size)
	}
}

// byteCount is -1 on overflow.
func byteCount(width int64, shape []int64) int64 {
	for _, d := range shape {
		if d != 0 && width > math.MaxInt64/d {
			return -1
		}
		width *= d
	}
	return width
}

func elementType(name []byte) (string, int64) {
	for _, t := range [...]struct {
		name  string
		width int64
	}{
		{"U8", 1}, {"BF16", 2}, {"F32", 4}, {"F16", 2}, {"F64", 8}, {"BOOL", 1}, {"I8", 1}, {"I16", 2}, {"I32", 4},
		{"I64", 8}, {"U16", 2}, {"U32", 4}, {"U64", 8}, {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1},
	} {
		if string(name) == t.name {
			return t.name, t.width
		}
	}
	return "", 0
}

// ParseIndex calls visit with each tensor's name, valid only during the call, and the name of its shard.
func ParseIndex(r io.Reader, visit func(tensor []byte, shard string)) error {
	s := newScanner(r)
	if mark, _ := s.in.Peek(3); string(mark) == "\ufeff" {
		_, _ = s.in.Discard(3) // cannot fail after Peek
	}
	var tensor []byte
	var shard string
	s.object(func(key []byte) {
		if string(key) != "weight_map" {
			s.skip(0)
			return
		}
		s.object(func(key []byte) {
			tensor = append(tensor[:0], key...)
			if name := s.text(); shard == "" || string(name) != shard {
				if shard = string(name); !IsFileName(shard) {
					s.fail("%.200q is not the name of a shard", shard)
				}
			}
			if s.err == nil {
				visit(tensor, shard)
			}
		})
	})
	if s.end(); s.err == nil && shard == "" {
		return &FormatError{"it lists no tensors"}
	}
	return s.err
}

// IsFileName reports whether name, which comes from outside, stays directly inside a folder.
func IsFileName(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name != "." &&
		!strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == 0x7f })
}
