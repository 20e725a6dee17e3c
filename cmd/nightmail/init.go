package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"nightmail/internal/config"
	"nightmail/internal/prompt"
	"nightmail/internal/setup"
)

type initCommand struct {
	configFlag
	setup.Answers
	NoLogin bool `help:"Write the config without contacting any server."`
	Force   bool `help:"Replace a config that exists."`
}

func (initCommand) Help() string {
	return `Asks for whatever the flags leave out. The config holds no secret: one that you type goes to a private file beside it.

Examples:

  nightmail init
  nightmail init --address bot@gmail.com --allow me@example.org --password-env MAIL_PASSWORD \
      --model /Volumes/ssd1/k3 --model /Volumes/ssd2/k3
  nightmail init --address kimi@home.internal --provider postoffice \
      --remote http://127.0.0.1:11434/v1 --remote-model qwen3`
}

func (c *initCommand) Run(ctx context.Context, term terminal) error {
	file, err := config.Locate(c.Config)
	if err != nil {
		return err
	}
	if _, err := os.Stat(file); err == nil && !c.Force {
		return fmt.Errorf("%s exists already: edit it, or add --force to replace it", file)
	}
	interview := &setup.Interview{Answers: &c.Answers, Asker: prompt.New(term.in, term.err), Out: term.err, LookupMX: net.DefaultResolver.LookupMX}
	if err := interview.Run(ctx); err != nil {
		return err
	}
	cfg, err := c.Write(file)
	if err != nil {
		return err
	}
	fmt.Fprintf(term.out, "Wrote %s\n", cfg.File)
	if cfg.PostOffice == nil && !c.NoLogin {
		if err := c.logIn(ctx, term, interview, cfg); err != nil {
			return fmt.Errorf("%w\nThe config is kept. Mend it or the password, and 'nightmail login' tries again", err)
		}
	}
	if cfg.Remote != nil && !c.NoLogin {
		if err := tryRemote(ctx, cfg.Remote); err != nil {
			// The server may simply not have been started yet.
			fmt.Fprintf(term.err, "Warning: %v\n", err)
		}
	}
	c.sayWhatNext(term, cfg)
	return nil
}

func (c *initCommand) logIn(ctx context.Context, term terminal, interview *setup.Interview, cfg *config.Config) error {
	for {
		failure := logIn(ctx, term, interview.Asker, cfg)
		// An OAuth login may still be reading the terminal, and has no password to mend.
		if failure == nil || cfg.OAuth != nil {
			return failure
		}
		if mended, err := interview.Mend(ctx, failure); err != nil || !mended {
			return cmp.Or(err, failure)
		}
		var err error
		if cfg, err = c.Write(cfg.File); err != nil {
			return err
		}
	}
}

func tryRemote(ctx context.Context, settings *config.Remote) error {
	model, err := newRemote(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer model.Close()
	others, err := model.Check(ctx)
	if err == nil && len(others) > 0 {
		err = fmt.Errorf("the server does not list the model %q: remote.model may need to be one of %q", settings.Model, others[:min(len(others), 10)])
	}
	return err
}

func (c *initCommand) sayWhatNext(term terminal, cfg *config.Config) {
	fmt.Fprintln(term.out, "\nNext:")
	step := func(why string, words ...string) {
		fmt.Fprintf(term.out, "  nightmail %s  # %s\n", shellWords(words), why)
	}
	withConfig := func(words ...string) []string {
		if c.Config == "" {
			return words
		}
		return append(words, "--config", cfg.File)
	}
	if cfg.Model != nil && !slices.ContainsFunc(cfg.Model.Dirs, holdsModel) {
		step("what speed to expect here, before the download", "bench")
		step("downloads 1.56 TB, and can be resumed", append([]string{"model", "pull"}, cfg.Model.Dirs...)...)
	}
	if cfg.PostOffice != nil {
		step("once for each person; prints their mail client's settings", withConfig("user", "add", "NAME")...)
	} else if c.NoLogin {
		step("tries the mailbox", withConfig("login")...)
	}
	step("checks everything", withConfig("doctor")...)
	step("then write to "+cfg.Address.Address, withConfig("serve")...)
}

func holdsModel(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return filepath.Ext(entry.Name()) == ".json" })
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

// shellWords quotes words so that they can be pasted into a shell.
func shellWords(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
