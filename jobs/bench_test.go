package jobs

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"nightmail/engine"
	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
)

var slice = flag.String("slice", "", "a model whose tokens BenchmarkJournal is compared with")

// BenchmarkJournal times what is done between two passes: one token, flushed to the disk.
func BenchmarkJournal(b *testing.B) {
	store, err := Open(b.Context(), b.TempDir(), Options{Exclusive: true})
	must(b, err)
	defer store.Close()
	model := &llmtest.Model{Script: func(llm.Request) (string, string) { return filler(b.N), "" }}
	worker := NewWorker(store, WorkerOptions{Local: model})
	ctx, cancel := context.WithCancel(b.Context())
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	written := bytesWritten()
	b.ResetTimer()
	_, err = worker.Generate(ctx, Spec{}, request("go"), nil)
	b.StopTimer()
	cancel()
	must(b, err)
	must(b, <-stopped)
	b.ReportMetric((bytesWritten()-written)/float64(b.N), "B-written/op")
	if *slice != "" && b.N > 1 {
		token := tokenSeconds(b)
		b.ReportMetric(token, "s/token")
		b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N)/token, "%-of-token")
	}
}

// bytesWritten is what this process has sent to the disk, and zero outside Linux.
func bytesWritten() (bytes float64) {
	counters, _ := os.ReadFile("/proc/self/io")
	_, rest, _ := strings.Cut(string(counters), "\nwrite_bytes:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes
}

// tokenSeconds gives the fastest of a few tokens.
func tokenSeconds(b *testing.B) float64 {
	const tokens = 5
	model, err := engine.Open(engine.Options{Dirs: []string{*slice}, Memory: 10 << 30})
	must(b, err)
	defer model.Close()
	sequence, err := model.StartIDs(b.Context(), []int32{1008, 10484}, nil, llm.Request{MaxTokens: tokens})
	must(b, err)
	fastest := time.Hour
	for sequence.Output().Finish == "" {
		began := time.Now()
		_, err := model.Step(b.Context(), []llm.Sequence{sequence})
		must(b, err)
		fastest = min(fastest, time.Since(began))
	}
	return fastest.Seconds()
}

// BenchmarkBacklog stores 10,000 questions of 4 kB in batches of 100, and then asks for the status.
func BenchmarkBacklog(b *testing.B) {
	const mails, batch = 10000, 100
	for b.Loop() {
		store, err := Open(b.Context(), b.TempDir(), Options{})
		must(b, err)
		began, text := time.Now(), filler(2000)
		for i := range mails / batch {
			must(b, store.Update(b.Context(), func(tx *Tx) (err error) {
				for j := 0; j < batch && err == nil; j++ {
					_, err = ask(tx, Spec{From: fmt.Sprint(i), Deadline: began.Add(8 * time.Hour)}, text)
				}
				return err
			}))
		}
		stored := time.Now()
		must(b, store.View(b.Context(), func(tx *Tx) error { _, err := tx.Status("", 10); return err }))
		b.ReportMetric(mails/stored.Sub(began).Seconds(), "mails/s")
		b.ReportMetric(time.Since(stored).Seconds(), "s/status")
		must(b, store.Close())
	}
}
