package decode

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/sample"
	"nightmail/engine/internal/synthetic"
)

// The goldens have one set of sizes. This is the model again, naively and in float64, with keys and values
// expanded, so that checkpoints of other sizes can be checked too.
type reference struct {
	t       *testing.T
	c       *Checkpoint
	tensors map[string][]float64
	kda     map[int]*referenceKDA
	mla     map[int][][2][]float64
	margin  float64
}

type referenceKDA struct {
	inputs [3][][]float64
	state  []float64
}

func (r *reference) bytes(name string) ([]byte, string) {
	tensor, _ := r.c.Store.Tensor(name)
	raw := make([]byte, tensor.Size)
	check(r.t, r.c.Store.ReadAt(r.t.Context(), tensor, raw, 0))
	return raw, tensor.DType
}

func (r *reference) values(t *k3.Tensor) []float64 {
	if r.tensors[t.Name] == nil {
		raw, dtype := r.bytes(t.Name)
		for i := range t.Len() {
			bits := uint32(binary.LittleEndian.Uint16(raw[2*i:])) << 16
			if dtype == "F32" {
				bits = binary.LittleEndian.Uint32(raw[4*i:])
			}
			r.tensors[t.Name] = append(r.tensors[t.Name], float64(math.Float32frombits(bits)))
		}
	}
	return r.tensors[t.Name]
}

func (r *reference) expert(packed, scale k3.ExpertTensor) (values []float64) {
	nibbles, _ := r.bytes(packed.Name)
	scales, _ := r.bytes(scale.Name)
	for i := range 2 * len(nibbles) {
		code := nibbles[i/2] >> (i % 2 * 4) & 15
		size := []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6}[code&7] * (1 - 2*float64(code>>3))
		values = append(values, math.Ldexp(size, int(scales[i/32])-127))
	}
	return values
}

