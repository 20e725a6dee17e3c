package machine

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// ReadMemory measures the memory now. macOS compresses idle programs on demand, so all of it counts as available.
func ReadMemory() (Memory, error) {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return Memory{}, fmt.Errorf("cannot measure the memory; give a size instead of auto: %w", err)
	}
	return Memory{Total: int64(total), Available: int64(total)}, nil
}
