package gpu

import (
	"errors"
	"time"

	"nightmail/internal/gpu/kernels"
)

// bestRate returns the highest rate, in amount a second, of several timed runs of work.
func (d *Device) bestRate(amount float64, work func()) (float64, error) {
	best := 0.0
	for range 5 {
		if !d.begin() {
			break
		}
		d.drain()
		start := time.Now()
		work()
		d.drain()
		best = max(best, amount/time.Since(start).Seconds())
		d.driver.End()
	}
	if d.err != nil {
		return 0, d.err
	}
	return best, nil
}

// MeasureMemoryRate returns the bytes a second at which the GPU reads a buffer of the given size, or of as
// much as is left on a card.
func (d *Device) MeasureMemoryRate(bytes int) (float64, error) {
	const passes = 8
	if d.isCard() {
		bytes = min(bytes, int(d.ownBytes))
	}
	groups := max(bytes/kernels.ScanBytes, 1)
	a, err := d.allocate(groups*kernels.ScanBytes, false)
	if err != nil {
		return 0, err
	}
	defer a.Free()
	return d.bestRate(passes*float64(a.bytes), func() {
		for range passes {
			launch(d, kernels.Scan, groups, 1, &kernels.MeasureArgs{Data: a.buffer.Use()})
		}
	})
}

// MeasureFMAPeak returns the float32 operations a second of fused multiply-adds alone, or zero if the
// device has failed.
func (d *Device) MeasureFMAPeak() float64 {
	// The work grows until it takes long enough to time, whatever the size of the GPU.
	const enough, mostRounds = 20 * time.Millisecond, 512
	for groups, rounds := 16, 4; ; groups, rounds = 4*groups, min(4*rounds, mostRounds) {
		flops := float64(groups) * float64(rounds) * kernels.BurnFlops
		rate, err := d.bestRate(flops, func() {
			launch(d, kernels.Burn, groups, 1, &kernels.MeasureArgs{Data: d.scratch.Use(), Rounds: uint32(rounds)})
		})
		if err != nil || flops/rate >= enough.Seconds() {
			return rate
		}
	}
}

// MeasureLinkRate returns the bytes a second at which weights in host memory reach a card.
func (d *Device) MeasureLinkRate() (float64, error) {
	const copies = 8
	if !d.isCard() {
		return 0, d.named(errors.New("the GPU reads host memory without a link"))
	}
	a, err := d.allocate(d.props.BorrowBytes, true)
	if err != nil {
		return 0, err
	}
	defer a.Free()
	return d.bestRate(copies*float64(a.bytes), func() {
		for range copies {
			address, err := d.borrow(a.Bytes())
			d.check(err)
			launch(d, kernels.Scan, 1, 1, &kernels.MeasureArgs{Data: address})
			d.returnBorrowed()
		}
	})
}

// LinkBytes counts the bytes of weights that operations have sent to a card. Keep's are not among them.
func (d *Device) LinkBytes() int64 { return d.linkBytes }
