package main

import (
	"context"
	"fmt"

	"nightmail/internal/config"
	"nightmail/internal/llm"
	"nightmail/internal/oauth"
	"nightmail/mailgw"
)

// openGateway comes after the models and the post office.
func (s *service) openGateway(ctx context.Context) error {
	cfg := s.cfg
	if !cfg.HasMail() {
		return nil
	}
	for _, password := range []config.Secret{cfg.IMAP.Password, cfg.SMTP.Password} {
		// A command may only be waiting for a locked password manager, so it is left to the retries.
		if password.Command != "" {
			continue
		}
		if _, err := password.Get(ctx); err != nil {
			return err
		}
	}
	account, err := mailAccount(cfg)
	if err != nil {
		return err
	}
	answer := cfg.Answer
	gateway, err := mailgw.New(s.store, mailgw.Options{
		Account: account, Policy: mailPolicy(cfg), Local: s.work.Local, Remote: s.work.Remote,
		Answering: mailgw.Answering{
			Instructions: answer.Instructions, Effort: llm.Effort(answer.Effort), AttachReasoning: answer.AttachReasoning,
			MaxTokens: answer.MaxTokens, MaxPromptTokens: answer.MaxPromptTokens, Temperature: answer.Temperature, TopP: answer.TopP,
		},
		Deadlines: answer.Deadlines(), Receipts: answer.Receipts, DailyLimit: cfg.Access.DailyLimit, Logger: s.log,
	})
	if err != nil {
		return err
	}
	if cfg.Access.TrustFromHeader {
		s.log.Warn("access.trust_from_header is set, so anyone can pose as an allowed sender")
	}
	s.log.Info("answering mail", "address", cfg.Address.Address, "imap", cfg.IMAP.Address, "smtp", cfg.SMTP.Address)
	s.work.Client = gateway.Client()
	s.tasks = append(s.tasks, func(ctx context.Context) error {
		gateway.Run(ctx)
		return nil
	})
	return nil
}

// mailAccount gathers [imap] and [smtp].
func mailAccount(cfg *config.Config) (account mailgw.Account, err error) {
	account = mailgw.Account{
		Folder: cfg.IMAP.Mailbox, SentFolder: cfg.IMAP.SentFolder, Poll: cfg.IMAP.Poll,
		FilesSent: cfg.Preset().FilesSent,
	}
	tokens := oauthAccount(cfg)
	if tokens != nil {
		if err := tokens.CheckLoggedIn(); err != nil {
			return account, err
		}
	}
	if account.IMAP, err = mailServer(&cfg.IMAP.Server, tokens); err != nil {
		return account, fmt.Errorf("imap.%w", err)
	}
	if account.SMTP, err = mailServer(&cfg.SMTP, tokens); err != nil {
		return account, fmt.Errorf("smtp.%w", err)
	}
	return account, nil
}

func mailServer(settings *config.Server, tokens *oauth.Account) (server mailgw.Server, err error) {
	server = mailgw.Server{Address: settings.Address, Security: settings.Security, Username: settings.Username}
	if settings.Password.IsSet() {
		server.Password = settings.Password.Get
	} else if tokens != nil {
		server.Token = tokens.Token
	}
	server.TLS, err = settings.TLSConfig()
	return server, err
}
