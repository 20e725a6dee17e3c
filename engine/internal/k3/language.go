package k3

import (
	"fmt"
	"slices"
	"strconv"
)

// Language names the language model's tensors. The constructors declare matrices in the order of their use.
type Language struct {
	Part
	*Text
	Embedding *Tensor
	Stack     []Layer
	OutputMix Mix
	FinalNorm *Tensor
	Head      *Tensor
}

// Layer has one of KDA and MLA, and one of Dense and MoE.
type Layer struct {
	AttentionMix, FeedForwardMix   Mix
	AttentionNorm, FeedForwardNorm *Tensor
	KDA                            *KDA
	MLA                            *MLA
	Dense                          *GLU
	MoE                            *MoE
}

// Mix scores the residual stack.
type Mix struct{ Norm, Proj *Tensor }

// KDA is linear attention with a recurrent state.
type KDA struct {
	Q, K, V, Gate, ForgetDown, Beta, ForgetUp, Out *Tensor
	Conv                                           [3]*Tensor // q, k, v
	DecayRate, ForgetBias, OutNorm                 *Tensor
}

// MLA is softmax attention over a latent cache.
type MLA struct {
	QueryDown, CacheDown, Gate, QueryUp, CacheUp, Out *Tensor
	QueryNorm, CacheNorm                              *Tensor
}

// GLU is a gated feed-forward block.
type GLU struct{ Gate, Up, Down *Tensor }

// MoE routes to experts that work in a latent space, beside shared ones that do not.
type MoE struct {
	// Index counts only layers with experts.
	Index                                    int
	Router, RouterBias, Down, Up, LatentNorm *Tensor
	Shared                                   *GLU
	prefix                                   string
}

// NewLanguage lists the tensors that a config implies, apart from the routed experts.
func NewLanguage(c *Text) *Language {
	m := &Language{Text: c}
	root := scope{&m.Part, "language_model."}
	s := root.in("model")
	m.Embedding = s.tensor(Table, "embed_tokens.weight", c.Vocabulary, c.Hidden)
	for n := range c.Layers {
		m.Stack = append(m.Stack, newLayer(s.in("layers.%d", n), c, n))
	}
	m.OutputMix = newMix(s, c, "output_attn_res")
	m.FinalNorm = s.vector("norm", c.Hidden)
	m.Head = root.matrix("lm_head", c.Vocabulary, c.Hidden)
	return m
}

func newLayer(s scope, c *Text, n int) Layer {
	l := Layer{
		AttentionMix:    newMix(s, c, "self_attention_res"),
		FeedForwardMix:  newMix(s, c, "mlp_res"),
		AttentionNorm:   s.vector("input_layernorm", c.Hidden),
		FeedForwardNorm: s.vector("post_attention_layernorm", c.Hidden),
	}
	if slices.Contains(c.KDA.Layers, n+1) {
		l.KDA = newKDA(s.in("self_attn"), c)
	} else {
		l.MLA = newMLA(s.in("self_attn"), c)
	}
	if n < c.DenseLayers {
		l.Dense = newGLU(s.in("mlp"), c.Hidden, c.DenseInner)
	} else {
		l.MoE = newMoE(s.in("block_sparse_moe"), c, n-c.DenseLayers)
	}
	return l
}

func newMix(s scope, c *Text, name string) Mix {
	return Mix{Norm: s.vector(name+"_norm", c.Hidden), Proj: s.vector(name+"_proj", 1, c.Hidden)}
}

func newKDA(s scope, c *Text) *KDA {
	width := c.KDAWidth()
	conv := func(name string) *Tensor { return s.tensor(ConvTaps, name+"_conv1d.weight", width, 1, c.KDA.ConvTaps) }
	return &KDA{
		Q:          s.matrix("q_proj", width, c.Hidden),
		K:          s.matrix("k_proj", width, c.Hidden),
		V:          s.matrix("v_proj", width, c.Hidden),
		Gate:       s.matrix("g_proj", width, c.Hidden),
		ForgetDown: s.matrix("f_a_proj", c.KDA.HeadDim, c.Hidden),
		Beta:       s.matrix("b_proj", c.KDA.Heads, c.Hidden),
		ForgetUp:   s.matrix("f_b_proj", width, c.KDA.HeadDim),
		Out:        s.matrix("o_proj", c.Hidden, width),
		Conv:       [3]*Tensor{conv("q"), conv("k"), conv("v")},
		DecayRate:  s.tensor(DecayLog, "A_log", c.KDA.Heads),
		ForgetBias: s.tensor(Vector, "dt_bias", width),
		OutNorm:    s.vector("o_norm", c.KDA.HeadDim),
	}
}

