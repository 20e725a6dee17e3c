// Package expertstore reads a checkpoint's weights from one drive or several, past the page cache.
//
// A Store knows where every tensor lies, be it in the released safetensors shards or in a layout made by Place or
// Pull. A Source reads Blocks of tensors into its caller's memory, many at once, and lends them out as Leases.
package expertstore

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/drives"
	"nightmail/expertstore/internal/layout"
)

// Options are the settings of Open. The zero value is valid.
type Options struct {
	Logger *slog.Logger
	// StateDir is where the experts' frequencies are remembered. If it is empty, they are not.
	StateDir string
	// Remote, if set, supplies what is not on disk when it is needed, and the rest in the background.
	// The folders must have been through StartPull or Pull.
	Remote Remote
	// DiskLimit bounds the weights that are kept from Remote. Zero is as many as fit. If the model is larger,
	// the folders hold its trunk and its most used experts.
	DiskLimit int64
}

// Store is an open checkpoint. Any goroutine may use it.
type Store struct {
	site        *site
	logger      *slog.Logger
	drives      *drives.Scheduler
	shards      []*shard
	catalog     *catalog
	fingerprint string
	usage       *usage
	fetcher     *fetcher // nil unless shards are being fetched

	// small serves ReadAt.
	small       *Source
	smallBlocks sync.Pool

	hits, misses atomic.Int64
	closeOnce    sync.Once
}

const (
	smallReadBytes = 1 << 20
	smallSlotBytes = smallReadBytes + 2*layout.MaxUnit
	// smallSlots leaves some over when a drive hangs with all its reads.
	smallSlots = 2 * drives.Depth
)

// Open checks the checkpoint that the folders hold together, in any order. Its error names every shard that is
// missing, short or out of place.
func Open(dirs []string, opts Options) (*Store, error) {
	s, err := open(context.Background(), dirs, opts)
	if err != nil {
		return nil, err
	}
	s.usage.load(opts.StateDir, s.fingerprint)
	if s.fetcher != nil {
		if err := s.fetcher.start(opts.DiskLimit); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func open(ctx context.Context, dirs []string, opts Options) (*Store, error) {
	site, err := survey(dirs)
	if err != nil {
		return nil, err
	}
	s, err := newStore(site, opts.Logger)
	if err != nil {
		return nil, err
	}
	if opts.Remote != nil && site.unfinished() {
		s.fetcher = newFetcher(s, opts.Remote)
	}
	if err := s.openShards(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// newStore returns a store that can read but has no shards yet.
func newStore(site *site, logger *slog.Logger) (*Store, error) {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	memory, err := disk.Alloc(smallSlots * smallSlotBytes)
	if err != nil {
		return nil, err
	}
	s := &Store{site: site, logger: logger, drives: drives.New(site.dirs, logger), catalog: newCatalog()}
	s.usage = &usage{logger: logger, counts: map[uint64]uint32{}}
	s.small = s.NewSource(memory, smallSlotBytes, smallSlots)
	s.smallBlocks.New = func() any { return &Block{spans: make([]span, 1), extents: make([]slotRange, 1)} }
	return s, nil
}

// Close releases the files and threads. Every Source must be closed first.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		if s.fetcher != nil {
			s.fetcher.close()
		}
		s.small.Close()
		s.drives.Close()
		for _, shard := range s.shards {
			shard.Close()
		}
		disk.Free(s.small.memory)
	})
	return nil
}

// Fingerprint tells checkpoints apart by their config, their headers and samples of their weights. It is the same
// for the plain shards and for every layout of them.
func (s *Store) Fingerprint() string { return s.fingerprint }

// ReadFile returns one of the checkpoint's small files, such as config.json. If there is none of that name, the
// error is fs.ErrNotExist.
func (s *Store) ReadFile(name string) ([]byte, error) { return s.site.readFile(name) }

// ReadFile is like Store.ReadFile, but needs none of the shards.
func ReadFile(dirs []string, name string) ([]byte, error) {
	site, err := survey(dirs)
	if err != nil {
		return nil, err
	}
	return site.readFile(name)
}

// ReadAt fills p, which may lie anywhere, with a tensor's bytes from off. It suits small reads: a Source is faster.
func (s *Store) ReadAt(ctx context.Context, t Tensor, p []byte, off int64) error {
	if err := (Extent{t, off, int64(len(p))}).check(); err != nil {
		return err
	}
	return s.readShard(ctx, t.shard, p, t.offset+off)
}

func (s *Store) readShard(ctx context.Context, shard *shard, p []byte, offset int64) error {
	b := s.smallBlocks.Get().(*Block)
	defer s.smallBlocks.Put(b)
	for len(p) > 0 {
		n := min(len(p), smallReadBytes)
		b.spans[0] = cover(shard, offset, int64(n))
		start := int(offset - b.spans[0].offset)
		b.extents[0] = slotRange{start, start + n}
		lease := s.small.Prefetch(b, once)
		err := lease.Wait(ctx)
		copy(p, lease.Bytes(0))
		if lease.Release(); err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}
