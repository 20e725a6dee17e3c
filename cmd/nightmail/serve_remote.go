package main

import (
	"context"
	"log/slog"

	"nightmail/internal/config"
	"nightmail/internal/openai/remote"
)

// newRemote gives the model of [remote].
func newRemote(settings *config.Remote, log *slog.Logger) (*remote.Model, error) {
	return remote.New(remote.Options{
		URL: settings.URL, Model: settings.Model, APIKey: settings.APIKey.Get, Concurrency: settings.Concurrency, Logger: log,
	})
}

// openRemote reads the key, but leaves the server alone: if it is down, its jobs wait.
func (s *service) openRemote(ctx context.Context) error {
	if s.cfg.Remote == nil {
		return nil
	}
	model, err := newRemote(s.cfg.Remote, s.log)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, model.Close)
	if err := model.LoadKey(ctx); err != nil {
		return err
	}
	s.log.Info("a remote model is configured", "name", s.cfg.Remote.Model, "only_for_quick", s.cfg.Model != nil)
	s.work.Remote = model
	return nil
}
