package decode

import (
	"nightmail/engine/internal/plan"
	"nightmail/internal/compute"
	"nightmail/internal/machine"
)

// Limits gives the plan's limits on a device. A budget of zero takes what the machine can spare.
func Limits(device compute.Device, budget int64) (plan.Limits, error) {
	if budget == 0 {
		memory, err := machine.ReadMemory()
		if err != nil {
			return plan.Limits{}, err
		}
		budget = memory.Spare()
	}
	info := device.Info()
	if info.MaxHostBytes > 0 {
		budget = min(budget, info.MaxHostBytes)
	}
	return plan.Limits{Host: budget, Card: info.OwnBytes, DeviceHost: info.HostBytes, PreferPacked: info.PrefersPacked}, nil
}
