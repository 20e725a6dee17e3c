// Package k3 describes the architecture: its sizes, from config.json, and the tensors that they imply.
package k3

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Config holds what the engine uses of config.json.
type Config struct {
	Text Text `json:"text_config"`
	// Vision is nil for a model that cannot see.
	Vision     *Vision `json:"vision_config"`
	ImageToken int32   `json:"media_placeholder_token_id"`
	PadToken   int32   `json:"pad_token_id"`
}

// Text sizes the language model.
type Text struct {
	Vocabulary    int     `json:"vocab_size"`
	Hidden        int     `json:"hidden_size"`
	Layers        int     `json:"num_hidden_layers"`
	MaxPositions  int     `json:"max_position_embeddings"`
	ResidualBlock int     `json:"attn_res_block_size"`
	NormEps       float32 `json:"rms_norm_eps"`
	GateBeta      float32 `json:"activation_situ_beta"`
	UpBeta        float32 `json:"activation_situ_linear_beta"`

	KDA struct {
		Layers     []int   `json:"kda_layers"` // both lists count from 1
		MLALayers  []int   `json:"full_attn_layers"`
		Heads      int     `json:"num_heads"`
		HeadDim    int     `json:"head_dim"`
		ConvTaps   int     `json:"short_conv_kernel_size"`
		LowerBound float32 `json:"gate_lower_bound"`
	} `json:"linear_attn_config"`

	Heads     int `json:"num_attention_heads"`
	QueryRank int `json:"q_lora_rank"`
	CacheRank int `json:"kv_lora_rank"`
	KeyDim    int `json:"qk_nope_head_dim"`
	SharedDim int `json:"qk_rope_head_dim"` // nothing is rotated; all heads share this part of the key
	ValueDim  int `json:"v_head_dim"`

	DenseLayers   int     `json:"first_k_dense_replace"`
	DenseInner    int     `json:"intermediate_size"`
	Experts       int     `json:"num_experts"`
	ChosenExperts int     `json:"num_experts_per_token"`
	SharedExperts int     `json:"num_shared_experts"`
	ExpertLatent  int     `json:"routed_expert_hidden_size"`
	ExpertInner   int     `json:"moe_intermediate_size"`
	RoutedScale   float32 `json:"routed_scaling_factor"`
}

// Vision sizes the image tower.
type Vision struct {
	Patch        int     `json:"patch_size"`
	Merge        [2]int  `json:"merge_kernel_size"`
	GridRows     int     `json:"init_pos_emb_height"`
	GridCols     int     `json:"init_pos_emb_width"`
	Hidden       int     `json:"vt_hidden_size"`
	Inner        int     `json:"vt_intermediate_size"`
	Attention    int     `json:"qkv_hidden_size"`
	Heads        int     `json:"vt_num_attention_heads"`
	Layers       int     `json:"vt_num_hidden_layers"`
	ProjectorEps float32 `json:"projector_ln_eps"`
}

// ScaleGroup is how many MXFP4 columns share a scale.
const ScaleGroup = 32

// KDAWidth is the number of channels in each of KDA's q, k and v.
func (t *Text) KDAWidth() int { return t.KDA.Heads * t.KDA.HeadDim }

// CacheWidth is the number of floats that a position leaves in an MLA layer's cache.
func (t *Text) CacheWidth() int { return t.CacheRank + t.SharedDim }

// ExpertLayers is the number of layers with routed experts.
func (t *Text) ExpertLayers() int { return max(0, t.Layers-t.DenseLayers) }

// ParseConfig reads config.json and refuses what the engine would compute wrongly.
func ParseConfig(data []byte) (*Config, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	c := Config{ImageToken: -1, PadToken: -1}
	if err := json.Unmarshal(data, &c); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	if c.Text.Hidden == 0 {
		return nil, errors.New("config.json has no text_config.hidden_size: this is not a Kimi K3 checkpoint")
	}
	for _, err := range []error{checkVariant(data), c.Text.check(), c.Vision.check()} {
		if err != nil {
			return nil, fmt.Errorf("config.json: %w", err)
		}
	}
	return &c, nil
}

