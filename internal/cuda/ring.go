//go:build linux

package cuda

import (
	"fmt"
	"slices"

	"nightmail/internal/bytesize"
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
	"nightmail/internal/gpu/native"
)

const (
	// weightAlign starts weights on a cache line, wherever they lay in their file.
	weightAlign = 256
	vectorAlign = 16
	mostRounds  = 128
)

// ring is the card's memory through which weights in host memory pass. Copies run ahead of the kernels until
// they meet weights still in use, and the host waits for neither. Positions only grow, and wrap when used.
type ring struct {
	base  uintptr
	bytes int
	// Positions from open to head have been borrowed since the last Return.
	open, head int
	// rounds are the returned spans that the copy stream has not yet waited for, oldest first.
	rounds []round
	// pending is a copy that is held back in case the next weights adjoin it. It ends at head.
	pending struct {
		from  uintptr
		bytes int
	}
	unfollowedCopies bool
}

type round struct {
	start int
	// used is reached when the kernels have finished with the span.
	used gpu.Mark
}

func (r *ring) address(position int) uintptr { return r.base + uintptr(position%r.bytes) }

func (d *driver) Borrow(data []byte) (kernels.Address, error) {
	r := &d.ring
	from, start := native.Address(&data[0]), r.head
	adjoins := r.pending.bytes > 0 && from == r.pending.from+uintptr(r.pending.bytes) && start%vectorAlign == 0
	if !adjoins {
		start = native.RoundUp(start, weightAlign)
	}
	if lap := native.RoundUp(start, r.bytes); start+len(data) > lap {
		start, adjoins = lap, false
	}
	if r.open == r.head {
		r.open = start
	}
	if start+len(data)-r.open > r.bytes {
		return 0, fmt.Errorf("a matrix of %v does not fit the card's ring of %v", bytesize.Size(len(data)), bytesize.Size(r.bytes))
	}
	if !adjoins {
		if err := d.startCopy(); err != nil {
			return 0, err
		}
		r.pending.from = from
	}
	r.pending.bytes += len(data)
	r.head = start + len(data)
	return kernels.Address(r.address(start)), nil
}

// startCopy queues the pending copy, behind the last use of what it overwrites.
func (d *driver) startCopy() error {
	r, q := &d.ring, &d.queue
	bytes := r.pending.bytes
	if bytes == 0 {
		return nil
	}
	r.pending.bytes = 0
	overwritten := 0
	for overwritten < len(r.rounds) && r.rounds[overwritten].start < r.head-r.bytes {
		overwritten++
	}
	if overwritten > 0 && r.rounds[overwritten-1].used > q.reached {
		if err := d.call(d.streamWait, q.copyStream, q.event(r.rounds[overwritten-1].used), 0); err != nil {
			return err
		}
	}
	r.rounds = slices.Delete(r.rounds, 0, overwritten)
	r.unfollowedCopies = true
	return d.call(d.copyToCard, r.address(r.head-bytes), r.pending.from, uintptr(bytes), q.copyStream)
}

// followCopies makes the next kernels wait for all weights borrowed so far.
func (d *driver) followCopies() error {
	if err := d.startCopy(); err != nil || !d.ring.unfollowedCopies {
		return err
	}
	q := &d.queue
	d.ring.unfollowedCopies, q.unmarkedWork = false, true
	if err := d.call(d.recordEvent, q.copied, q.copyStream); err != nil {
		return err
	}
	return d.call(d.streamWait, q.kernelStream, q.copied, 0)
}

func (d *driver) Return() error {
	r := &d.ring
	used, err := d.Mark()
	if len(r.rounds) == mostRounds {
		r.rounds[1].start = r.rounds[0].start
		r.rounds = slices.Delete(r.rounds, 0, 1)
	}
	r.rounds = append(r.rounds, round{r.open, used})
	r.open = r.head
	return err
}
