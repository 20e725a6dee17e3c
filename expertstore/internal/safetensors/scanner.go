package safetensors

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	maxString = 64 << 10
	maxDepth  = 32
)

// scanner reads JSON as a stream. The release describes its tensors in 135 MB of it, on which encoding/json
// spends several seconds and hundreds of megabytes. The first error sticks.
type scanner struct {
	in  *bufio.Reader
	buf []byte
	err error
}

func newScanner(r io.Reader) *scanner {
	return &scanner{in: bufio.NewReaderSize(r, maxString)}
}

func (s *scanner) fail(format string, args ...any) {
	if s.err == nil {
		s.err = &FormatError{fmt.Sprintf(format, args...)}
	}
}

func (s *scanner) failRead(err error) {
	switch {
	case errors.Is(err, io.EOF):
		s.fail("the JSON ends early")
	case errors.Is(err, bufio.ErrBufferFull):
		s.fail("a string is longer than %d bytes", maxString)
	case s.err == nil:
		s.err = err
	}
}

// next consumes the next byte that is not white space. It is 0 after an error.
func (s *scanner) next() byte {
	for s.err == nil {
		c, err := s.in.ReadByte()
		if err != nil {
			s.failRead(err)
		} else if !isSpace(c) {
			return c
		}
	}
	return 0
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (s *scanner) peek() byte {
	c := s.next()
	if s.err == nil {
		_ = s.in.UnreadByte() // cannot fail after ReadByte
	}
	return c
}

func (s *scanner) expect(want byte) {
	if got := s.next(); got != want {
		s.fail("found %q where %q belongs", got, want)
	}
}

// end accepts only white space until the input ends.
func (s *scanner) end() {
	for s.err == nil {
		c, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			s.err = err
		case !isSpace(c):
			s.fail("found %q after the JSON", c)
		}
	}
}

// text reads a string, which is valid until the next call.
func (s *scanner) text() []byte {
	s.expect('"')
	s.buf = append(s.buf[:0], '"')
	for s.err == nil {
		part, err := s.in.ReadSlice('"')
		if s.buf = append(s.buf, part...); len(s.buf) > maxString {
			err = bufio.ErrBufferFull
		}
		if err != nil {
			s.failRead(err)
			break
		}
		body := s.buf[1 : len(s.buf)-1]
		if bytes.IndexByte(body, '\\') < 0 {
			return body
		}
		if backslashes := len(body) - len(bytes.TrimRight(body, `\`)); backslashes%2 == 0 {
			return s.unescape()
		}
	}
	return nil
}

func (s *scanner) unescape() []byte {
	var text string
	if err := json.Unmarshal(s.buf, &text); err != nil {
		s.fail("%v", err)
	}
	return append(s.buf[:0], text...)
}

// count reads a whole number that is not negative.
func (s *scanner) count() (n int64) {
	if c := s.peek(); c < '0' || c > '9' {
		s.fail("found %q where a size belongs", c)
	}
	for s.err == nil {
		c, err := s.in.ReadByte()
		switch {
		case err != nil:
			s.failRead(err)
		case c < '0' || c > '9':
			_ = s.in.UnreadByte() // cannot fail after ReadByte
			return n
		case n > (math.MaxInt64-9)/10:
			s.fail("a size is too large")
		default:
			n = n*10 + int64(c-'0')
		}
	}
	return 0
}

// list calls item for each element between the brackets.
func (s *scanner) list(opening, closing byte, item func()) {
	s.expect(opening)
	if s.peek() == closing {
		s.next()
		return
	}
	for s.err == nil {
		item()
		if c := s.next(); c == closing {
			return
		} else if c != ',' {
			s.fail("found %q where a comma or %q belongs", c, closing)
		}
	}
}

// object calls member with each key, for it to read the value.
func (s *scanner) object(member func(key []byte)) {
	s.list('{', '}', func() {
		key := s.text()
		if s.expect(':'); s.err == nil {
			member(key)
		}
	})
}

// skip passes over any value.
func (s *scanner) skip(depth int) {
	if depth > maxDepth {
		s.fail("the JSON is nested more than %d deep", maxDepth)
	}
	switch s.peek() {
	case '"':
		s.text()
	case '{':
		s.object(func([]byte) { s.skip(depth + 1) })
	case '[':
		s.list('[', ']', func() { s.skip(depth + 1) })
	default:
		for c := s.peek(); s.err == nil && c != ',' && c != '}' && c != ']'; c = s.peek() {
			s.next()
		}
	}
}