func each(n int, f func(i int) float64) []float64 {
	out := make([]float64, n)
	for i := range out {
		out[i] = f(i)
	}
	return out
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func times(w, x []float64) []float64 {
	return each(len(w)/len(x), func(i int) float64 { return dot(x, w[i*len(x):]) })
}

func plus(a, b []float64) []float64 { return each(len(a), func(i int) float64 { return a[i] + b[i] }) }

func weighted(scores []float64, vectors [][]float64) []float64 {
	weights := each(len(scores), func(i int) float64 { return math.Exp(scores[i] - slices.Max(scores)) })
	total := dot(weights, each(len(scores), func(int) float64 { return 1 }))
	return each(len(vectors[0]), func(j int) float64 {
		return dot(weights, each(len(vectors), func(i int) float64 { return vectors[i][j] })) / total
	})
}

func (r *reference) mul(w *k3.Tensor, x []float64) []float64 { return times(r.values(w), x) }

func (r *reference) norm(x []float64, w *k3.Tensor, eps float32) []float64 {
	size := math.Sqrt(dot(x, x)/float64(len(x)) + float64(eps))
	return each(len(x), func(i int) float64 { return r.values(w)[i] * x[i] / size })
}

func (r *reference) gated(x, gate []float64) []float64 {
	return each(len(x), func(i int) float64 { return x[i] * sigmoid(gate[i]) })
}

func (r *reference) glu(gate, up, down, x []float64) []float64 {
	g, u := times(gate, x), times(up, x)
	a, b := float64(r.c.Language.GateBeta), float64(r.c.Language.UpBeta)
	return times(down, each(len(g), func(i int) float64 { return a * math.Tanh(g[i]/a) * sigmoid(g[i]) * b * math.Tanh(u[i]/b) }))
}

func (r *reference) dense(w *k3.GLU, x []float64) []float64 {
	return r.glu(r.values(w.Gate), r.values(w.Up), r.values(w.Down), x)
}

func (r *reference) mix(vectors [][]float64, w k3.Mix, norm *k3.Tensor) []float64 {
	eps := r.c.Language.NormEps
	scores := each(len(vectors), func(i int) float64 { return dot(r.norm(vectors[i], w.Norm, eps), r.values(w.Proj)) })
	return r.norm(weighted(scores, vectors), norm, eps)
}

func (r *reference) token(id int32) []float64 {
	c := r.c.Language
	sum, stack := r.values(c.Embedding)[int(id)*c.Hidden:][:c.Hidden], [][]float64(nil)
	for n, l := range c.Stack {
		x := r.mix(append(slices.Clone(stack), sum), l.AttentionMix, l.AttentionNorm)
		if n%c.ResidualBlock == 0 {
			stack, sum = append(stack, sum), make([]float64, c.Hidden)
		}
		if l.KDA != nil {
			sum = plus(sum, r.delta(n, l.KDA, x))
		} else {
			sum = plus(sum, r.latent(n, l.MLA, x))
		}
		x = r.mix(append(slices.Clone(stack), sum), l.FeedForwardMix, l.FeedForwardNorm)
		if l.MoE != nil {
			sum = plus(sum, r.moe(l.MoE, x))
		} else {
			sum = plus(sum, r.dense(l.Dense, x))
		}
	}
	return r.mul(c.Head, r.mix(append(stack, sum), c.OutputMix, c.FinalNorm))
}

func (r *reference) delta(layer int, w *k3.KDA, x []float64) []float64 {
	c := r.c.Language
	d, taps := c.KDA.HeadDim, c.KDA.ConvTaps
	if r.kda[layer] == nil {
		r.kda[layer] = &referenceKDA{state: make([]float64, c.KDAWidth()*d)}
	}
	past := r.kda[layer]
	var qkv [3][]float64
	for i, proj := range []*k3.Tensor{w.Q, w.K, w.V} {
		past.inputs[i] = append([][]float64{r.mul(proj, x)}, past.inputs[i]...)
		qkv[i] = each(c.KDAWidth(), func(channel int) (y float64) {
			for age := range min(taps, len(past.inputs[i])) {
				y += r.values(w.Conv[i])[channel*taps+taps-1-age] * past.inputs[i][age][channel]
			}
			return y * sigmoid(y)
		})
	}
	forget, beta := plus(r.mul(w.ForgetUp, r.mul(w.ForgetDown, x)), r.values(w.ForgetBias)), r.mul(w.Beta, x)
	var out []float64
	for h := range c.KDA.Heads {
		unit := func(v []float64) []float64 {
			return each(d, func(i int) float64 { return v[i] / math.Sqrt(dot(v[:d], v)+1e-6) })
		}
		q, k, v, s := unit(qkv[0][h*d:]), unit(qkv[1][h*d:]), qkv[2][h*d:], past.state[h*d*d:][:d*d]
		column := func(j int) []float64 { return each(d, func(i int) float64 { return s[i*d+j] }) }
		for i := range s {
			s[i] *= math.Exp(float64(c.KDA.LowerBound) * sigmoid(math.Exp(r.values(w.DecayRate)[h])*forget[h*d+i/d]))
		}
		change := each(d, func(j int) float64 { return sigmoid(beta[h]) * (v[j] - dot(k, column(j))) })
		for i := range s {
			s[i] += k[i/d] * change[i%d]
		}
		head := each(d, func(j int) float64 { return dot(q, column(j)) / math.Sqrt(float64(d)) })
		out = append(out, r.norm(head, w.OutNorm, c.NormEps)...)
	}
	return r.mul(w.Out, r.gated(out, r.mul(w.Gate, x)))
}

func (r *reference) latent(layer int, w *k3.MLA, x []float64) []float64 {
	c := r.c.Language
	query, low := r.mul(w.QueryUp, r.norm(r.mul(w.QueryDown, x), w.QueryNorm, 1e-6)), r.mul(w.CacheDown, x)
	r.mla[layer] = append(r.mla[layer], [2][]float64{r.mul(w.CacheUp, r.norm(low[:c.CacheRank], w.CacheNorm, 1e-6)), low[c.CacheRank:]})
	var out []float64
	for h := range c.Heads {
		var scores []float64
		var values [][]float64
		for _, seen := range r.mla[layer] {
			head := seen[0][h*(c.KeyDim+c.ValueDim):]
			key := slices.Concat(head[:c.KeyDim], seen[1])
			scores = append(scores, dot(key, query[h*len(key):])/math.Sqrt(float64(len(key))))
			values = append(values, head[c.KeyDim:][:c.ValueDim])
		}
		out = append(out, weighted(scores, values)...)
	}
	return r.mul(w.Out, r.gated(out, r.mul(w.Gate, x)))
}

func (r *reference) moe(w *k3.MoE, x []float64) []float64 {
	c := r.c.Language
	logits := r.mul(w.Router, x)
	scores := each(c.Experts, func(i int) float64 { return sigmoid(logits[i]) })
	biased := plus(scores, r.values(w.RouterBias))
	order := rand.Perm(c.Experts)
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(biased[b], biased[a]) })
	if c.ChosenExperts < c.Experts {
		r.margin = min(r.margin, biased[order[c.ChosenExperts-1]]-biased[order[c.ChosenExperts]])
	}
	total, z, y := 0.0, r.mul(w.Down, x), make([]float64, c.ExpertLatent)
	for _, id := range order[:c.ChosenExperts] {
		total += scores[id]
	}
	for _, id := range order[:c.ChosenExperts] {
		e := c.Expert(w, id)
		for i, v := range r.glu(r.expert(e[0], e[1]), r.expert(e[4], e[5]), r.expert(e[2], e[3]), z) {
			y[i] += scores[id] / total * float64(c.RoutedScale) * v
		}
	}
	return plus(r.mul(w.Up, r.norm(y, w.LatentNorm, c.NormEps)), r.dense(w.Shared, x))
}

