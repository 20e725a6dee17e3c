package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestServeIsAwaitedOnlyUntilTheStopLimit(t *testing.T) {
	for lingers, want := range map[time.Duration]error{stopLimit - time.Second: io.EOF, time.Hour: nil} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			stop, _ := ctx.Deadline()
			err := stopPromptly(ctx, slog.New(slog.DiscardHandler), func() error {
				time.Sleep(time.Minute + lingers)
				return io.EOF
			})
			if took := time.Since(stop); !errors.Is(err, want) || took != min(lingers, stopLimit) {
				t.Errorf("%v after %v", err, took)
			}
			time.Sleep(lingers)
		})
	}
}
