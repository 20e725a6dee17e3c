package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"nightmail/engine"
	"nightmail/expertstore"
	"nightmail/internal/bytesize"
	"nightmail/internal/config"
	"nightmail/internal/download"
	"nightmail/internal/progress"
)

func openHub(logger *slog.Logger) (*download.Hub, error) {
	return download.New(download.Options{
		Endpoint: os.Getenv("HF_ENDPOINT"), Token: os.Getenv("HF_TOKEN"), Cache: download.CacheDir(os.Getenv), Logger: logger,
	})
}

// fetchFlags are model.fetch_missing and model.disk_limit.
type fetchFlags struct {
	FetchMissing bool          `help:"Download weights that are not on disk as they are needed. Far slower."`
	DiskLimit    config.Memory `default:"auto" placeholder:"SIZE" help:"With --fetch-missing, the most to keep on disk, or auto."`
}

func (f fetchFlags) fetchMissing(ctx context.Context, opts *engine.Options) error {
	if !f.FetchMissing {
		return nil
	}
	hub, err := openHub(opts.Logger)
	if err != nil {
		return err
	}
	opts.Store.Remote, opts.Store.DiskLimit = hub, int64(f.DiskLimit)
	return expertstore.StartPull(ctx, hub, opts.Dirs)
}

// layoutFlags are the flags of the commands that write a layout.
type layoutFlags struct {
	Copies *int `placeholder:"N" help:"How many drives hold each byte (1, or as now). 2 survives the loss of any one."`
	DryRun bool `help:"Show the plan and stop."`
}

func (f layoutFlags) Validate() error {
	if f.Copies != nil && *f.Copies < 1 {
		return errors.New("--copies must be 1 or more")
	}
	return nil
}

func (f layoutFlags) options(term terminal, bars *stageBars) expertstore.PlaceOptions {
	opts := expertstore.PlaceOptions{Progress: bars.set, Approve: func(plan expertstore.Plan) bool {
		bars.close()
		printPlan(term.out, plan)
		return !f.DryRun
	}}
	if f.Copies != nil {
		opts.Copies = *f.Copies
	}
	return opts
}

func printPlan(out io.Writer, plan expertstore.Plan) {
	if len(plan.Drives) == 0 {
		fmt.Fprintln(out, "Every shard is there already, as a plain file; 'nightmail model place' can spread them.")
		return
	}
	fmt.Fprintf(out, "Plan (copies: %d)\n", plan.Copies)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FOLDER\tSPEED\tHOLDS\tNEEDS\tFREE")
	var notes strings.Builder
	for _, d := range plan.Drives {
		speed := "-"
		if d.BytesPerSecond > 0 {
			speed = rateText(d.BytesPerSecond)
		}
		fmt.Fprintf(table, "%s\t%s\t%v\t%v\t%v\n", d.Dir, speed, bytesize.Size(d.Bytes), bytesize.Size(d.NeedBytes), bytesize.Size(d.FreeBytes))
		if d.SameDriveAs != "" {
			fmt.Fprintf(&notes, "%s is on the same drive as %s, so it adds neither speed nor safety.\n", d.Dir, d.SameDriveAs)
		}
	}
	table.Flush()
	fmt.Fprint(out, notes.String())
}

func rateText(bytesPerSecond float64) string {
	if bytesPerSecond < 1e9 {
		return fmt.Sprintf("%.3g MB/s", bytesPerSecond/1e6)
	}
	return fmt.Sprintf("%.3g GB/s", bytesPerSecond/1e9)
}

func usageHint(dirs []string) string {
	var quoted []string
	for _, dir := range dirs {
		quoted = append(quoted, strconv.Quote(dir))
	}
	return fmt.Sprintf("In the config, under [model]: dirs = [%s]\n", strings.Join(quoted, ", "))
}

// resumable says of an interruption that nothing is lost.
func resumable(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted: the same command goes on from here")
	}
	return err
}

// stageBars shows a progress bar for one stage after another.
type stageBars struct {
	out   io.Writer
	stage string
	bar   *progress.Bar
}

func (s *stageBars) set(stage string, done, total int64) {
	if s.bar == nil || stage != s.stage {
		s.close()
		s.stage, s.bar = stage, progress.New(s.out, stage, total, progress.Bytes)
	}
	s.bar.Set(done, total)
}

func (s *stageBars) close() {
	if s.bar != nil {
		s.bar.Close()
		s.bar = nil
	}
}

// driveNotes gives status a line for each drive, and one for a download that is not over.
func driveNotes(stats expertstore.Stats) (notes []string) {
	for _, d := range stats.Drives {
		note := fmt.Sprintf("drive %s: %s, %v read, %d errors", d.Dir, rateText(d.BytesPerSecond), bytesize.Size(d.BytesRead), d.Errors)
		if d.LastError != "" {
			note += ", the last: " + d.LastError
		}
		notes = append(notes, note)
	}
	if d := stats.Download; d.MissingBytes > 0 {
		note := fmt.Sprintf("download: %v of the model is not on disk", bytesize.Size(d.MissingBytes))
		if d.BytesPerSecond > 0 {
			wait := time.Duration(float64(d.BytesPerToken) / d.BytesPerSecond * float64(time.Second))
			note += fmt.Sprintf("; at %s the forecast is %v more a token", rateText(d.BytesPerSecond), wait.Round(time.Second/10))
		}
		notes = append(notes, note)
	}
	return notes
}
