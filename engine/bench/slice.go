package bench

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/synthetic"
	"nightmail/internal/bytesize"
	"nightmail/internal/progress"
)

// diskMargin is left free beside the slice.
const diskMargin = 2 * bytesize.GiB

// slice returns the released model cut down. Four layers of 128 experts are the standard slice.
func slice(layers, experts, vocabulary int) *k3.Config {
	c := k3.Released()
	c.Text.Layers, c.Text.Experts, c.Text.Vocabulary = layers, experts, vocabulary
	if layers < 4 { // one layer of each kind
		c.Text.KDA.Layers, c.Text.KDA.MLALayers = []int{1}, []int{2}
	}
	return c
}

func standardSlice() *k3.Config { return slice(4, 128, k3.Released().Text.Vocabulary) }

// chooseSlice returns the largest slice that fits the disk and, if any does, the memory too.
func chooseSlice(limits plan.Limits, freeBytes int64, images bool) (chosen *k3.Config, _ error) {
	limits.Sequences, limits.Context = 1, caseContext
	var need int64
	for _, c := range []*k3.Config{standardSlice(), slice(4, 64, 16384), slice(2, 48, 16384)} {
		if !images {
			c.Vision = nil
		}
		if need = synthetic.Size(c) + diskMargin; need > freeBytes {
			continue
		}
		chosen = c
		p, err := plan.Divide(decode.LanguageNeeds(k3.NewLanguage(&c.Text), c.Text.ExpertBytes(), 1), limits)
		if err == nil && p.AllExperts {
			break
		}
	}
	if chosen == nil {
		return nil, fmt.Errorf("has %v free, and the smallest slice needs %v: free some, or name another folder with --dir",
			bytesize.Size(freeBytes), bytesize.Size(need))
	}
	return chosen, nil
}

// writeSlice writes a slice into a new folder on the first drive.
func (s *session) writeSlice(ctx context.Context, images bool) (dir string, remove func() error, err error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.Drives[0], &disk); err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.Drives[0], err)
	}
	config, err := chooseSlice(s.limits, int64(disk.Bavail*uint64(disk.Bsize)), images)
	if err != nil {
		return "", nil, fmt.Errorf("%s %w", s.Drives[0], err)
	}
	if dir, err = os.MkdirTemp(s.Drives[0], "nightmail-bench-"); err != nil {
		return "", nil, err
	}
	remove = func() error { return os.RemoveAll(dir) }
	size := synthetic.Size(config)
	s.say("Writing a slice of %v into %s; it is removed at the end", bytesize.Size(size), dir)
	bar := progress.New(s.Progress, "Writing", size, progress.Bytes)
	defer bar.Close()
	if err := synthetic.Write(ctx, dir, config, bar.Add); err != nil {
		return "", nil, errors.Join(err, remove())
	}
	return dir, remove, nil
}
