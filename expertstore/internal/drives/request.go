package drives

import (
	"errors"
	"time"

	"nightmail/expertstore/internal/disk"
)

// Priority orders reads. A drive starts a piece only when it has none of a lower number waiting.
type Priority int

// The priorities.
const (
	Urgent Priority = iota
	Ahead
	Idle
	Priorities
)

// Set has a bit for each drive.
type Set uint64

// Max is the most drives that a Set holds.
const Max = 64

// Only returns the set of one drive.
func Only(drive int) Set { return 1 << drive }

// Has reports whether the set holds a drive.
func (s Set) Has(drive int) bool { return s&Only(drive) != 0 }

// The errors of a Reader that do not mean that its drive is failing.
var (
	ErrAbsent  = errors.New("not there: run 'nightmail model pull' to finish the download")
	ErrDamaged = errors.New("damaged: run 'nightmail model verify --repair'")
)

// ErrCanceled ends a request that was withdrawn.
var ErrCanceled = errors.New("the read was canceled")

// Reader performs pieces.
type Reader interface {
	// ReadPiece reads p from one of its Choices. If it fails part-way, it may take what it did read off p.
	ReadPiece(drive int, p *Piece, scratch *Scratch) error
}

// Scratch is memory that a Reader may use during a call.
type Scratch struct {
	Vector disk.Vector
	Bytes  []byte
}

// Piece is one read from one drive.
type Piece struct {
	Reader  Reader
	Choices Set
	// Lane, Offset and Length say what to read, in the Reader's terms.
	Lane           int
	Offset, Length int64
	// Memory receives the shard's bytes from Origin on, of which the piece is a part.
	Memory []byte
	Origin int64

	request    *Request
	queue      *queue // nil unless waiting
	next, prev *Piece
	failed     Set
	err        error
}

// flight is a piece in progress. The piece's own bounds belong to its Reader meanwhile.
type flight struct {
	piece    *Piece
	bytes    int64
	started  time.Time
	expected float64 // seconds
}

// Owner hears about a request, on a goroutine of the scheduler that holds none of its locks.
type Owner interface {
	// Done says that no drive will touch the request's memory again.
	Done(err error)
	// Late says, repeatedly, that reading everything again without a drive would probably be sooner than
	// waiting for it. A read cannot be called back, so the second request needs memory of its own.
	// Late may arrive just after Done.
	Late(drive int)
}

// Request is a set of pieces that succeed or fail together. It can be used again once it is done.
type Request struct {
	Owner  Owner
	Pieces []Piece
	// Avoid is used only for pieces that have no other choice.
	Avoid Set

	priority   Priority
	bytes      int64
	unfinished int
	err        error
}

// queue is a list of waiting pieces.
type queue struct {
	head, tail *Piece
	bytes      int64
}

func (q *queue) push(p *Piece) {
	p.queue, p.prev, p.next = q, q.tail, nil
	if q.tail == nil {
		q.head = p
	} else {
		q.tail.next = p
	}
	q.tail = p
	q.bytes += p.Length
}

func (q *queue) remove(p *Piece) {
	if p.prev == nil {
		q.head = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		q.tail = p.prev
	} else {
		p.next.prev = p.prev
	}
	q.bytes -= p.Length
	p.queue, p.prev, p.next = nil, nil, nil
}

// Cut appends whole as equal pieces of at most about PieceBytes, each a multiple of unit.
func Cut(pieces []Piece, unit int64, whole Piece) []Piece {
	count := whole.Length/PieceBytes + 1
	step := disk.RoundUp((whole.Length+count-1)/count, unit)
	for done := int64(0); done < whole.Length; done += step {
		p := whole
		p.Offset, p.Length = whole.Offset+done, min(step, whole.Length-done)
		pieces = append(pieces, p)
	}
	return pieces
}
