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

// sizeText uses the decimal units in which drives are sold.
func sizeText(bytes int64) string {
	value, unit := float64(bytes)/1e3, "kB"
	for _, larger := range []string{"MB", "GB", "TB"} {
		if value >= 999.5 {
			value, unit = value/1e3, larger
		}
	}
	return fmt.Sprintf("%.3g %s", value, unit)
}
