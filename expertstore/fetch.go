package expertstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/layout"
)

const (
	// measuredBytes is enough of a download to forecast from.
	measuredBytes = 256 << 20
	// yieldFor is how long the background download steps aside, to see again whether anything is urgent.
	yieldFor = 250 * time.Millisecond
)

// fetcher serves reads that the drives cannot, and finishes the download in the background.
type fetcher struct {
	store  *Store
	remote Remote
	slots  *semaphore.Weighted
	keeper keeper
	// chosen is the fraction of the experts that a token uses.
	chosen float64

	stop       context.CancelFunc
	background sync.WaitGroup

	listing sync.Mutex
	release *release

	mu               sync.Mutex
	urgent, fetching int
	busySince        time.Time
	busy             time.Duration
	fetched          int64
}

func newFetcher(s *Store, remote Remote) *fetcher {
	return &fetcher{store: s, remote: remote, slots: semaphore.NewWeighted(connections), stop: func() {}}
}

// start runs once the store's shards are open.
func (f *fetcher) start(limit int64) error {
	var config struct {
		Text struct {
			Chosen float64 `json:"num_experts_per_token"`
			Total  float64 `json:"num_experts"`
		} `json:"text_config"`
	}
	data, _ := f.store.ReadFile(configName)
	if f.chosen = 1; json.Unmarshal(data, &config) == nil && config.Text.Total > 0 {
		f.chosen = config.Text.Chosen / config.Text.Total
	}
	fits, err := f.keeper.start(f.store, limit)
	if err != nil {
		return err
	}
	if stats := f.stats(); stats.MissingBytes > 0 {
		f.store.logger.Warn("the model is not all on disk, so tokens wait for the network",
			"missing", sizeText(stats.MissingBytes), "disk_holds_all", fits, "forecast_per_token", sizeText(stats.BytesPerToken),
			"at_100_Mbit/s", secondsText(stats.BytesPerToken, 100e6/8), "at_1_Gbit/s", secondsText(stats.BytesPerToken, 1e9/8))
	}
	if fits {
		var ctx context.Context
		ctx, f.stop = context.WithCancel(context.Background())
		f.background.Go(func() { f.pullBehind(ctx) })
	}
	return nil
}

func secondsText(bytes int64, bytesPerSecond float64) string {
	return time.Duration(float64(bytes) / bytesPerSecond * float64(time.Second)).Round(time.Second / 10).String()
}

func (f *fetcher) close() {
	f.stop()
	f.background.Wait()
}

func (f *fetcher) pullBehind(ctx context.Context) {
	warned := false
	for pause := time.Minute; ; pause = min(2*pause, time.Hour) {
		err := finishPull(ctx, patientRemote{f}, f.store.site.dirs)
		if err == nil {
			f.keeper.finish()
			f.store.logger.Info("the model's download is complete")
			return
		}
		if !warned && ctx.Err() == nil && !errors.Is(err, disk.ErrLocked) {
			warned = true
			f.store.logger.Warn("the model's download stopped, and will be tried again", "error", err)
		}
		if sleep(ctx, pause) != nil {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// patientRemote starts no range while a token waits for one.
type patientRemote struct{ *fetcher }

func (r patientRemote) Files(ctx context.Context) ([]File, error) { return r.remote.Files(ctx) }

func (r patientRemote) Fetch(ctx context.Context, file File, offset, length int64, w io.Writer) error {
	for r.addUrgent(0) > 0 {
		if err := sleep(ctx, yieldFor); err != nil {
			return err
		}
	}
	err := r.fetch(ctx, file, offset, length, w)
	if err == nil {
		r.keeper.arrived(length)
	}
	return err
}

func (f *fetcher) addUrgent(n int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.urgent += n
	return f.urgent
}

// fill reads spans into memory: from the drives as far as they can give them, and from the Remote for the rest.
func (f *fetcher) fill(ctx context.Context, spans []span, memory []byte) error {
	f.addUrgent(1)
	defer f.addUrgent(-1)
	for _, span := range spans {
		if err := f.fillSpan(ctx, span, memory[:span.length]); err != nil {
			return err
		}
		memory = memory[span.length:]
	}
	return nil
}

func (f *fetcher) fillSpan(ctx context.Context, span span, memory []byte) error {
	striped, ok := span.shard.storage.(*layout.Shard)
	if !ok {
		return f.store.readShard(ctx, span.shard, memory[:min(span.length, span.shard.size-span.offset)], span.offset)
	}
	if err := f.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.slots.Release(1)
	w := window{offset: span.offset, memory: memory}
	for _, lost := range striped.Scrub(memory, nil, span.offset).Lost {
		file, err := f.find(ctx, striped.Name)
		if err != nil {
			return err
		}
		if err := f.fetch(ctx, file, lost.Offset, lost.Length, bytes.NewBuffer(w.bytes(lost)[:0])); err != nil {
			return err
		}
		if err := f.keeper.keep(span.shard, striped, w.bytes(lost), lost.Offset); err != nil {
			f.store.logger.Warn("cannot keep downloaded weights, so they will be fetched each time", "error", err)
		}
	}
	return nil
}

// find asks for the listing when it is first needed, so that a store can open without the network.
func (f *fetcher) find(ctx context.Context, name string) (File, error) {
	f.listing.Lock()
	defer f.listing.Unlock()
	if f.release == nil {
		release, err := listRelease(ctx, f.remote)
		if err != nil {
			return File{}, fmt.Errorf("fetching from %s: %w", name, err)
		}
		if l := f.store.site.layouts[0]; !release.holds(l) {
			return File{}, otherModelError(l)
		}
		f.release = release
	}
	file, _ := f.release.find(name)
	return file, nil
}

// fetch is the Remote's Fetch, timed.
func (f *fetcher) fetch(ctx context.Context, file File, offset, length int64, w io.Writer) error {
	f.account(1, 0)
	err := f.remote.Fetch(ctx, file, offset, length, w)
	if err != nil {
		length = 0
	}
	if fetched := f.account(-1, length); fetched >= measuredBytes && fetched-length < measuredBytes {
		stats := f.stats()
		f.store.logger.Warn("forecast of the wait for the network", "measured_per_second", sizeText(int64(stats.BytesPerSecond)),
			"per_token", secondsText(stats.BytesPerToken, stats.BytesPerSecond),
			"for_all_that_is_missing", secondsText(stats.MissingBytes, stats.BytesPerSecond))
	}
	return err
}

func (f *fetcher) account(started int, bytes int64) (fetched int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	if f.fetching > 0 {
		f.busy += now.Sub(f.busySince)
	}
	f.fetching, f.busySince, f.fetched = f.fetching+started, now, f.fetched+bytes
	return f.fetched
}

func (f *fetcher) stats() DownloadStats {
	missing, trunk := f.keeper.missingBytes()
	stats := DownloadStats{MissingBytes: missing, BytesPerToken: trunk + int64(float64(missing-trunk)*f.chosen)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if stats.BytesFetched = f.fetched; f.busy > 0 {
		stats.BytesPerSecond = float64(f.fetched) / f.busy.Seconds()
	}
	return stats
}