func referenceLogits(t *testing.T, c *Checkpoint, ids []int32) (rows [][]float32) {
	r := &reference{t: t, c: c, tensors: map[string][]float64{}, kda: map[int]*referenceKDA{}, mla: map[int][][2][]float64{}, margin: 1}
	for _, id := range ids {
		var row []float32
		for _, logit := range r.token(id) {
			row = append(row, float32(logit))
		}
		rows = append(rows, row)
	}
	if r.margin < 1e-5 {
		t.Fatalf("two experts tie within %g, so this seed proves nothing: choose another", r.margin)
	}
	return rows
}

func TestNaiveModelMatchesGoldens(t *testing.T) {
	g := readGoldens(t)
	got := referenceLogits(t, openCheckpoint(t, tinyDir), g.Prompts[1].IDs)
	assertClose(t, "logits", slices.Concat(got...), g.tensors["p5.logits"], logitTolerance)
}

func oddConfig(rng *rand.Rand) *k3.Config {
	from := func(low, high int) int { return low + rng.IntN(high-low+1) }
	c := k3.Text{
		Vocabulary: from(20, 300), Hidden: from(9, 200), Layers: from(1, 5), MaxPositions: 1000, ResidualBlock: from(1, 3),
		NormEps: 1e-4, GateBeta: float32(from(2, 5)), UpBeta: float32(from(5, 30)),
		Heads: from(1, 5), QueryRank: from(3, 70), CacheRank: from(3, 70), KeyDim: from(3, 40), SharedDim: from(1, 20), ValueDim: from(3, 40),
		DenseLayers: from(0, 2), DenseInner: from(5, 150), Experts: from(4, 12), ChosenExperts: from(1, 4), SharedExperts: from(1, 3),
		ExpertLatent: 32 * from(1, 5), ExpertInner: 32 * from(1, 5), RoutedScale: 2.5,
	}
	c.KDA.Heads, c.KDA.HeadDim, c.KDA.ConvTaps, c.KDA.LowerBound = from(1, 5), from(3, 50), from(1, 5), -float32(from(1, 6))
	for layer := 1; layer <= c.Layers; layer++ {
		if rng.IntN(2) == 0 {
			c.KDA.Layers = append(c.KDA.Layers, layer)
		} else {
			c.KDA.MLALayers = append(c.KDA.MLALayers, layer)
		}
	}
	return &k3.Config{Text: c}
}

func TestOtherSizesMatchTheNaiveModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			rng, dir := rand.New(rand.NewPCG(seed, 1)), t.TempDir()
			check(t, synthetic.Write(t.Context(), dir, oddConfig(rng), func(int64) {}))
			c := openCheckpoint(t, dir)
			r, done := load(t, c, roomyPlan(t, c), openCPU(t, 0))
			defer done()

			ids := randomIDs(rng, 9, c.Language.Vocabulary)
			rec := record(t, r, newPrompt(t, c, ids), nil, 4, sample.Settings{}).finish(t)
			want := referenceLogits(t, c, append(ids, rec.Output()[:3]...))[len(ids)-1:]
			assertClose(t, "logits", slices.Concat(rec.logits...), slices.Concat(want...), logitTolerance)
		})
	}
}
