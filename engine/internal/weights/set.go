package weights

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"nightmail/engine/internal/plan"
	"nightmail/expertstore"
	"nightmail/internal/compute"
)

// Set is a loaded model's weights. Like the device, it keeps its first error, skips the work that follows,
// and reports it in Err.
type Set struct {
	// Text is the language model's weights apart from the routed experts.
	Text *Part

	catalog *Catalog
	plan    plan.Plan
	device  compute.Device
	source  *expertstore.Source
	tower   *Part
	experts expertFeed
	stage   stage
	// embedding is nil unless the plan keeps it in memory.
	embedding []byte
	owned     []interface{ Free() }

	ctx      context.Context
	err      error
	waited   time.Duration
	products []compute.Product
	leases   []*expertstore.Lease
	row      []byte
}

// Load reads everything that the plan keeps in memory, reporting the bytes done and to do.
func Load(ctx context.Context, c *Catalog, p plan.Plan, device compute.Device, report func(done, total int64)) (*Set, error) {
	s := &Set{catalog: c, plan: p, device: device, ctx: ctx, row: make([]byte, c.language.Hidden*bf16Bytes)}
	if err := s.load(report); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Set) load(report func(done, total int64)) error {
	c, p := s.catalog, s.plan
	streamSlots := p.ExpertSlots + p.TrunkSlots
	slots, err := s.allocHost((streamSlots + p.CacheSlots) * c.slotBytes)
	if err != nil {
		return err
	}
	if !p.AllExperts {
		touch(slots)
	}
	s.source = c.store.NewSource(slots, c.slotBytes, streamSlots)
	if s.Text, err = s.loadPart(c.text, p.TrunkSlots); err != nil {
		return err
	}

	done, total := int64(0), p.Card.Stored+p.Host.Stored
	if p.AllExperts {
		total += int64(len(c.experts)) * c.language.ExpertBytes()
	}
	advance := func(bytes int64) {
		done += bytes
		report(min(done, total), total)
	}
	if err := s.pinTrunk(advance); err != nil {
		return err
	}
	if err := s.prepareStage(); err != nil {
		return err
	}
	if p.ExpertsOnCard {
		err = s.keepExperts(advance)
	} else {
		err = s.source.Warm(s.ctx, c.experts)
	}
	if err != nil {
		return err
	}
	if p.EmbeddingInMemory {
		if err := s.loadEmbedding(); err != nil {
			return err
		}
	}
	advance(total)
	return s.device.Wait()
}

// Tower loads the image tower's small weights at first use. Its matrices always stream, through the experts' slots.
func (s *Set) Tower() (_ *Part, err error) {
	if s.tower == nil {
		s.tower, err = s.loadPart(s.catalog.tower, s.plan.ExpertSlots)
	}
	return s.tower, err
}

// Begin starts a run of work under ctx and forgets the last run's error.
func (s *Set) Begin(ctx context.Context) { s.ctx, s.err = ctx, nil }

// Err reports the run's first failure, or its cancellation.
func (s *Set) Err() error {
	s.Fail(s.ctx.Err())
	return s.err
}

// Abandon drops the reads in flight after a failure, so that the next run reads afresh.
func (s *Set) Abandon() {
	_ = s.device.Wait() // a broken device reports itself at its next use
	s.dropExperts()
	for _, part := range []*Part{s.Text, s.tower} {
		if part != nil {
			part.ahead.drop()
		}
	}
}

// Close gives all host and device memory back, apart from what a card keeps until its own Close.
func (s *Set) Close() {
	s.Abandon()
	if s.source != nil {
		s.source.Close()
	}
	for _, memory := range s.owned {
		memory.Free()
	}
	s.owned = nil
}

func (s *Set) loadEmbedding() (err error) {
	if s.embedding, err = s.allocHost(int(TableBytes(&s.catalog.language.Part))); err != nil {
		return err
	}
	return s.readEmbedding(s.embedding, 0)
}

func (s *Set) readEmbedding(dst []byte, offset int) error {
	return s.catalog.store.ReadAt(s.ctx, s.catalog.text.stored[s.catalog.language.Embedding.ID], dst, int64(offset))
}

// Embed reads a token's row of the embedding table.
func (s *Set) Embed(dst []float32, token int32) {
	if offset := int(token) * len(s.row); s.embedding != nil {
		widenBF16(dst, s.embedding[offset:])
	} else if s.err == nil {
		s.Fail(s.readEmbedding(s.row, offset))
		widenBF16(dst, s.row)
	}
}

// Fail records an error, unless it is nil or the run has failed already.
func (s *Set) Fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// await blocks until a lease has landed, and reports whether its bytes are good.
func (s *Set) await(lease *expertstore.Lease) bool {
	if !lease.Ready() {
		s.awaitAny(lease)
	}
	if s.err == nil {
		s.Fail(lease.Wait(s.ctx))
	}
	return s.err == nil
}

// awaitAny blocks until one of the leases is ready. The device first gives back the slots that it is done with,
// since a read may be waiting for one.
func (s *Set) awaitAny(leases ...*expertstore.Lease) {
	if s.Fail(s.device.Wait()); s.err == nil {
		begin := time.Now()
		s.Fail(s.source.WaitAny(s.ctx, leases))
		s.waited += time.Since(begin)
	}
}

// Waited is how long the device has stood idle for the drives.
func (s *Set) Waited() time.Duration { return s.waited }

// releaseUsed hands the leases of the last operation to the device, which frees them when it is done.
func (s *Set) releaseUsed() {
	for _, lease := range s.leases {
		s.device.Release(lease)
	}
	s.leases = s.leases[:0]
}

func (s *Set) allocHost(bytes int) ([]byte, error) {
	if bytes == 0 {
		return nil, nil
	}
	memory, err := s.device.AllocHost(bytes)
	if err != nil {
		return nil, err
	}
	s.owned = append(s.owned, memory)
	return memory.Bytes()[:bytes], nil
}

// touch makes the system hand the pages over now. A virtual machine may take longer over that than over the
// read that would otherwise be the first to use them.
func touch(memory []byte) {
	var wg sync.WaitGroup
	for part := range slices.Chunk(memory, len(memory)/runtime.NumCPU()+1) {
		wg.Go(func() {
			for i := 0; i < len(part); i += os.Getpagesize() {
				part[i] = 0
			}
		})
	}
	wg.Wait()
}