func newMLA(s scope, c *Text) *MLA {
	return &MLA{
		QueryDown: s.matrix("q_a_proj", c.QueryRank, c.Hidden),
		CacheDown: s.matrix("kv_a_proj_with_mqa", c.CacheWidth(), c.Hidden),
		Gate:      s.matrix("g_proj", c.Heads*c.ValueDim, c.Hidden),
		QueryUp:   s.matrix("q_b_proj", c.Heads*(c.KeyDim+c.SharedDim), c.QueryRank),
		CacheUp:   s.tensor(FixedMatrix, "kv_b_proj.weight", c.Heads*(c.KeyDim+c.ValueDim), c.CacheRank),
		Out:       s.matrix("o_proj", c.Hidden, c.Heads*c.ValueDim),
		QueryNorm: s.vector("q_a_layernorm", c.QueryRank),
		CacheNorm: s.vector("kv_a_layernorm", c.CacheRank),
	}
}

func newGLU(s scope, hidden, inner int) *GLU {
	return &GLU{
		Gate: s.matrix("gate_proj", inner, hidden),
		Up:   s.matrix("up_proj", inner, hidden),
		Down: s.matrix("down_proj", hidden, inner),
	}
}

func newMoE(s scope, c *Text, index int) *MoE {
	return &MoE{
		Index:      index,
		Router:     s.tensor(FixedMatrix, "gate.weight", c.Experts, c.Hidden),
		RouterBias: s.tensor(HostVector, "gate.e_score_correction_bias", c.Experts),
		Down:       s.matrix("routed_expert_down_proj", c.ExpertLatent, c.Hidden),
		Shared:     newGLU(s.in("shared_experts"), c.Hidden, c.SharedExperts*c.ExpertInner),
		Up:         s.matrix("routed_expert_up_proj", c.Hidden, c.ExpertLatent),
		LatentNorm: s.vector("routed_expert_norm", c.ExpertLatent),
		prefix:     s.prefix,
	}
}

// ExpertTensor is one of an expert's six tensors of bytes.
type ExpertTensor struct {
	Name  string
	Shape [2]int
}

// Expert lists an expert's tensors: values, then scales, for gate, down and up in turn, as the release has them.
func (m *Language) Expert(moe *MoE, id int) (tensors [6]ExpertTensor) {
	prefix := moe.prefix + "experts." + strconv.Itoa(id)
	for i, name := range [3]string{".w1", ".w2", ".w3"} {
		out, in := m.ExpertInner, m.ExpertLatent
		if name == ".w2" {
			out, in = in, out
		}
		tensors[2*i] = ExpertTensor{prefix + name + ".weight_packed", [2]int{out, in / 2}}
		tensors[2*i+1] = ExpertTensor{prefix + name + ".weight_scale", [2]int{out, in / ScaleGroup}}
	}
	return tensors
}

// ExpertValues is the number of weights in a routed expert.
func (t *Text) ExpertValues() int64 { return 3 * int64(t.ExpertInner) * int64(t.ExpertLatent) }

// ExpertBytes is a routed expert's size.
func (t *Text) ExpertBytes() int64 { return t.ExpertValues()/2 + t.ExpertValues()/ScaleGroup }

// Name is what people are told the model is. A toy or a slice must not pass for the real one.
func (m *Language) Name() string {
	const releasedParameters = 2.7e12
	parameters := m.Values(Matrix, FixedMatrix, Table) + int64(m.ExpertLayers()*m.Experts)*m.ExpertValues()
	switch n := float64(parameters); {
	case n >= releasedParameters:
		return "Kimi K3"
	case n >= 1e9:
		return fmt.Sprintf("K3 slice (%.0fB parameters)", n/1e9)
	default:
		return fmt.Sprintf("K3 toy (%.1fM parameters)", n/1e6)
	}
}
