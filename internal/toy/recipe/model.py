"""K3's text model for training: pure functions over tensors that carry their released names.

A layer's experts are stacked into one tensor, and all of them are computed, which is quicker at this size.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Config = dict[str, Any]
Weights = dict[str, Tensor]

# The decay within half a chunk, at most exp(5 * 16), still fits a float32.
CHUNK = 32


def norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, eps)


def delta_rule(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor) -> Tensor:
    """The KDA recurrence, a chunk at a time. Arguments are [batch, time, heads, size]; time is whole chunks."""
    q, k, v, log_decay, beta = (x.transpose(1, 2).unflatten(2, (-1, CHUNK)) for x in (q, k, v, log_decay, beta))
    total = log_decay.cumsum(-2)
    centred = total - total[..., CHUNK // 2 - 1, None, :].detach()
    since_middle, until_middle, since_start = centred.exp(), (k * (-centred).exp()).mT, total.exp()
    written = k * beta
    overlap = ((written * since_middle) @ until_middle).tril(-1)
    attention = ((q * since_middle) @ until_middle).tril()
    identity = torch.eye(CHUNK, device=q.device).expand_as(overlap)
    inverse = torch.linalg.solve_triangular(overlap, identity, upper=False, unitriangular=True)
    values, erased = inverse @ (v * beta), inverse @ (written * since_start)

    # Across a chunk, state becomes carry @ state + gain.
    until_end = (k * (total[..., -1:, :] - total).exp()).mT
    carry, gain = torch.diag_embed(since_start[..., -1, :]) - until_end @ erased, until_end @ values
    states = [torch.zeros_like(gain[:, :, 0])]
    for chunk_carry, chunk_gain in zip(carry.unbind(2)[:-1], gain.unbind(2), strict=False):
        states.append(chunk_carry @ states[-1] + chunk_gain)
    state = torch.stack(states, 2)
    out = (q * since_start) @ state + attention @ (values - erased @ state)
    return out.flatten(2, 3).transpose(1, 2)


class Model:
    def __init__(self, config: Config, weights: Weights) -> None:
        self.config, self.weights = config, weights
        self.eps: float = config["rms_norm_eps"]
        # How many tokens chose each expert, by the name of the router's bias.
        self.loads: dict[str, Tensor] = {}

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[name + ".weight"])

    def norm(self, name: str, x: Tensor, eps: float | None = None) -> Tensor:
        return norm(x, self.weights[name + ".weight"], eps or self.eps)

    def situ(self, gate: Tensor, up: Tensor) -> Tensor:
        a, b = self.config["activation_situ_beta"], self.config["activation_situ_linear_beta"]
        return a * b * torch.tanh(gate / a) * gate.sigmoid() * torch.tanh(up / b)

    def glu(self, name: str, x: Tensor) -> Tensor:
        inner = self.situ(self.linear(name + ".gate_proj", x), self.linear(name + ".up_proj", x))
        return self.linear(name + ".down_proj", inner)

    def mix(self, name: str, vectors: list[Tensor]) -> Tensor:
        if len(vectors) == 1:
            return vectors[0]
        stacked = torch.stack(vectors)
        return (self.linear(name + "_proj", self.norm(name + "_norm", stacked)).softmax(0) * stacked).sum(0)

    def kda(self, name: str, x: Tensor) -> Tensor:
        config = self.config["linear_attn_config"]
        heads, size = config["num_heads"], config["head_dim"]

        def convolved(part: str) -> Tensor:
            taps = self.weights[f"{name}.{part}_conv1d.weight"]
            y = F.pad(self.linear(f"{name}.{part}_proj", x).mT, (taps.shape[-1] - 1, 0))
            return F.silu(F.conv1d(y, taps, groups=len(taps))).mT.contiguous().unflatten(-1, (heads, size))

        q, k = (F.rms_norm(convolved(part), (size,), None, 1e-6 / size) for part in "qk")
        forget = self.linear(name + ".f_b_proj", self.linear(name + ".f_a_proj", x)) + self.weights[name + ".dt_bias"]
        rate = self.weights[name + ".A_log"][:heads, None].exp()
        log_decay = config["gate_lower_bound"] * (rate * forget.unflatten(-1, (heads, size))).sigmoid()
        beta = self.linear(name + ".b_proj", x).sigmoid()[..., None]
        out = self.norm(name + ".o_norm", delta_rule(q / size, k / size**0.5, convolved("v"), log_decay, beta))
        return self.linear(name + ".o_proj", out.flatten(2) * self.linear(name + ".g_proj", x).sigmoid())

    def mla(self, name: str, x: Tensor) -> Tensor:
        config, heads = self.config, self.config["num_attention_heads"]
        q = self.linear(
            name + ".q_b_proj", self.norm(name + ".q_a_layernorm", self.linear(name + ".q_a_proj", x), 1e-6)
        )
        sizes = [config["kv_lora_rank"], config["qk_rope_head_dim"]]
        latent, shared = self.linear(name + ".kv_a_proj_with_mqa", x).split(sizes, -1)
        both = self.linear(name + ".kv_b_proj", self.norm(name + ".kv_a_layernorm", latent, 1e-6))
        k, v = both.unflatten(-1, (heads, -1)).split([config["qk_nope_head_dim"], config["v_head_dim"]], -1)
        k = torch.cat([k, shared[:, :, None].expand(-1, -1, heads, -1)], -1)
        q, k, v = (y.transpose(1, 2).contiguous() for y in (q.unflatten(-1, (heads, -1)), k, v))
        out = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return self.linear(name + ".o_proj", out * self.linear(name + ".g_proj", x).sigmoid())

    def moe(self, name: str, x: Tensor) -> Tensor:
        bias = name + ".gate.e_score_correction_bias"
        scores = self.linear(name + ".gate", x).sigmoid()
        best = (scores + self.weights[bias]).topk(self.config["num_experts_per_token"]).indices
        chosen = torch.zeros_like(scores).scatter(-1, best, 1.0)
        self.loads[bias] = chosen.sum((0, 1))
        shares = F.normalize(scores * chosen, p=1, dim=-1, eps=1e-20) * self.config["routed_scaling_factor"]
        z = self.linear(name + ".routed_expert_down_proj", x)
        w1, w2, w3 = (self.weights[f"{name}.experts.{w}"] for w in ("w1", "w2", "w3"))
        inner = self.situ(F.linear(z, w1.flatten(0, 1)), F.linear(z, w3.flatten(0, 1))).unflatten(-1, (len(w1), -1))
        y = (inner * shares[..., None]).flatten(2) @ w2.mT.flatten(0, 1)
        routed = self.linear(name + ".routed_expert_up_proj", self.norm(name + ".routed_expert_norm", y))
        return routed + self.glu(name + ".shared_experts", x)

    def logits(self, ids: Tensor, positions: Tensor) -> Tensor:
        """Takes ids as [batch, time], and returns the logits at some positions of their flattened form."""
        total = F.embedding(ids, self.weights["model.embed_tokens.weight"])
        stack: list[Tensor] = []
        for n in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{n}."
            x = self.norm(layer + "input_layernorm", self.mix(layer + "self_attention_res", [*stack, total]))
            attention = self.kda if n + 1 in self.config["linear_attn_config"]["kda_layers"] else self.mla
            out = attention(layer + "self_attn", x)
            if n % self.config["attn_res_block_size"] == 0:
                stack, total = [*stack, total], out
            else:
                total = total + out
            x = self.norm(layer + "post_attention_layernorm", self.mix(layer + "mlp_res", [*stack, total]))
            dense = n < self.config["first_k_dense_replace"]
            total = total + (self.glu(layer + "mlp", x) if dense else self.moe(layer + "block_sparse_moe", x))
        vectors = [v.flatten(0, 1).index_select(0, positions) for v in (*stack, total)]
        return self.linear("lm_head", self.norm("model.norm", self.mix("model.output_attn_res", vectors)))
