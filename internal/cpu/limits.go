package cpu

import (
	"fmt"
	"time"

	"nightmail/internal/cpu/kernel"
)

// measureRounds is the number of times that a limit is measured. The best counts, since other programs can only
// make a round slower.
const measureRounds = 5

// MeasureMemoryRate returns the bytes a second that all threads together read from a block of the given size,
// which should be several times that of the processor's caches.
func (d *Device) MeasureMemoryRate(bytes int) (bytesPerSecond float64, err error) {
	const taskBytes = 2 << 20
	if d.err != nil {
		return 0, d.err
	}
	if bytes <= 0 {
		return 0, fmt.Errorf("cannot measure the memory rate on %d bytes", bytes)
	}
	tasks := ceilDiv(bytes, taskBytes)
	block, err := newMemory(tasks * taskBytes)
	if err != nil {
		return 0, err
	}
	defer block.Free()
	piece := func(task int) []byte { return block.bytes[task*taskBytes:][:taskBytes] }
	// Pages that were never written all map to one page of zeros, which would be read from the cache.
	d.pool.run(jobFunc(func(_ *worker, task int) { fill(kernel.Floats(piece(task)), float32(task+1)) }), tasks)
	seconds := d.fastest(func(w *worker, task int) { w.kernels.Read(piece(task)) }, tasks)
	return float64(len(block.bytes)) / seconds, nil
}

// MeasureFMAPeak returns the float32 operations a second that all threads together reach on registers alone.
func (d *Device) MeasureFMAPeak() float64 {
	const loops = 50_000
	tasks := 128 * d.Threads()
	seconds := d.fastest(func(w *worker, _ int) { w.kernels.Spin(loops) }, tasks)
	return float64(tasks*loops*d.kernels.SpinFLOPs) / seconds
}

func (d *Device) fastest(j jobFunc, tasks int) (seconds float64) {
	best := time.Hour
	for range measureRounds {
		start := time.Now()
		d.pool.run(j, tasks)
		best = min(best, time.Since(start))
	}
	return best.Seconds()
}

type jobFunc func(w *worker, task int)

func (f jobFunc) run(w *worker, task int) { f(w, task) }
