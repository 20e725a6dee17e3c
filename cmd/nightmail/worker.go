package main

import (
	"log/slog"
	"sync"
	"time"

	"nightmail/internal/config"
	"nightmail/internal/power"
	"nightmail/internal/timetable"
	"nightmail/jobs"
)

// workerOptions gives the worker's settings. The caller adds the models and the client.
func workerOptions(cfg *config.Config, log *slog.Logger) jobs.WorkerOptions {
	var warnOnce sync.Once
	options := jobs.WorkerOptions{
		Hours:          timetable.Hours{Span: cfg.Queue.Hours, Zone: cfg.Answer.TimeZone},
		SnapshotBudget: int64(cfg.Queue.SnapshotSpace),
		Retention:      time.Duration(cfg.Queue.KeepDays) * 24 * time.Hour,
		KeepAwake: func() func() {
			return power.KeepAwake(func(err error) {
				warnOnce.Do(func() { log.Warn("cannot keep the machine awake; turn off its automatic sleep", "error", err) })
			})
		},
	}
	if cfg.Queue.MainsOnly {
		source := power.NewSource()
		options.Pause = func() string {
			if source.OnBattery() {
				return "on battery, and queue.mains_only is set"
			}
			return ""
		}
	}
	return options
}
