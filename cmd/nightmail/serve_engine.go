package main

import (
	"context"
	"fmt"
	"log/slog"

	"nightmail/engine"
	"nightmail/internal/config"
	"nightmail/internal/llm"
)

// engineOptions gives the settings of [model].
func engineOptions(cfg *config.Config, log *slog.Logger) engine.Options {
	model := cfg.Model
	device := deviceFlags{Threads: uint16(model.Threads), Backend: model.Backend, GPUMemory: model.GPUMemory}
	options := engine.Options{
		Dirs: model.Dirs, Memory: int64(model.Memory), ImageTokens: model.ImageTokens, Logger: log,
		OpenDevice: device.opener(log), OpenSpareDevice: device.spare(),
	}
	if !cfg.Answer.Images {
		options.ImageTokens = -1
	}
	return options
}

// openEngine validates the whole model. Its weights are read when the first job starts.
func (s *service) openEngine(ctx context.Context) error {
	if s.cfg.Model == nil {
		return nil
	}
	options := engineOptions(s.cfg, s.log)
	options.Store.StateDir = s.cfg.DataDir
	if err := (fetchFlags{s.cfg.Model.FetchMissing, s.cfg.Model.DiskLimit}).fetchMissing(ctx, &options); err != nil {
		return err
	}
	model, err := engine.Open(options)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, model.Close)
	if _, err := model.CountTokens(llm.Request{Messages: []llm.Message{llm.TextMessage(llm.User, "Hello")}}); err != nil {
		return fmt.Errorf("the model cannot read text: %w", err)
	}
	s.log.Info("the model is ready", "name", model.Info().Name, "plan", model.Plan())
	s.work.Local = model
	if !model.Sees() && s.cfg.Remote == nil {
		s.cfg.Answer.Images = false // So that pictures are skipped by name, and never decoded.
	}
	s.work.Notes = func() []string { return driveNotes(model.Stats()) }
	return nil
}
