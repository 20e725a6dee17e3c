//go:build linux

package cuda

import (
	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
	"nightmail/internal/gpu/native"
)

// queue is a stream for kernels and one for copies, which events keep in step.
type queue struct {
	kernelStream, copyStream uintptr
	// copied follows the latest copy.
	copied uintptr
	// events are taken in turn. A mark whose event has been used again waits for a later point, which is safe.
	events [256]uintptr
	// marked is the latest mark, and reached the latest known to be done.
	marked, reached gpu.Mark
	unmarkedWork    bool
}

func (q *queue) event(mark gpu.Mark) uintptr { return q.events[mark%gpu.Mark(len(q.events))] }

func (d *driver) createQueue() (err error) {
	q := &d.queue
	for _, stream := range []*uintptr{&q.kernelStream, &q.copyStream} {
		if *stream, err = d.get(d.createStream, streamNonBlocking); err != nil {
			return err
		}
	}
	for i := range q.events {
		if q.events[i], err = d.get(d.createEvent, eventDisableTiming); err != nil {
			return err
		}
	}
	q.copied, err = d.get(d.createEvent, eventDisableTiming)
	return err
}

func (d *driver) Launch(kernel kernels.ID, groups, items int, args []byte) error {
	if err := d.followCopies(); err != nil {
		return err
	}
	f := d.kernels[kernel]
	d.arguments[0] = native.Address(&args[0])
	d.queue.unmarkedWork = true
	return d.call(d.launchKernel, f.handle, uintptr(groups), uintptr(items), 1, f.lanes, 1, 1, 0, d.queue.kernelStream, native.Address(&d.arguments), 0)
}

func (d *driver) Send(to kernels.Address, data []byte) error {
	d.queue.unmarkedWork = true
	return d.call(d.copyToCard, uintptr(to), native.Address(&data[0]), uintptr(len(data)), d.queue.kernelStream)
}

func (d *driver) Mark() (gpu.Mark, error) {
	q := &d.queue
	err := d.followCopies()
	if err == nil && q.unmarkedWork {
		if err = d.call(d.recordEvent, q.event(q.marked+1), q.kernelStream); err == nil {
			q.marked, q.unmarkedWork = q.marked+1, false
		}
	}
	if err != nil {
		// The caller may now free what unmarked work still uses, so let that finish if it can.
		d.Call(d.synchronizeContext)
	}
	return q.marked, err
}

func (d *driver) Reached(mark gpu.Mark) (bool, error) {
	if mark <= d.queue.reached {
		return true, nil
	}
	result := int32(d.Call(d.queryEvent, d.queue.event(mark)))
	if result == errorNotReady {
		return false, nil
	}
	if result == 0 {
		d.queue.reached = mark
	}
	return result == 0, d.explain(d.queryEvent, result)
}

func (d *driver) Await(mark gpu.Mark) error {
	if mark <= d.queue.reached {
		return nil
	}
	if err := d.call(d.synchronizeEvent, d.queue.event(mark)); err != nil {
		d.Call(d.synchronizeContext) // As in Mark.
		return err
	}
	d.queue.reached = mark
	return nil
}
