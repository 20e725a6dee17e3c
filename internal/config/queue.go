package config

import (
	"nightmail/internal/bytesize"
	"nightmail/internal/timetable"
)

// Queue says when the local model may run, and what is kept.
type Queue struct {
	// Hours are in answer.time_zone.
	Hours     timetable.Span `toml:"hours"`
	MainsOnly bool           `toml:"mains_only" default:"false"`
	// SnapshotSpace bounds saved model state.
	SnapshotSpace bytesize.Size `toml:"snapshot_space" default:"16GiB"`
	// KeepDays is how long a quiet thread is kept. Zero is for ever.
	KeepDays int `toml:"keep_days" default:"0" min:"0" max:"36500"`
}
