"""The weights: their first values, their rounding to the released number formats, and their files."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from model import Config, Weights

KEPT_AS_FLOAT32 = ("A_log", "dt_bias", "conv1d.weight", "o_norm.weight", "e_score_correction_bias")


def matrix(*shape: int) -> Tensor:
    return torch.randn(shape) * shape[-1] ** -0.5


def glu(name: str, hidden: int, inner: int) -> Weights:
    return {
        f"{name}.gate_proj.weight": matrix(inner, hidden),
        f"{name}.up_proj.weight": matrix(inner, hidden),
        f"{name}.down_proj.weight": matrix(hidden, inner),
    }


def mixer(name: str, hidden: int) -> Weights:
    return {f"{name}_norm.weight": torch.ones(hidden), f"{name}_proj.weight": torch.zeros(1, hidden)}


def kda(config: Config) -> Weights:
    hidden, linear = config["hidden_size"], config["linear_attn_config"]
    heads, size = linear["num_heads"], linear["head_dim"]
    return {
        **{f"{part}_proj.weight": matrix(heads * size, hidden) for part in "qkvg"},
        **{f"{part}_conv1d.weight": matrix(heads * size, 1, linear["short_conv_kernel_size"]) for part in "qkv"},
        "A_log": torch.zeros(size),
        # At first, memories last from a few tokens to a few hundred.
        "dt_bias": torch.linspace(-7.5, -2.5, size).repeat(heads),
        "b_proj.weight": matrix(heads, hidden),
        "f_a_proj.weight": matrix(size, hidden),
        "f_b_proj.weight": matrix(heads * size, size) / 2,
        "o_norm.weight": torch.ones(size),
        "o_proj.weight": matrix(hidden, heads * size),
    }


def mla(config: Config) -> Weights:
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    q_rank, kv_rank = config["q_lora_rank"], config["kv_lora_rank"]
    own, shared, value = config["qk_nope_head_dim"], config["qk_rope_head_dim"], config["v_head_dim"]
    return {
        "q_a_proj.weight": matrix(q_rank, hidden),
        "q_a_layernorm.weight": torch.ones(q_rank),
        "q_b_proj.weight": matrix(heads * (own + shared), q_rank),
        "kv_a_proj_with_mqa.weight": matrix(kv_rank + shared, hidden),
        "kv_a_layernorm.weight": torch.ones(kv_rank),
        "kv_b_proj.weight": matrix(heads * (own + value), kv_rank),
        "g_proj.weight": matrix(heads * value, hidden),
        "o_proj.weight": matrix(hidden, heads * value),
    }


def moe(config: Config) -> Weights:
    hidden, experts = config["hidden_size"], config["num_experts"]
    latent, inner = config["routed_expert_hidden_size"], config["moe_intermediate_size"]
    return {
        "gate.weight": matrix(experts, hidden),
        "gate.e_score_correction_bias": torch.zeros(experts),
        "routed_expert_down_proj.weight": matrix(latent, hidden),
        "routed_expert_norm.weight": torch.ones(latent),
        "routed_expert_up_proj.weight": matrix(hidden, latent) / 4,
        "experts.w1": matrix(experts, inner, latent),
        "experts.w2": matrix(experts, latent, inner),
        "experts.w3": matrix(experts, inner, latent),
        **glu("shared_experts", hidden, inner * config["num_shared_experts"]),
    }


def within(prefix: str, weights: Weights) -> Weights:
    return {f"{prefix}.{name}": tensor for name, tensor in weights.items()}


def initial(config: Config) -> Weights:
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    weights = {
        "model.embed_tokens.weight": torch.randn(vocabulary, hidden),
        "model.norm.weight": torch.ones(hidden),
        "lm_head.weight": matrix(vocabulary, hidden) / 4,
        **mixer("model.output_attn_res", hidden),
    }
    for n in range(config["num_hidden_layers"]):
        attention = kda if n + 1 in config["linear_attn_config"]["kda_layers"] else mla
        layer = within("self_attn", attention(config)) | mixer("self_attention_res", hidden) | mixer("mlp_res", hidden)
        layer |= {f"{name}_layernorm.weight": torch.ones(hidden) for name in ("input", "post_attention")}
        if n < config["first_k_dense_replace"]:
            layer |= glu("mlp", hidden, config["intermediate_size"])
        else:
            layer |= within("block_sparse_moe", moe(config))
        weights |= within(f"model.layers.{n}", layer)
    return weights


def mxfp4(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Returns values among ±(0, 0.5, 1, 1.5, 2, 3, 4, 6) in groups of 32, and each group's power of two."""
    groups = tensor.unflatten(-1, (-1, 32))
    exponents = (groups.abs().amax(-1, keepdim=True).clamp(min=1e-20) / 6).log2().ceil()
    scaled = groups / exponents.exp2()
    spacing = (scaled.abs().clamp(min=1).log2().floor() - 1).exp2()
    return (scaled / spacing).round() * spacing, exponents


def rounded(name: str, tensor: Tensor) -> Tensor:
    """Returns what the files will hold. Gradients pass straight through the rounding."""
    if ".experts." in name:
        values, exponents = mxfp4(tensor.detach())
        return tensor + ((values * exponents.exp2()).flatten(-2) - tensor.detach())
    return tensor if name.endswith(KEPT_AS_FLOAT32) else tensor.bfloat16().float()


def stored(name: str, tensor: Tensor) -> Weights:
    if ".experts." not in name:
        return {name: tensor if name.endswith(KEPT_AS_FLOAT32) else tensor.bfloat16()}
    values, exponents = mxfp4(tensor)
    codes = torch.bucketize(values.abs(), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])) + 8 * (values < 0)
    codes = codes.flatten(-2)
    parts = {"weight_packed": codes[..., 0::2] + 16 * codes[..., 1::2], "weight_scale": exponents[..., 0] + 127}
    prefix, which = name.rsplit(".", 1)
    return {
        f"{prefix}.{expert}.{which}.{part}": data[expert].to(torch.uint8)
        for expert in range(len(tensor))
        for part, data in parts.items()
    }


def save(config: Config, weights: Weights, folder: Path) -> None:
    """Writes a shard for each layer, one for the embedding and the head, and their index."""
    layers = config["num_hidden_layers"]
    shards: list[Weights] = [{} for _ in range(layers + 1)]
    for name, tensor in weights.items():
        shard = int(name.split(".")[2]) if name.startswith("model.layers.") else layers
        shards[shard] |= within("language_model", stored(name, tensor.detach().cpu()))
    files: dict[str, str] = {}
    for n, tensors in enumerate(shards):
        file = f"model-{n + 1:05}-of-{len(shards):06}.safetensors"
        save_file(tensors, folder / file, {"format": "pt"})
        files |= dict.fromkeys(sorted(tensors), file)
    size = sum(tensor.nbytes for tensors in shards for tensor in tensors.values())
    index = {"metadata": {"total_size": size}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
