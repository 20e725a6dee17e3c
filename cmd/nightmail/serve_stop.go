package main

import (
	"context"
	"log/slog"
	"time"
)

// stopLimit leaves a margin within the ten seconds that service managers commonly allow.
const stopLimit = 9 * time.Second

// stopPromptly runs serve, and stops waiting for it soon after the context has ended: one product of a long
// prompt, or a read from a dying drive, cannot be interrupted. All that matters is on the disk at any moment.
func stopPromptly(ctx context.Context, log *slog.Logger, serve func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- serve() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(stopLimit):
		log.Warn("stopping without waiting any longer; no mail or token is lost")
		return nil
	}
}