// checkVariant refuses relatives of K3 whose tensors would load but mean something else.
func checkVariant(data []byte) error {
	var raw struct {
		Text map[string]any `json:"text_config"`
	}
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	for _, fixed := range []struct {
		key  string
		want any
	}{
		{"hidden_act", "situ"}, {"moe_router_activation_func", "sigmoid"}, {"moe_renormalize", true},
		{"latent_moe_use_norm", true}, {"mla_use_nope", true}, {"mla_use_output_gate", true},
		{"num_expert_group", 1.0}, {"moe_layer_freq", 1.0},
	} {
		if got, set := raw.Text[fixed.key]; set && got != fixed.want {
			return fmt.Errorf("text_config.%s is %v; only Kimi K3's value, %v, is supported", fixed.key, got, fixed.want)
		}
	}
	return nil
}

type size struct {
	key        string
	value, max int
}

// The bounds lie far above the release, and keep a damaged file from overflowing a product of sizes.
const (
	maxWidth = 1 << 20
	maxCount = 1 << 12
)

func checkSizes(section string, sizes []size) error {
	for _, s := range sizes {
		if s.value < 1 || s.value > s.max {
			return fmt.Errorf("%s.%s is %d or missing; it must be from 1 to %d", section, s.key, s.value, s.max)
		}
	}
	return nil
}

func (t *Text) check() error {
	if err := checkSizes("text_config", []size{
		{"vocab_size", t.Vocabulary, 1 << 24}, {"hidden_size", t.Hidden, maxWidth},
		{"num_hidden_layers", t.Layers, maxCount}, {"max_position_embeddings", t.MaxPositions, 1 << 30},
		{"attn_res_block_size", t.ResidualBlock, maxCount},
		{"linear_attn_config.num_heads", t.KDA.Heads, maxCount}, {"linear_attn_config.head_dim", t.KDA.HeadDim, maxCount},
		{"linear_attn_config.short_conv_kernel_size", t.KDA.ConvTaps, maxCount},
		{"num_attention_heads", t.Heads, maxCount}, {"q_lora_rank", t.QueryRank, maxWidth},
		{"kv_lora_rank", t.CacheRank, maxWidth}, {"qk_nope_head_dim", t.KeyDim, maxCount},
		{"qk_rope_head_dim", t.SharedDim, maxCount}, {"v_head_dim", t.ValueDim, maxCount},
		{"intermediate_size", t.DenseInner, maxWidth}, {"num_experts", t.Experts, maxCount},
		{"num_experts_per_token", t.ChosenExperts, t.Experts}, {"num_shared_experts", t.SharedExperts, maxCount},
		{"routed_expert_hidden_size", t.ExpertLatent, maxWidth}, {"moe_intermediate_size", t.ExpertInner, maxWidth},
	}); err != nil {
		return err
	}
	switch {
	case t.ExpertLatent%ScaleGroup != 0 || t.ExpertInner%ScaleGroup != 0:
		return fmt.Errorf("routed_expert_hidden_size and moe_intermediate_size must be multiples of %d", ScaleGroup)
	case t.DenseLayers < 0:
		return errors.New("first_k_dense_replace is negative")
	case t.NormEps <= 0 || t.GateBeta <= 0 || t.UpBeta <= 0 || t.RoutedScale <= 0:
		return errors.New("rms_norm_eps, activation_situ_beta, activation_situ_linear_beta and routed_scaling_factor must be positive")
	case t.KDA.LowerBound >= 0:
		return errors.New("linear_attn_config.gate_lower_bound must be negative")
	}
	for layer := 1; layer <= t.Layers; layer++ {
		if slices.Contains(t.KDA.Layers, layer) == slices.Contains(t.KDA.MLALayers, layer) {
			return fmt.Errorf("layer %d must be in exactly one of kda_layers and full_attn_layers", layer)
		}
	}
	return nil
}

func (v *Vision) check() error {
	if v == nil {
		return nil
	}
	if err := checkSizes("vision_config", []size{
		{"patch_size", v.Patch, 256}, {"merge_kernel_size", v.Merge[0], 16},
		{"init_pos_emb_height", v.GridRows, maxCount}, {"init_pos_emb_width", v.GridCols, maxCount},
		{"vt_hidden_size", v.Hidden, maxWidth}, {"vt_intermediate_size", v.Inner, maxWidth},
		{"qkv_hidden_size", v.Attention, maxWidth}, {"vt_num_attention_heads", v.Heads, maxCount},
		{"vt_num_hidden_layers", v.Layers, maxCount},
	}); err != nil {
		return err
	}
	if v.Merge[0] != v.Merge[1] || v.Attention%(4*v.Heads) != 0 {
		return errors.New("vision_config needs a square merge_kernel_size and heads whose size is a multiple of 4")
	}
	return nil
}
