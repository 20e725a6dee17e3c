package forward

import (
	"context"

	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

// Hints change how a pass reads, never what it computes.
type Hints struct {
	// Again says that another pass follows.
	Again bool
	// Guess reads the experts that each layer is likely to choose while its attention runs.
	Guess bool
}

// Pass runs all spans through the model together, layer by layer, so that each weight is read once. It returns
// the rows of logits that they ask for, valid until the next pass. After an error their states are useless.
func (m *Model) Pass(ctx context.Context, spans []Span, hints Hints) ([]float32, error) {
	logitRows := m.begin(ctx, spans, hints)
	m.embed()
	for n := 0; n < len(m.c.Stack) && m.set.Err() == nil; n++ {
		if layer := &m.c.Stack[n]; hints.Guess && layer.MoE != nil {
			m.guessExperts(layer)
		}
		m.layer(n)
	}
	logits, err := m.readLogits(logitRows)
	if err != nil {
		m.set.Abandon()
		return nil, err
	}
	for _, s := range spans {
		if !s.Tentative {
			s.State.positions += len(s.Inputs)
		}
	}
	return logits, nil
}

func (m *Model) begin(ctx context.Context, spans []Span, hints Hints) (logitRows int) {
	rows := 0
	for i := range spans {
		spans[i].first = rows
		rows += len(spans[i].Inputs)
		logitRows += spans[i].Logits
	}
	m.spans = spans
	m.buf.lay(&arena.Arena{Memory: m.scratch}, m.c.Text, rows)
	m.set.Begin(ctx)
	var unused *k3.Tensor
	if logitRows == 0 {
		unused = m.c.Head
	}
	m.w.BeginPass(unused, hints.Again)
	return logitRows
}

func (m *Model) embed() {
	for _, s := range m.spans {
		features := s.Features
		for i, input := range s.Inputs {
			switch input {
			case Blank:
				clear(m.row)
			case Feature:
				features = features[copy(m.row, features):]
			default:
				m.set.Embed(m.row, input)
			}
			m.device.Write(m.buf.sum.RowRange(s.first+i, 1), m.row)
		}
	}
}

func (m *Model) layer(n int) {
	l, b := &m.c.Stack[n], &m.buf

	m.mix(b.x, 0, l.AttentionMix, l.AttentionNorm)
	m.observe(n, "attn_in", b.x)
	if l.KDA != nil {
		m.kda(n, l.KDA)
	} else {
		m.mla(n, l.MLA)
	}
	m.observe(n, "attn_out", b.out)
	if n%m.c.ResidualBlock == 0 {
		m.copy(b.stack[b.depth], b.sum)
		b.depth++
		m.copy(b.sum, b.out)
	} else {
		m.add(b.sum, b.out)
	}

	m.mix(b.x, 0, l.FeedForwardMix, l.FeedForwardNorm)
	if l.MoE != nil {
		m.moe(l.MoE)
	} else {
		m.glu(b.out, l.Dense, b.dense)
	}
	m.observe(n, "mlp_out", b.out)
	m.add(b.sum, b.out)
	m.observe(n, "out", b.sum)
}

// mix sets out to the normalised attention residual of the pass's rows from first on.
func (m *Model) mix(out compute.Matrix, first int, mix k3.Mix, norm *k3.Tensor) {
	b := &m.buf
	b.mixed = b.mixed[:0]
	for _, block := range b.stack[:b.depth] {
		b.mixed = append(b.mixed, block.RowRange(first, out.Rows))
	}
	b.mixed = append(b.mixed, b.sum.RowRange(first, out.Rows))
	m.device.Mix(out, b.mixed, m.w.Vector(mix.Norm), m.w.Vector(mix.Proj), m.c.NormEps)
	m.norm(out, norm, m.c.NormEps)
}

func (m *Model) readLogits(rows int) ([]float32, error) {
	x, out := m.head.x.RowRange(0, rows), m.head.logits.RowRange(0, rows)
	row := 0
	for _, s := range m.spans {
		if s.Logits > 0 {
			m.mix(x.RowRange(row, s.Logits), s.first+len(s.Inputs)-s.Logits, m.c.OutputMix, m.c.FinalNorm)
			row += s.Logits
		}
	}
	logits := m.logits[:rows*m.c.Vocabulary]
	if rows == 0 {
		m.set.Fail(m.device.Wait())
		return logits, m.set.Err()
	}
	m.observe(m.c.Layers, "final_norm", x)
	m.w.Mul(x, into(out, m.c.Head))
	m.set.Fail(m.device.Read(logits, out))
	return logits, m.set.Err()
}
