package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"nightmail/internal/autostart"
	"nightmail/internal/config"
)

type serviceCommands struct {
	Install serviceInstallCommand `cmd:"" help:"Write a systemd user unit or a launchd agent that runs serve."`
}

type serviceInstallCommand struct {
	configFlag
	Print bool `help:"Print the file instead of writing it."`
}

func (serviceInstallCommand) Help() string {
	return `Writes the file, which holds no secret, and prints the commands that start and stop the service. Run it again after moving the program, the config or a folder that the config names.

Example:

  nightmail service install`
}

func (c serviceInstallCommand) Run(term terminal) error {
	cfg, err := c.load()
	if err == nil {
		err = cfg.CheckServe()
	}
	if err != nil {
		return err
	}
	spec, err := serviceSpec(cfg)
	if err != nil {
		return err
	}
	d, err := autostart.Define(runtime.GOOS, spec)
	if err != nil {
		return err
	}
	if c.Print {
		_, err := fmt.Fprint(term.out, d.Text)
		return err
	}
	if strings.Contains(spec.Program, "/go-build") {
		return errors.New("'go run' removes this program when it ends: run 'go install ./cmd/nightmail', then 'nightmail service install'")
	}
	// The unit can only make a folder writable that exists when it starts.
	if err := errors.Join(os.MkdirAll(cfg.DataDir, 0o700), os.MkdirAll(filepath.Dir(d.File), 0o755)); err != nil {
		return err
	}
	if err := os.WriteFile(d.File, []byte(d.Text), 0o644); err != nil {
		return err
	}
	_, err = fmt.Fprintf(term.out, "%s\n\n  Start  %s\n  Log    %s\n  Stop   %s\n",
		strings.TrimSpace("Wrote "+d.File+".\n"+d.Note), d.Start, d.Log, d.Stop)
	return err
}

func serviceSpec(cfg *config.Config) (spec autostart.Spec, _ error) {
	program, programErr := os.Executable()
	home, homeErr := os.UserHomeDir()
	file, fileErr := filepath.Abs(cfg.File)
	spec = autostart.Spec{
		Program: program, Config: file, Home: home, Writable: []string{cfg.DataDir},
		ConfigHome: cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")),
	}
	if cfg.Model != nil && cfg.Model.FetchMissing {
		spec.Writable = append(spec.Writable, cfg.Model.Dirs...)
	}
	for _, secret := range cfg.Secrets() {
		if secret.Command != "" {
			spec.Path = os.Getenv("PATH")
		}
		if secret.Env != "" && !slices.Contains(spec.Variables, secret.Env) {
			spec.Variables = append(spec.Variables, secret.Env)
		}
	}
	return spec, errors.Join(programErr, homeErr, fileErr)
}
