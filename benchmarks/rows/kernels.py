"""Single operations, forward and backward, against plain PyTorch and `torch.compile`."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.bench import Bench, Distance, largest_relative
from benchmarks.peers_pretraining import plain_contrastive
from benchmarks.report import OURS, Outcome
from benchmarks.timing import clocked, median_time
from relspace.kernels import feed_forward as fused
from relspace.kernels.contrastive import contrastive_loss
from relspace.kernels.cross_entropy import linear_cross_entropy
from relspace.kernels.dropout import Dropout
from relspace.kernels.gelu import linear_gelu
from relspace.kernels.residual_norm import Norm, linear_residual_norm

LABELS, WORDS, TOKENS, WIDTH = 744, 30522, 32768, 768
COMPARED_VALUES, MOST_MEMORY_GIB = 2**20, 4
Targets = dict[str, float | None]
Operation = Callable[..., Tensor]


def _dtype(bench: Bench) -> torch.dtype:
    return torch.bfloat16 if bench.device.type == "cuda" else torch.float32


def _random(bench: Bench, *shapes: tuple[int, ...], scale: float = 1) -> list[Tensor]:
    torch.manual_seed(0)
    tensors = [scale * torch.randn(shape, device=bench.device, dtype=_dtype(bench)) for shape in shapes]
    return [tensor.requires_grad_() for tensor in tensors]


def _relative_error(output: np.ndarray, reference: np.ndarray) -> float:
    """The first value is the result; the others are gradients."""
    in_gradient = np.linalg.norm(output[1:] - reference[1:]) / np.linalg.norm(reference[1:])
    return np.maximum(largest_relative(output[:1], reference[:1]), in_gradient)


def _measure(bench: Bench, operation: Operation, inputs: Sequence[Tensor]) -> tuple[Outcome, np.ndarray]:
    start_up, out = clocked(lambda: operation(*inputs), bench.device)
    torch.manual_seed(1)
    upstream = torch.rand_like(out) if out.ndim else None
    size = torch.linalg.vector_norm(out.detach(), dtype=torch.float32)
    calls = 10 if bench.device.type == "cuda" else 1  # so that the wait for the GPU is a small part
    del out

    def passes() -> Tensor:
        for _ in range(calls):
            gradient = None  # or two would count toward the peak
            gradient = torch.autograd.grad(operation(*inputs), inputs, upstream)[0]
        return gradient

    timing = median_time(lambda: passes().flatten()[:COMPARED_VALUES].clone(), bench.device, bench.budget / 2)
    result = Outcome("", timing.seconds / calls, timing.rounds, start_up=start_up + timing.start_up)
    return result, np.append(size.item(), timing.value.float().cpu().numpy())


def _compare(
    bench: Bench, ours: Operation, plain: Operation, inputs: Sequence[Tensor], targets: Targets, flops: float
) -> None:
    bench.report.unit = "rows"
    for name, target in {OURS: None, **targets}.items():
        operation = (
            ours if name == OURS else plain if name == "eager" else torch.compile(plain, dynamic=False)
        )
        result = bench.enter(name, partial(_measure, bench, operation, inputs), len(inputs[0]), target)
        bench.rate_against_limit(result, flops, _dtype(bench))


def _describe(bench: Bench, title: str) -> None:
    distance = Distance("relative, in the result or the first input's gradient", _relative_error)
    dtype = _dtype(bench)
    title = f"{title}, {str(dtype).removeprefix('torch.')}, forward and backward"
    bench.describe(title, distance, 0.03 if dtype == torch.bfloat16 else 1e-3)


def contrastive(bench: Bench, rows: int, targets: Targets, width: int = 1536) -> None:
    """Without peers, it checks the memory. The limit counts two products, the fewest that will do."""
    rows = bench.sized(rows, 128)
    _describe(bench, f"the contrastive loss, {rows:,} rows of {width:,}")
    inputs = _random(bench, (rows, width))
    labels = torch.randint(LABELS, (rows // 2,), device=bench.device).repeat_interleave(2)
    ours, plain = (partial(loss, labels=labels) for loss in (contrastive_loss, plain_contrastive))
    _compare(bench, ours, plain, inputs, targets, 4 * rows**2 * width)
    if not targets and (peak := bench.report.results[0].peak_bytes) is not None:
        bench.check("GiB beyond the inputs", peak / 2**30, MOST_MEMORY_GIB)


def cross_entropy(bench: Bench, rows: int, width: int, targets: Targets) -> None:
    rows, words = bench.sized(rows, 32), bench.sized(WORDS, 500)
    _describe(bench, f"the masked-LM loss, {rows:,} rows of {width:,} against {words:,} words")
    inputs = _random(bench, (rows, width), (words, width), (words,), scale=0.25)
    wanted = torch.randint(words, (rows,), device=bench.device)

    def plain(*layer: Tensor) -> Tensor:
        return functional.cross_entropy(functional.linear(*layer).float(), wanted, reduction="sum")

    ours = partial(linear_cross_entropy, targets=wanted)
    _compare(bench, ours, plain, inputs, targets, 6 * rows * width * words)


def gelu(bench: Bench, targets: Targets) -> None:
    rows = bench.sized(TOKENS, 64)
    _describe(bench, f"a linear layer with bias and GELU, {rows:,} rows")
    inputs = _random(bench, (rows, WIDTH), (4 * WIDTH, WIDTH), (4 * WIDTH,), scale=0.2)

    def plain(*layer: Tensor) -> Tensor:
        return functional.gelu(functional.linear(*layer))

    _compare(bench, linear_gelu, plain, inputs, targets, 6 * rows * 4 * WIDTH**2)


def feed_forward(bench: Bench, targets: Targets) -> None:
    """Also against our own kernels beside cuBLAS's products, which other GPUs than Hopper take."""
    rows, inner = bench.sized(TOKENS, 64), 4 * WIDTH
    _describe(bench, f"the feed-forward half of a layer, {rows:,} rows")
    shapes = (rows, WIDTH), (inner, WIDTH), (inner,), (WIDTH, inner), (WIDTH,), (WIDTH,), (WIDTH,)
    inputs, noise = _random(bench, *shapes, scale=0.2), Dropout(0.0, torch.tensor(1, device=bench.device))

    def ours(x: Tensor, *weights: Tensor) -> Tensor:
        return fused.feed_forward(x, *weights[:4], x, Norm(*weights[4:], 1e-12), noise)[0]

    def apart(x: Tensor, *weights: Tensor) -> Tensor:
        wide = linear_gelu(x, *weights[:2])
        return linear_residual_norm(wide, *weights[2:4], x, Norm(*weights[4:], 1e-12), noise)[0]

    def plain(x: Tensor, *weights: Tensor) -> Tensor:
        mixed = x + functional.linear(functional.gelu(functional.linear(x, *weights[:2])), *weights[2:4])
        return functional.layer_norm(mixed, (WIDTH,), *weights[4:], 1e-12)

    _compare(bench, ours, plain, inputs, targets, 12 * rows * inner * WIDTH)
    bench.enter("cuBLAS and the GELU kernel", partial(_measure, bench, apart, inputs), rows, 1)


def residual_norm(bench: Bench, targets: Targets) -> None:
    rows = bench.sized(TOKENS, 64)
    title = f"a linear layer with dropout, residual and LayerNorm, {rows:,} rows, forward and backward"

    def in_size(output: np.ndarray, reference: np.ndarray) -> float:
        return largest_relative(*(np.array([x[0], np.linalg.norm(x[1:])]) for x in (output, reference)))

    bench.describe(
        title, Distance("relative, in the result's or gradient's norm; masks differ", in_size), 0.03
    )
    inputs = _random(bench, (rows, WIDTH), (WIDTH, WIDTH), (WIDTH,), (rows, WIDTH), (WIDTH,), (WIDTH,))
    noise = Dropout(0.1, torch.tensor(1, device=bench.device))

    def ours(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor, *norm: Tensor) -> Tensor:
        return linear_residual_norm(x, weight, bias, residual, Norm(*norm, 1e-12), noise)[0]

    def plain(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor, *norm: Tensor) -> Tensor:
        mixed = residual + functional.dropout(functional.linear(x, weight, bias), noise.rate)
        return functional.layer_norm(mixed, [WIDTH], *norm, 1e-12)

    _compare(bench, ours, plain, inputs, targets, 6 * rows * WIDTH**2)
