package machine

import (
	"testing"
	"testing/fstest"
)

func TestSpareMemory(t *testing.T) {
	const gib = 1 << 30
	const idle = "MemTotal: 62914560 kB\nMemFree: 1 kB\nMemAvailable: 62914560 kB\n" // 60 GiB
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"the desktop keeps a sixth": {map[string]string{"proc/meminfo": idle}, 50 * gib},
		"other programs keep theirs": {
			map[string]string{"proc/meminfo": "MemTotal: 62914560 kB\nMemAvailable: 10485760 kB\n"}, 9 * gib,
		},
		"a parent group's limit holds": {map[string]string{
			"proc/meminfo": idle, "proc/self/cgroup": "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "21474836480\n",
		}, 18 * gib},
		"a version 1 limit holds": {map[string]string{
			"proc/meminfo": idle, "proc/self/cgroup": "5:cpu:/x\n4:memory:/a\n",
			"sys/fs/cgroup/memory/a/memory.limit_in_bytes": "10737418240\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":   "9223372036854771712\n",
		}, 9 * gib},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if m, err := readMemory(root); err != nil || m.Spare() != c.want {
			t.Errorf("%s: %+v gives %d, %v; want %d", name, m, m.Spare(), err, c.want)
		}
	}
}
