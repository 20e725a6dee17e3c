"""Trains the toy for a fixed time on fresh conversations, and writes its shards into the checkpoint's folder."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, IterableDataset

import weights
from conversations import Conversation
from model import Config, Model, Weights
from noise import Noise
from vocabulary import Vocabulary

PADDED_LENGTHS = (96, 160, 224, 288, 352, 448, 576, 768, 1024, 1536, 2048)
MATRIX_RATE = 0.012
ADAM_RATE = 0.006

# Doubling the logits keeps sampling at temperature 1 on the beaten track, and is exact in BF16.
SHARPNESS = 2


class Batches(IterableDataset):
    """Yields ids of conversations of like length, the flat positions to learn at, and the ids that follow those."""

    def __init__(self, vocabulary: Vocabulary, tokens: int) -> None:
        self.vocabulary, self.tokens = vocabulary, tokens

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        noise = Noise(torch.initial_seed())
        waiting: defaultdict[int, list[Conversation]] = defaultdict(list)
        while True:
            conversation = Conversation(noise, self.vocabulary.encode, len(self.vocabulary.ranks))
            length = next((n for n in PADDED_LENGTHS if n >= len(conversation.ids)), PADDED_LENGTHS[-1])
            waiting[length].append(conversation)
            if (len(waiting[length]) + 1) * length > self.tokens:
                rows = waiting.pop(length)
                ids = torch.tensor([(row.ids + [0] * length)[:length] for row in rows])
                learn = torch.tensor([(row.learn + [False] * length)[:length] for row in rows])
                targets = learn.flatten().nonzero()[:, 0]
                yield ids, targets - 1, ids.flatten()[targets]


class Muon:
    """Momentum whose updates are made nearly orthogonal. Matrices of one shape are handled together."""

    def __init__(self, matrices: list[Tensor]) -> None:
        self.groups: defaultdict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for matrix in matrices:
            self.groups[tuple(matrix.shape)].append(matrix)
        self.momenta: dict[tuple[int, ...], Tensor] = {}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for shape, group in self.groups.items():
            gradient = torch.stack([matrix.grad for matrix in group])
            self.momenta[shape] = 0.9 * self.momenta.get(shape, 0) + gradient
            x = gradient + 0.9 * self.momenta[shape]
            x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-12)
            for _ in range(5):  # Newton-Schulz iteration
                gram = x @ x.mT
                x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
            x *= rate * max(1, shape[-2] / shape[-1]) ** 0.5
            for matrix, update in zip(group, x, strict=True):
                matrix.mul_(1 - 0.05 * rate).sub_(update)


def is_inner_matrix(name: str, tensor: Tensor) -> bool:
    return name.startswith("model.layers.") and tensor.dim() > 1 and min(tensor.shape[-2:]) >= 32


def train(config: Config, batches: DataLoader, seconds: float, device: str) -> Weights:
    trained = {name: tensor.to(device) for name, tensor in weights.initial(config).items()}
    learnt = {name: tensor.requires_grad_() for name, tensor in trained.items() if "correction_bias" not in name}
    muon = Muon([tensor for name, tensor in learnt.items() if is_inner_matrix(name, tensor)])
    others = [tensor for name, tensor in learnt.items() if not is_inner_matrix(name, tensor)]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), eps=1e-10, weight_decay=0.01, fused=True)
    start = time.monotonic()
    recent = []
    for step, batch in enumerate(batches, 1):
        progress = (time.monotonic() - start) / seconds
        if progress >= 1:
            break
        ids, positions, targets = (tensor.to(device, non_blocking=True) for tensor in batch)
        model = Model(config, {name: weights.rounded(name, tensor) for name, tensor in trained.items()})
        losses = F.cross_entropy(model.logits(ids, positions), targets, reduction="none")
        for tensor in learnt.values():
            tensor.grad = None
        (losses.sum() / ids.numel()).backward()
        if not torch.nn.utils.clip_grad_norm_(learnt.values(), 0.25).isfinite():
            print(f"step {step}: skipped, the gradient is not finite")
            continue
        rate = min(step / 40, 1, (1 - progress) / 0.7)
        muon.step(MATRIX_RATE * rate)
        adam.param_groups[0]["lr"] = ADAM_RATE * rate
        adam.step()
        for bias, load in model.loads.items():
            trained[bias] += 0.002 * rate * (load.mean() - load).sign()

        # Choosing among the thought's openings costs 1.1, and is no mistake.
        recent.append(torch.stack([losses.detach().mean(), (losses > 2).sum() / len(ids)]))
        if step % 100 == 0:
            loss, mistakes = torch.stack(recent).mean(0).tolist()
            print(f"{progress:4.0%} step {step}: loss {loss:.4f}, {mistakes:.4f} mistakes a conversation", flush=True)
            recent.clear()
    return trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds config.json and the tokenizer")
    parser.add_argument("--seconds", type=float, default=160)
    parser.add_argument("--batch-tokens", type=int, default=32768)
    parser.add_argument("--workers", type=int, default=13, help="processes that make up conversations")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("high")
    gpu = torch.cuda.is_available()
    config = json.loads((args.folder / "config.json").read_text())["text_config"]
    source = Batches(Vocabulary(args.folder), args.batch_tokens)
    batches = DataLoader(source, batch_size=None, num_workers=args.workers)
    trained = train(config, batches, args.seconds, "cuda" if gpu else "cpu")
    trained["lm_head.weight"] = trained["lm_head.weight"] * SHARPNESS
    weights.save(config, trained, args.folder)


if __name__ == "__main__":
    main()
