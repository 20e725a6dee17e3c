//go:build darwin || linux

package metal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"nightmail/internal/gpu"
	"nightmail/internal/gpu/kernels"
	"nightmail/internal/gpu/native"
)

// batchLaunches is how many launches a command buffer takes before the GPU is let start on it.
const batchLaunches = 16

// queue numbers its command buffers from 1, and a mark is the number of the last one before it. Each has one
// serial encoder, so launches run in order.
type queue struct {
	commands object
	// batch and its encoder are retained while they take launches, since they outlive autorelease pools.
	batch, encoder object
	launches       int
	// running are the committed command buffers that follow the first `finished`.
	running  []object
	finished gpu.Mark
}

func (q *queue) committed() gpu.Mark { return q.finished + gpu.Mark(len(q.running)) }

func (d *driver) Launch(kernel kernels.ID, groups, items int, args []byte) error {
	q, p := &d.queue, &d.pipelines[kernel]
	if q.batch == 0 {
		batch := d.get(q.commands, "commandBuffer")
		encoder := d.get(batch, "computeCommandEncoder")
		if encoder == 0 {
			return errors.New("no command buffer could be made")
		}
		q.batch, q.encoder = d.get(batch, "retain"), d.get(encoder, "retain")
	}
	// Metal cannot see which buffers the addresses in args lead to.
	for _, w := range d.memory.inUse {
		if number := q.committed() + 1; w.declaredIn != number {
			d.send(q.encoder, "useResource:usage:", uintptr(w.buffer), w.usage)
			w.declaredIn = number
		}
	}
	d.send(q.encoder, "setComputePipelineState:", uintptr(p.state))
	d.send(q.encoder, "setBytes:length:atIndex:", native.Address(&args[0]), uintptr(len(args)), 0)
	d.sendSizes(q.encoder, "dispatchThreadgroups:threadsPerThreadgroup:",
		[3]uintptr{uintptr(groups), uintptr(items), 1}, [3]uintptr{uintptr(p.kernel.Lanes), 1, 1})
	// macOS ends a command buffer that keeps the display waiting for long.
	if q.launches++; q.launches == batchLaunches || p.kernel.Long {
		d.commit()
	}
	return nil
}

func (d *driver) commit() {
	q := &d.queue
	if q.batch == 0 {
		return
	}
	d.send(q.encoder, "endEncoding")
	d.release(q.encoder)
	d.send(q.batch, "commit")
	q.running = append(q.running, q.batch)
	q.batch, q.encoder, q.launches = 0, 0, 0
}

func (d *driver) Mark() (gpu.Mark, error) {
	d.commit()
	return d.queue.committed(), nil
}

func (d *driver) Reached(mark gpu.Mark) (bool, error) {
	for q := &d.queue; q.finished < mark; {
		if d.send(q.running[0], "status") < statusCompleted {
			return false, nil
		}
		if err := d.retireOldest(); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Await waits for every command buffer even if one fails, since the others still use their memory.
func (d *driver) Await(mark gpu.Mark) (err error) {
	for q := &d.queue; q.finished < mark; {
		d.send(q.running[0], "waitUntilCompleted")
		err = cmp.Or(err, d.retireOldest())
	}
	return err
}

func (d *driver) retireOldest() error {
	q := &d.queue
	oldest := q.running[0]
	defer d.release(oldest)
	q.running = slices.Delete(q.running, 0, 1)
	q.finished++
	if d.send(oldest, "status") == statusError {
		return fmt.Errorf("the GPU failed: %w", d.explain(d.get(oldest, "error")))
	}
	return nil
}
