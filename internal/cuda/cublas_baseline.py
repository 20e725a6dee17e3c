"""Times the standard slice's matrix products for a 512-token prefill with cuBLAS in float32.

It needs PyTorch and 10 GB on the card. The experts get equal shares of the tokens and run as one batched
product, which is cuBLAS's best case.
"""

import json
import statistics

import torch

TOKENS, HIDDEN, LATENT, INNER, HEADS, EXPERTS, CHOSEN = 512, 7168, 3584, 3072, 96, 128, 16
CHANNELS = HEADS * 128

# Each is (how many products run as a batch, tokens, inputs, outputs).
Shape = tuple[int, int, int, int]


def dense(inputs: int, *outputs: int) -> list[Shape]:
    return [(1, TOKENS, inputs, n) for n in outputs]


def glu(inner: int) -> list[Shape]:
    return dense(HIDDEN, inner, inner) + dense(inner, HIDDEN)


def slice_shapes() -> list[Shape]:
    kda = dense(HIDDEN, *[CHANNELS] * 4, 128, HEADS) + dense(128, CHANNELS) + dense(CHANNELS, HIDDEN)
    mla = dense(HIDDEN, 1536, 576, CHANNELS) + dense(1536, HEADS * 192) + dense(CHANNELS, HIDDEN)
    mla += [(HEADS, TOKENS, 128, 512), (HEADS, TOKENS, 512, 128)]
    each = TOKENS * CHOSEN // EXPERTS
    moe = dense(HIDDEN, EXPERTS, LATENT) + dense(LATENT, HIDDEN) + glu(2 * INNER)
    moe += [(EXPERTS, each, LATENT, INNER)] * 2 + [(EXPERTS, each, INNER, LATENT)]
    return 3 * kda + mla + glu(33792) + 3 * moe


def seconds(shape: Shape) -> float:
    batch, tokens, inputs, outputs = shape
    x = torch.randn(batch, tokens, inputs, device="cuda").squeeze(0)
    w = torch.randn(batch, outputs, inputs, device="cuda").squeeze(0)
    times = []
    for _ in range(7):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        torch.matmul(x, w.mT)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return float(statistics.median(times))


def main() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    shapes = slice_shapes()
    timed = {shape: seconds(shape) for shape in set(shapes)}
    total = sum(timed[shape] for shape in shapes)
    flops = sum(2 * batch * tokens * inputs * outputs for batch, tokens, inputs, outputs in shapes)
    print(json.dumps({"card": torch.cuda.get_device_name(), "seconds": total, "flops": flops, "rate": flops / total}))


if __name__ == "__main__":
    main()
