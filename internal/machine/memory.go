// Package machine reads how much memory this computer can spare.
package machine

import "nightmail/internal/bytesize"

// Memory describes the memory that this process could use.
type Memory struct {
	// Total is the installed memory. Available is what is free or can be freed without paging.
	Total, Available int64
	// Limit is the process's control group's limit, or zero.
	Limit int64
}

// Spare is the budget that "auto" stands for. It leaves the desktop a sixth of the memory and at least 3 GiB,
// since a budget that pushes the system into paging is slower than a smaller one.
func (m Memory) Spare() int64 {
	desktop := min(max(m.Total/6, 3*bytesize.GiB), m.Total/2)
	spare := min(m.Total-desktop, m.Available-m.Available/10)
	if m.Limit > 0 {
		spare = min(spare, m.Limit-m.Limit/10)
	}
	return spare
}
