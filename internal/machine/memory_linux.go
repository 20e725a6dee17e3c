package machine

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

// ReadMemory measures the memory now.
func ReadMemory() (Memory, error) { return readMemory(os.DirFS("/")) }

func readMemory(root fs.FS) (Memory, error) {
	info, err := fs.ReadFile(root, "proc/meminfo")
	if err != nil {
		return Memory{}, fmt.Errorf("cannot measure the memory; give a size instead of auto: %w", err)
	}
	m := Memory{Limit: groupLimit(root)}
	for line := range strings.Lines(string(info)) {
		var name string
		var kiB int64
		if _, err := fmt.Sscan(line, &name, &kiB); err != nil {
			continue
		}
		switch name {
		case "MemTotal:":
			m.Total = kiB << 10
		case "MemAvailable:":
			m.Available = kiB << 10
		}
	}
	return m, nil
}

// groupLimit is the lowest memory limit of this process's control groups and their parents, in either version.
func groupLimit(root fs.FS) (lowest int64) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without the file there is no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount, file := "sys/fs/cgroup", "memory.max"
		if strings.Contains(fields[1], "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if fields[1] != "" {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(mount, group, file))
			// Version 1 writes "no limit" as a number near the largest.
			limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 61)
			if err == nil && (lowest == 0 || limit < lowest) {
				lowest = limit
			}
			if group == "/" {
				break
			}
		}
	}
	return lowest
}
