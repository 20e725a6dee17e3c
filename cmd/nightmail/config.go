package main

import "nightmail/internal/config"

// configFlag gives the command that embeds it a --config flag.
type configFlag struct {
	Config string `short:"c" placeholder:"FILE" env:"NIGHTMAIL_CONFIG" help:"The config file; without it, ~/.config/nightmail/config.toml."`
}

func (f configFlag) file() (string, error) {
	if f.Config != "" {
		return f.Config, nil
	}
	return config.UsualFile()
}

// load reads the config without requiring any key.
func (f configFlag) load() (*config.Config, error) {
	file, err := f.file()
	if err != nil {
		return nil, err
	}
	return config.Load(file)
}
