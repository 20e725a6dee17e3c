package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"nightmail/engine"
	"nightmail/internal/config"
	"nightmail/internal/doctor"
)

type doctorCommand struct {
	configFlag
	JSON bool `help:"Print one JSON object."`
}

func (doctorCommand) Help() string {
	return `Checks the config, both logins, a recent mail, the model, drives, memory, GPU and free space. It sends no mail and changes nothing. The exit status is 1 if anything failed; warnings do not count.

Example:

  nightmail doctor`
}

func (c doctorCommand) Run(ctx context.Context, term terminal) error {
	var report doctor.Report
	if !c.JSON {
		report.Live = term.out
	}
	if cfg, err := c.load(); report.Require("config", err, "") {
		examine(ctx, &report, cfg)
	}
	if c.JSON {
		if err := json.NewEncoder(term.out).Encode(report); err != nil {
			return err
		}
	}
	if n := report.Failures(); n > 0 {
		return fmt.Errorf("%d of %d checks failed", n, len(report.Findings))
	}
	return ctx.Err()
}

// examine goes on past a failure wherever it can, so that one run shows every mistake.
func examine(ctx context.Context, report *doctor.Report, cfg *config.Config) {
	if report.Require("config", cfg.CheckServe(), "") {
		report.Config(cfg.File, mailPolicy(cfg))
	}
	serving := report.Data(ctx, cfg.DataDir, cfg.Queue.SnapshotSpace)
	if office := cfg.PostOffice; office != nil {
		report.PostOffice(cfg.DataDir, office.CertFile, office.KeyFile)
		if !serving {
			report.Port("postoffice.imap_listen", office.IMAPListen)
			report.Port("postoffice.smtp_listen", office.SMTPListen)
		}
	} else if cfg.HasMail() && cfg.CheckLogin() == nil {
		if account, err := mailAccount(cfg); report.Require("login", err, "") {
			report.Mailbox(ctx, account, mailPolicy(cfg))
		}
	}
	if cfg.HTTP != nil {
		if _, err := cfg.HTTP.Token.Get(ctx); report.Require("http", err, "") && !serving {
			report.Port("http.listen", cfg.HTTP.Listen)
		}
	}
	if cfg.Model != nil && len(cfg.Model.Dirs) > 0 {
		report.Model(ctx, doctor.Model{
			Options:      func(log *slog.Logger) engine.Options { return engineOptions(cfg, log) },
			FetchMissing: cfg.Model.FetchMissing, Serving: serving, AnswerTokens: cfg.Answer.MaxTokens,
		})
	}
	if cfg.Remote != nil && cfg.Remote.URL != "" {
		if model, err := newRemote(cfg.Remote, slog.New(slog.DiscardHandler)); report.Require("remote", err, "") {
			report.Remote(ctx, model)
			model.Close()
		}
	}
}
