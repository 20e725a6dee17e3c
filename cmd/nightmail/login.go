package main

import (
	"context"
	"errors"
	"fmt"

	"nightmail/internal/config"
	"nightmail/internal/oauth"
	"nightmail/internal/prompt"
)

type loginCommand struct{ configFlag }

func (loginCommand) Help() string {
	return `With [oauth] in the config, has you agree in a browser and keeps the tokens in data_dir; a running serve takes them
at once. Then, or with a password, tries the logins to IMAP and SMTP.

Example:

  nightmail login`
}

func (c loginCommand) Run(ctx context.Context, term terminal) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	return logIn(ctx, term, prompt.New(term.in, term.err), cfg)
}

func logIn(ctx context.Context, term terminal, asker *prompt.Asker, cfg *config.Config) error {
	if cfg.PostOffice != nil {
		return errors.New("the bot needs no login at the built-in post office: 'nightmail user add' gives people theirs")
	}
	if err := cfg.CheckLogin(); err != nil {
		return err
	}
	if tokens := oauthAccount(cfg); tokens != nil {
		person := oauth.Person{Out: term.err}
		if asker.Interactive() {
			person.Paste = asker.Read
		}
		if err := tokens.Login(ctx, person); err != nil {
			return err
		}
	}
	account, err := mailAccount(cfg)
	if err != nil {
		return err
	}
	// One after the other: a wrong password is tried once.
	if _, err := account.CheckIMAP(ctx, mailPolicy(cfg)); err != nil {
		return err
	}
	if err := account.CheckSMTP(ctx); err != nil {
		return err
	}
	_, err = fmt.Fprintf(term.out, "Logged in to %s and %s.\n", cfg.IMAP.Address, cfg.SMTP.Address)
	return err
}

// oauthAccount is nil unless a server's login is by OAuth.
func oauthAccount(cfg *config.Config) *oauth.Account {
	for _, server := range []config.Server{cfg.IMAP.Server, cfg.SMTP} {
		if o := cfg.OAuth; o != nil && server.Username != "" && !server.Password.IsSet() {
			return &oauth.Account{Username: server.Username, Dir: cfg.DataDir, Issuer: oauth.Issuer{
				ClientID: o.ClientID, ClientSecret: o.ClientSecret.Get,
				DeviceURL: o.DeviceURL, AuthURL: o.AuthURL, TokenURL: o.TokenURL, Scopes: o.Scopes,
			}}
		}
	}
	return nil
}
