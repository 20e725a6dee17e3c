package cpu

import (
	"fmt"
	"time"

	"nightmail/internal/cpu/kernel"
)

const (
	// measureRounds is the number of times that a limit is measured. The best counts, since other programs can
	// only make a round slower.
	measureRounds = 5
	// pieceBytes is what a thread reads in one task.
	pieceBytes = 2 << 20
)

// MeasureMemoryRate returns the bytes a second that all threads together read from a block of the given size,
// which should be several times that of the processor's caches.
func (d *Device) MeasureMemoryRate(bytes int) (bytesPerSecond float64, err error) {
	if bytes <= 0 {
		return 0, fmt.Errorf("cannot measure the memory rate on %d bytes", bytes)
	}
	block, err := newMemory(roundUp(bytes, pieceBytes))
	if err != nil {
		return 0, err
	}
	defer block.Free()
	d.touch(block.bytes)
	for range measureRounds {
		bytesPerSecond = max(bytesPerSecond, d.memoryRate(block.bytes))
	}
	return bytesPerSecond, nil
}

// MeasureFMAPeak returns the float32 operations a second that all threads together reach on registers alone.
func (d *Device) MeasureFMAPeak() (flops float64) {
	for range measureRounds {
		flops = max(flops, d.fmaRate())
	}
	return flops
}

// touch writes to every page of a block. Until then all map to one page of zeros, which would be read from the cache.
func (d *Device) touch(block []byte) {
	d.timed(len(block)/pieceBytes, func(task int) {
		fill(kernel.Floats(block[task*pieceBytes:][:pieceBytes]), float32(task+1))
	})
}

func (d *Device) memoryRate(block []byte) (best float64) {
	for _, read := range d.kernels.Reads {
		seconds := d.timed(len(block)/pieceBytes, func(task int) { read(block[task*pieceBytes:][:pieceBytes]) })
		best = max(best, float64(len(block))/seconds)
	}
	return best
}

func (d *Device) fmaRate() float64 {
	const loops = 40_000
	tasks := 128 * d.Threads()
	seconds := d.timed(tasks, func(int) { d.kernels.Spin(loops) })
	return float64(tasks) * loops * float64(d.kernels.SpinFLOPs) / seconds
}

func (d *Device) timed(tasks int, j jobFunc) (seconds float64) {
	start := time.Now()
	d.pool.run(j, tasks)
	return time.Since(start).Seconds()
}

type jobFunc func(task int)

func (f jobFunc) run(_ *worker, task int) { f(task) }
