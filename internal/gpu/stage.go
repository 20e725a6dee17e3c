package gpu

import (
	"errors"

	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// span identifies bytes of host memory.
type span struct {
	first *byte
	bytes int
}

var _ compute.Stager = (*Device)(nil)

// Stage implements compute.Stager.
func (d *Device) Stage(room compute.Memory, weights []compute.Weights) {
	const align = 256
	if !d.isCard() || !d.begin() {
		return
	}
	defer d.driver.End()
	clear(d.staged)
	a, ok := room.(*allocation)
	if !ok || a.device != d || a.buffer == nil {
		d.check(errors.New("weights cannot be staged in memory that is freed or is not this device's"))
		return
	}
	used := 0
	for i := range weights {
		for _, data := range [2][]byte{weights[i].Data, weights[i].Scales} {
			if used+len(data) > a.bytes || d.err != nil {
				return
			}
			if len(data) > 0 {
				address := a.buffer.Use() + kernels.Address(used)
				d.check(d.driver.Send(address, data))
				d.staged[span{&data[0], len(data)}] = address
				d.linkBytes += int64(len(data))
				used += ceilDiv(len(data), align) * align
			}
		}
	}
}

// unsentBytes is how much of some weights has yet to cross the link.
func (d *Device) unsentBytes(w *compute.Weights) int {
	if len(w.Data) > 0 && d.staged[span{&w.Data[0], len(w.Data)}] != 0 {
		return 0
	}
	return hostBytes(w)
}
