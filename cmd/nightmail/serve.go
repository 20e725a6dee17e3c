package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"

	"nightmail/internal/config"
	"nightmail/internal/postoffice"
	"nightmail/internal/statuspage"
	"nightmail/internal/web"
	"nightmail/jobs"
)

type serveCommand struct {
	configFlag
	Verbose bool `short:"v" help:"Also log the decision about each mail."`
}

func (serveCommand) Help() string {
	return `Watches the mailbox and answers until it is stopped. Stopping, or a crash, loses nothing: the next start goes on
from the last token.

Example:

  nightmail serve --config nightmail.toml`
}

func (c serveCommand) Run(ctx context.Context, term terminal) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	var options slog.HandlerOptions
	if c.Verbose {
		options.Level = slog.LevelDebug
	}
	log := slog.New(slog.NewTextHandler(term.err, &options))
	return stopPromptly(ctx, log, func() error {
		s, err := openService(ctx, cfg, log)
		if err != nil {
			return err
		}
		return errors.Join(s.run(ctx), s.close())
	})
}

// service is all that serve runs. Each step of openService adds its part.
type service struct {
	cfg   *config.Config
	log   *slog.Logger
	store *jobs.Store
	// work collects the models and the client for the worker.
	work   jobs.WorkerOptions
	worker *jobs.Worker
	office *postoffice.Office
	web    *web.Server
	page   *statuspage.Page

	// tasks run side by side until their context ends. closers run afterwards, the last one first.
	tasks   []func(context.Context) error
	closers []func() error
}

// openService fails on whatever the owner must mend first. A server that is down is not such a thing.
func openService(ctx context.Context, cfg *config.Config, log *slog.Logger) (*service, error) {
	if err := cfg.CheckServe(); err != nil {
		return nil, err
	}
	s := &service{cfg: cfg, log: log, work: workerOptions(cfg, log)}
	for _, step := range []func(context.Context) error{
		s.openStore, // First, since it turns a second serve away.
		s.openEngine,
		s.openRemote,
		s.openPostOffice,
		s.openGateway,
		s.openStatusPage,
		s.openWorker,
		s.openHTTP,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.close())
		}
	}
	return s, nil
}

func (s *service) openStore(ctx context.Context) (err error) {
	if s.store, err = jobs.Open(ctx, s.cfg.DataDir, jobs.Options{Exclusive: true, Log: s.log}); err == nil {
		s.closers = append(s.closers, s.store.Close)
	}
	return err
}

func (s *service) openPostOffice(context.Context) (err error) {
	if s.cfg.PostOffice == nil {
		return nil
	}
	if s.office, err = startPostOffice(s.cfg, s.log, s.store.BlameDisk); err == nil {
		s.closers = append(s.closers, s.office.Close)
	}
	return err
}

func (s *service) openWorker(context.Context) error {
	s.worker = jobs.NewWorker(s.store, s.work)
	s.tasks = append(s.tasks, s.worker.Run)
	return nil
}

// run returns when the context has ended, or a task has failed, and all tasks have stopped.
func (s *service) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range s.tasks {
		group.Go(func() error { return task(ctx) })
	}
	return group.Wait()
}

func (s *service) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
