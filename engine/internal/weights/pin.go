package weights

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"nightmail/engine/internal/plan"
	"nightmail/expertstore"
	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
)

// maxPackers bounds the panels that are packed at once, each of which needs a buffer.
const maxPackers = 8

// tier is memory for pinned panels: the card's, or a region of the host's.
type tier struct {
	plan.Pinned
	onCard bool
	region []byte
	used   atomic.Int64
}

// pinTrunk loads the planned share of the trunk onto the card and into host memory.
func (s *Set) pinTrunk(advance func(bytes int64)) (err error) {
	rest := unpinned(s.Text.loaded)
	host := &tier{Pinned: s.plan.Host}
	if host.Stored > 0 {
		host.Bytes += int64(len(rest)) * alignBytes
		if host.region, err = s.allocHost(int(host.Bytes)); err != nil {
			return err
		}
	}
	onCard := s.chooseForCard(rest)
	if err := s.pin(&tier{Pinned: s.plan.Card, onCard: true}, onCard, advance); err != nil {
		return err
	}
	inHost, _ := spread(without(rest, onCard), host.Stored)
	if err := s.pin(host, inHost, advance); err != nil {
		return err
	}
	s.Text.orderStream()
	return nil
}

func unpinned(tensors []loaded) (panels []*panel) {
	for _, l := range tensors {
		for i := range l.panels {
			if !l.panels[i].resident {
				panels = append(panels, &l.panels[i])
			}
		}
	}
	return panels
}

func without(panels, taken []*panel) []*panel {
	gone := map[*panel]bool{}
	for _, p := range taken {
		gone[p] = true
	}
	return slices.DeleteFunc(slices.Clone(panels), func(p *panel) bool { return gone[p] })
}

// chooseForCard spreads the card's share. With a stage it first takes the two ends of the pass, which are too
// long to be sent during one layer's reads.
func (s *Set) chooseForCard(panels []*panel) []*panel {
	var ends []*panel
	bytes, c := s.plan.Card.Stored, s.catalog.language
	if s.plan.Stage > 0 {
		firstRouter := c.Stack[c.DenseLayers].MoE.Router
		ends, bytes = spread(slices.Concat(unpinned(s.Text.loaded[:firstRouter.ID]), unpinned(s.Text.loaded[c.Head.ID:])), bytes)
	}
	others, _ := spread(without(panels, ends), bytes)
	return append(ends, others...)
}

// spread chooses panels of the given total size evenly along the pass, so that there is always resident work
// to do while the drives read. It also returns the bytes left over.
func spread(panels []*panel, bytes int64) (chosen []*panel, left int64) {
	var total, seen, taken int64
	for _, p := range panels {
		total += int64(p.bytes())
	}
	share := float64(bytes) / float64(total)
	for _, p := range panels {
		size := int64(p.bytes())
		if seen += size; float64(taken+size) <= share*float64(seen) {
			chosen, taken = append(chosen, p), taken+size
		}
	}
	return chosen, bytes - taken
}

// pin reads panels a batch at a time, while the next batch is in flight, and stores each batch in parallel.
func (s *Set) pin(t *tier, panels []*panel, advance func(bytes int64)) error {
	if len(panels) == 0 {
		return nil
	}
	slots := s.plan.ExpertSlots + s.plan.TrunkSlots
	width := min(runtime.NumCPU(), maxPackers, slots/2)
	ahead := readAhead{source: s.source, window: slots - width, end: len(panels)}
	bufferBytes := 0
	for _, p := range panels {
		ahead.blocks = append(ahead.blocks, p.block)
		bufferBytes = max(bufferBytes, roundUp(packed.MaxSize(p.rows, p.cols), pageBytes))
	}
	buffers, err := s.device.AllocHost(max(width*bufferBytes, pageBytes))
	if err != nil {
		return err
	}
	defer buffers.Free()
	defer ahead.drop()
	ahead.begin(false)

	for first := 0; first < len(panels) && s.Err() == nil; first += width {
		batch := panels[first:min(first+width, len(panels))]
		for i := range batch {
			s.leases = append(s.leases, ahead.take(first+i))
		}
		ahead.fill()
		errs := make([]error, len(batch))
		var wg sync.WaitGroup
		for i, p := range batch {
			wg.Go(func() { errs[i] = s.store(t, p, s.leases[i], buffers.Bytes()[i*bufferBytes:][:bufferBytes]) })
		}
		wg.Wait()
		s.Fail(errors.Join(errs...))
		for _, p := range batch {
			if t.onCard && p.resident && s.err == nil {
				p.weights, s.err = s.device.Keep(p.weights)
			}
			advance(int64(p.bytes()))
		}
		s.releaseUsed()
		s.Fail(s.device.Wait())
	}
	return s.Err()
}

// store packs a panel and claims room for it. A panel that packs worse than planned and finds no room streams.
func (s *Set) store(t *tier, p *panel, lease *expertstore.Lease, buffer []byte) error {
	if err := lease.Wait(s.ctx); err != nil {
		return err
	}
	w := p.view(lease.Bytes(0))
	if t.Packed {
		if smaller, ok := packed.Pack(buffer, w); ok {
			w = smaller
		}
	}
	size := int64(len(w.Data))
	if !t.onCard {
		size = int64(roundUp(len(w.Data), alignBytes))
	}
	end := t.used.Add(size)
	if end > t.Bytes {
		return nil
	}
	if !t.onCard {
		home := t.region[end-size:][:len(w.Data)]
		copy(home, w.Data)
		w.Data = home
	}
	p.weights, p.resident = w, true
	return nil
}

// keepExperts copies every expert onto the card.
func (s *Set) keepExperts(advance func(bytes int64)) error {
	blocks := s.catalog.experts
	ahead := readAhead{source: s.source, blocks: blocks, window: s.plan.ExpertSlots, end: len(blocks)}
	defer ahead.drop()
	ahead.begin(false)
	for turn := 0; turn < len(blocks) && s.Err() == nil; turn++ {
		lease := ahead.take(turn)
		if s.await(lease) {
			e := s.viewExpert(lease)
			for _, w := range []*compute.Weights{&e.Gate, &e.Up, &e.Down} {
				if s.err == nil {
					*w, s.err = s.device.Keep(*w)
				}
			}
			s.experts.onCard = append(s.experts.onCard, e)
		}
		s.device.Release(lease)
		ahead.fill()
		advance(s.catalog.language.ExpertBytes())
	}
	return s.Err()
}
