package expertstore

import (
	"fmt"
	"sync"
)

// Progress hears how many bytes of a stage, such as "Downloading", are done. Calls do not overlap.
type Progress func(stage string, done, total int64)

// meter counts the work of a stage from several goroutines.
type meter struct {
	report Progress
	stage  string

	mu          sync.Mutex
	done, total int64
}

func (p Progress) start(stage string, done, total int64) *meter {
	m := &meter{report: p, stage: stage, done: done, total: total}
	m.add(0)
	return m
}

func (m *meter) add(bytes int64) {
	if m == nil || m.report == nil || m.total == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = min(max(m.done+bytes, 0), m.total)
	m.report(m.stage, m.done, m.total)
}

// Write counts a stream.
func (m *meter) Write(p []byte) (int, error) {
	m.add(int64(len(p)))
	return len(p), nil
}

func sizeText(bytes int64) string {
	for shift, unit := range []string{"KiB", "MiB", "GiB"} {
		if value := float64(bytes) / float64(int64(1024)<<(10*shift)); value < 1024 {
			return fmt.Sprintf("%.1f%s", value, unit)
		}
	}
	return fmt.Sprintf("%.2fTiB", float64(bytes)/(1<<40))
}
