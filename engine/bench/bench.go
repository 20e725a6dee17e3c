// Package bench measures a machine's limits and the engine beside them, and forecasts the full model.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"nightmail/engine"
	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/forecast"
	"nightmail/engine/internal/plan"
	"nightmail/expertstore"
	"nightmail/internal/compute"
	"nightmail/internal/cpu"
)

// Options are the settings of Run.
type Options struct {
	// Model holds a checkpoint, a folder for each drive. Without it a slice at the released widths is written.
	Model []string
	// Drives are folders on the drives to measure when there is no Model. The slice goes into the first.
	Drives []string
	// Memory bounds every case and is the forecast's budget. Zero takes what the machine can spare.
	Memory int64
	// Cases chooses from CaseNames. Empty means all but the slow ones.
	Cases []string
	// OpenDevice opens the back end. Nil uses the CPU.
	OpenDevice func() (compute.Device, error)
	// Progress is told what is going on. It may be nil.
	Progress io.Writer
}

// session is a run's state.
type session struct {
	Options
	report     Report
	limits     plan.Limits
	checkpoint *decode.Checkpoint
	model      forecast.Model
	// computing holds what the cases so far showed of the engine's speed when it does not wait for a drive.
	computing computing
}

// Run measures the limits, then each case, and ends with the forecast.
func Run(ctx context.Context, opts Options) (_ *Report, err error) {
	chosen, err := chooseCases(opts.Cases)
	if err != nil {
		return nil, err
	}
	s := &session{Options: opts}
	s.setDefaults()
	images := slices.ContainsFunc(chosen, func(c benchCase) bool { return c.name == imageCase })
	if len(s.Model) > 0 { // a mistake in the path shows before the wait
		if err := s.open(s.Model, images); err != nil {
			return nil, err
		}
		defer s.checkpoint.Store.Close()
	}
	if s.Drives, err = distinctDrives(s.Drives); err != nil {
		return nil, err
	}
	if err := s.measureMachine(ctx); err != nil {
		return nil, err
	}
	if len(s.Model) == 0 {
		dir, remove, err := s.writeSlice(ctx, images)
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, remove()) }()
		s.Drives[0] = dir
		if err := s.open([]string{dir}, images); err != nil {
			return nil, err
		}
		defer s.checkpoint.Store.Close()
	}
	for _, c := range chosen {
		if len(opts.Cases) == 0 && !s.suits(c) {
			continue
		}
		if err := s.runCase(ctx, c); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	s.forecastFullModel()
	return &s.report, nil
}

func (s *session) setDefaults() {
	if s.Progress == nil {
		s.Progress = io.Discard
	}
	if s.OpenDevice == nil {
		s.OpenDevice = openCPU
	}
	if len(s.Model) > 0 {
		s.Drives = s.Model
	} else if len(s.Drives) == 0 {
		s.Drives = []string{"."}
	}
}

func openCPU() (compute.Device, error) { return cpu.New(cpu.Options{}) }

func (s *session) open(dirs []string, images bool) (err error) {
	imageTokens := 0
	if images {
		imageTokens = engine.DefaultImageTokens
	}
	if s.checkpoint, err = decode.OpenCheckpoint(dirs, expertstore.Options{}, imageTokens); err != nil {
		return err
	}
	c := s.checkpoint.Language
	s.model = forecast.New(c)
	s.report.Model = fmt.Sprintf("%s: %d layers, %d experts each; a token takes %.2f GB of trunk and head and %.2f GB of experts",
		c.Name(), c.Layers, c.Experts, s.model.TrunkBytes()/1e9, s.model.RoutedBytes()/1e9)
	return nil
}

func (s *session) say(format string, args ...any) { fmt.Fprintf(s.Progress, format+"\n", args...) }
