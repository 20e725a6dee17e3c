package main

import "nightmail/internal/config"

// configFlag gives the command that embeds it a --config flag.
type configFlag struct {
	Config string `short:"c" placeholder:"FILE" env:"NIGHTMAIL_CONFIG" help:"The config file; without it, ~/.config/nightmail/config.toml."`
}

// load reads the config without requiring any key.
func (f configFlag) load() (*config.Config, error) { return config.Load(f.Config) }
