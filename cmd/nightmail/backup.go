package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"nightmail/internal/postoffice/mailstore"
	"nightmail/internal/sqlite"
	"nightmail/jobs"
)

type backupCommand struct {
	configFlag
	Folder string `arg:"" type:"path" help:"A new or empty folder."`
}

func (backupCommand) Help() string {
	return `The copy holds the mail, the queue with its tokens, the outbox and the built-in post office's mailboxes. To restore it, stop serve and put the folder in the place of data_dir.

Example:

  nightmail backup ~/backups/nightmail-$(date +%F)`
}

func (c backupCommand) Run(ctx context.Context, term terminal) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	if entries, err := os.ReadDir(c.Folder); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is in use: name a new or empty folder", c.Folder)
	}
	// The queue goes first, so that its cursor is never past the copied mailbox.
	if err := jobs.Backup(ctx, cfg.DataDir, c.Folder); err != nil {
		return fmt.Errorf("cannot back up %s: %w", cfg.DataDir, err)
	}
	mailboxes := filepath.Join(cfg.DataDir, mailstore.FileName)
	if _, err := os.Stat(mailboxes); !errors.Is(err, fs.ErrNotExist) {
		if err := sqlite.Backup(ctx, mailboxes, filepath.Join(c.Folder, mailstore.FileName)); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(term.out, "Copied %s to %s.\n", cfg.DataDir, c.Folder)
	return err
}
