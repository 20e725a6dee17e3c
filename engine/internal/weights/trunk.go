package weights

import (
	"slices"

	"nightmail/engine/internal/k3"
	"nightmail/expertstore"
	"nightmail/internal/compute"
)

// Target says where a matrix's product goes.
type Target struct {
	W   *k3.Tensor
	Out compute.Matrix
}

// Mul sets each target to x · Wᵀ. Resident panels go first, which gives the streamed ones time to land.
func (p *Part) Mul(x compute.Matrix, targets ...Target) {
	s := p.set
	if s.Err() != nil {
		return
	}
	for _, t := range targets {
		for i := range p.loaded[t.W.ID].panels {
			if panel := &p.loaded[t.W.ID].panels[i]; panel.resident {
				p.add(x, panel.weights, t.Out.ColRange(panel.first, panel.rows))
			}
		}
	}
	p.flush(x)
	for _, t := range targets {
		for i := range p.loaded[t.W.ID].panels {
			if panel := &p.loaded[t.W.ID].panels[i]; !panel.resident && s.err == nil {
				p.addStreamed(x, panel, t.Out)
			}
		}
	}
	p.flush(x)
}

func (p *Part) add(x compute.Matrix, w compute.Weights, out compute.Matrix) {
	s := p.set
	s.products = append(s.products, compute.Product{W: w, Out: out})
	if len(s.products)*x.Rows*w.Rows*w.Cols > compute.CallWork {
		p.flush(x)
	}
}

func (p *Part) addStreamed(x compute.Matrix, panel *panel, out compute.Matrix) {
	s := p.set
	// Using half the window at a time leaves the other half to keep the drives busy.
	if !p.ahead.landed(panel.turn) || 2*len(s.leases) >= p.ahead.window {
		p.flush(x)
	}
	lease := p.ahead.take(panel.turn)
	s.leases = append(s.leases, lease)
	if s.await(lease) {
		p.add(x, panel.view(lease.Bytes(0)), out.ColRange(panel.first, panel.rows))
	}
}

func (p *Part) flush(x compute.Matrix) {
	s := p.set
	if len(s.products) > 0 && s.Err() == nil {
		s.device.MatMul(x, s.products)
	}
	s.products = s.products[:0]
	s.releaseUsed()
	p.ahead.fill()
}

// BeginPass starts reading for a pass over the part's matrices. The pass leaves out the given matrix, which
// must be the part's last, or nil. With again, reading runs on into the following pass.
func (p *Part) BeginPass(without *k3.Tensor, again bool) {
	a := &p.ahead
	a.end = len(a.blocks)
	if without != nil {
		for _, panel := range p.loaded[without.ID].panels {
			if !panel.resident {
				a.end--
			}
		}
	}
	a.begin(again)
}

// orderStream numbers the panels that are not resident.
func (p *Part) orderStream() {
	p.ahead.blocks = nil
	for _, l := range p.loaded {
		for i := range l.panels {
			if !l.panels[i].resident {
				l.panels[i].turn = len(p.ahead.blocks)
				p.ahead.blocks = append(p.ahead.blocks, l.panels[i].block)
			}
		}
	}
}

// readAhead keeps a window of reads in flight along a fixed order of blocks. The trunk is used in the same
// cycle for every token, so nothing in it is worth caching.
type readAhead struct {
	source *expertstore.Source
	blocks []*expertstore.Block
	window int
	// A pass uses blocks[:end]. Next is the turn to request next; turns from end on belong to the following pass.
	end, next int
	again     bool
	inFlight  []read
}

type read struct {
	turn  int
	lease *expertstore.Lease
}

func (a *readAhead) begin(again bool) {
	if n := len(a.inFlight); n > 0 && (a.inFlight[0].turn != 0 || n > a.end) {
		a.drop()
	}
	a.next, a.again = len(a.inFlight), again
	a.fill()
}

// fill requests blocks until the window is full.
func (a *readAhead) fill() {
	last := a.end
	if a.again {
		last = 2 * a.end
	}
	for ; a.next < last && len(a.inFlight) < min(a.window, a.end); a.next++ {
		turn := a.next % a.end
		a.inFlight = append(a.inFlight, read{turn, a.source.Prefetch(a.blocks[turn], expertstore.Trunk)})
	}
}

func (a *readAhead) landed(turn int) bool {
	return len(a.inFlight) > 0 && a.inFlight[0].turn == turn && a.inFlight[0].lease.Ready()
}

// take hands over the lease for a turn. Asking out of order is slow but right.
func (a *readAhead) take(turn int) *expertstore.Lease {
	if len(a.inFlight) == 0 || a.inFlight[0].turn != turn {
		a.drop()
		a.next = turn + 1
		return a.source.Prefetch(a.blocks[turn], expertstore.Trunk)
	}
	lease := a.inFlight[0].lease
	a.inFlight = slices.Delete(a.inFlight, 0, 1)
	return lease
}

func (a *readAhead) drop() {
	for _, r := range a.inFlight {
		r.lease.Release()
	}
	a.inFlight = a.inFlight[:0]
}
