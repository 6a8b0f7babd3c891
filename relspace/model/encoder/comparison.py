"""Each operation and the graphed encoder on a device, against float32 PyTorch on the CPU."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relspace.kernels.adamw import AdamWState, AdamWStep, adamw_step
from relspace.kernels.contrastive import contrastive_sum
from relspace.kernels.dropout import Dropout, dropout
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.flat_weights import encoder_layout, head_layout
from relspace.model.encoder.packed import PackedEncoder
from relspace.model.encoder.verification import KernelCase
from relspace.model.inputs.packing import PackedBatch, bounds_of

LENGTHS = np.array([9, 30, 4, 70, 21, 64, 12, 33])
WORDS, MASKED_ROWS, DROPOUT_DRAWS = 1002, 16, 2**20
# It drops nothing, yet takes the very kernels that a job with dropout takes.
NO_DROPOUT = 1e-9
CPU = torch.device("cpu")

Operation = Callable[[torch.device, torch.dtype], list[Tensor]]


def random_weights(model: Architecture) -> dict[str, Tensor]:
    generator, weights = torch.Generator().manual_seed(0), {}
    for slots in (encoder_layout(model) | head_layout(model)).values():
        for name, shape in ((name, slot.shape) for slot in slots for name in slot.names):
            noise = torch.randn(shape, generator=generator) * (shape[-1] ** -0.5 if shape[1:] else 0.1)
            weights[name] = noise + name.endswith("LayerNorm.weight")
    return weights


def random_encoder(model: Architecture) -> PackedEncoder:
    return PackedEncoder(model, random_weights(model), masked_lm=True)


def relative_errors(case: KernelCase) -> Iterator[tuple[str, float]]:
    """The largest of each operation's results and gradients."""
    device, dtype = torch.device(case.device), getattr(torch, case.compute_dtype)
    sizes = {"hidden_size": case.hidden, "num_attention_heads": case.heads, "vocab_size": WORDS}
    sizes |= {"intermediate_size": case.intermediate, "num_hidden_layers": 2}
    model = Architecture.from_config({"model_type": "bert", **sizes}, NO_DROPOUT)
    assert model
    encoders = {False: random_encoder(model)}
    encoders[True] = copy.deepcopy(encoders[False]).to(device, getattr(torch, case.parameter_dtype))
    encoders[True].verified = True
    encoders[True].accelerate()

    for training in (False, True)[: 1 + case.training]:
        expected = _encoder_results(encoders[False].train(training))
        with torch.autocast(device.type, dtype, enabled=case.parameter_dtype != case.compute_dtype):
            found = _encoder_results(encoders[True].train(training))
        yield (
            "the encoder and masked-LM loss in training" if training else "the encoder",
            largest_error(found, expected),
        )
    if case.training:
        operations: dict[str, Operation] = {"the contrastive loss": _contrastive, "AdamW": _adamw}
        for name, operation in operations.items():
            yield name, largest_error(operation(device, dtype), operation(CPU, torch.float32))
        noise = Dropout(0.25, torch.tensor(1).to(device))
        factors = dropout(torch.ones(DROPOUT_DRAWS // case.hidden, case.hidden, device=device), noise)
        moments = torch.stack([factors.mean(), (factors > 0).float().mean()])
        yield "dropout", largest_error([moments], [torch.tensor([1, 1 - noise.rate])])


def compare(**case: Any) -> dict[str, float]:
    return dict(relative_errors(KernelCase(**case)))


def largest_error(found: list[Tensor], expected: list[Tensor]) -> float:
    pairs = zip(found, expected, strict=True)
    return float(
        torch.stack([(ours.detach().cpu() - exact).norm() / exact.norm() for ours, exact in pairs]).max()
    )


def _encoder_results(encoder: PackedEncoder) -> list[Tensor]:
    random, bounds = np.random.default_rng(0), bounds_of(LENGTHS)
    batch = PackedBatch(random.integers(1, WORDS, bounds[-1]), bounds, random.permutation(bounds[-1])[:48])
    if not encoder.training:
        with torch.no_grad():
            return [encoder(batch)]
    encoder(replace(batch, ids=batch.ids[::-1].copy()))  # so that the graphs must replay on new input
    states = encoder(batch)
    loss = encoder.masked_lm_loss(states[:MASKED_ROWS], torch.arange(MASKED_ROWS))
    (pull,) = _random(states.device, states.dtype, states.shape)
    total = loss + (states * pull).sum() / encoder.hidden_size**0.5
    return [states.detach(), loss.detach(), *torch.autograd.grad(total, list(encoder.parameters()))]


def _random(device: torch.device, dtype: torch.dtype, *shapes: tuple[int, ...]) -> list[Tensor]:
    """The same values in every type."""
    generator = torch.Generator().manual_seed(1)
    return [torch.randn(shape, generator=generator).bfloat16().to(device, dtype) for shape in shapes]


def _contrastive(device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    vectors, results = _random(device, dtype, (48, 256))[0].requires_grad_(), []
    for rows in (slice(None), slice(16, 32)):
        loss = contrastive_sum(vectors, torch.arange(48, device=device) % 10, rows)
        results += [loss.detach(), *torch.autograd.grad(loss, vectors)]
    return results


def _adamw(device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    master, first, second = _random(device, torch.float32, *[(4096,)] * 3)
    weights, gradient = _random(device, dtype, *[(4096,)] * 2)
    state = AdamWState(master, first, second.abs())
    adamw_step(state, weights, gradient, master.new_full((), 2), AdamWStep(3, 1.0, (0.5, 0.75), 1e-8, 0.25))
    return [*state, weights]
