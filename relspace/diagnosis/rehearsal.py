"""One rank of a short pre-training job on random weights and tokens, without a corpus or Ray."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relspace.kernels import dispatch
from relspace.kernels.contrastive import contrastive_loss
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.comparison import NO_DROPOUT, WORDS, largest_error, random_encoder, random_weights
from relspace.model.encoder.flat_weights import encoder_layout
from relspace.model.encoder.inference import batch_tokens
from relspace.model.encoder.int8 import Int8Encoder, quantize
from relspace.model.encoder.packed import PackedEncoder
from relspace.model.encoder.precision import DTYPES, quicker_forms
from relspace.model.inputs.packing import PackedBatch, bounds_of
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.engine import BETAS, ChunkModel, Engine
from relspace.pretrain.objective import Objective
from relspace.pretrain.sampling.sampler import MicroBatch, RankBatch
from relspace.pretrain.settings import Execution, Training
from relspace.pretrain.zero_step import GRADIENT_CLIP

SHORTEST, LONGEST = 16, 48
CHECKED_SENTENCES, CHECKED_STEPS, RATE = 8, 2, 1e-4
TIMED_SENTENCES = {"cpu": 32, "cuda": 1024}
SENTENCES_PER_GIB = 16
CALLS_A_ROUND = {"cpu": 1, "cuda": 10}


def random_batch(
    words: int, size: int, parts: int, longest: int = LONGEST
) -> tuple[list[MicroBatch], np.ndarray]:
    """`parts` chunks of `size` sentences, and their labels. A pair's sentences lie in different chunks."""
    random, chunks = np.random.default_rng(0), []
    for part in range(parts):
        bounds = bounds_of(random.permutation(np.linspace(SHORTEST, longest, size, dtype=np.int64)))
        markers = (bounds[:-1, None] + [1, SHORTEST // 2]).ravel()
        masked = random.permutation(bounds[-1])[: bounds[-1] // 8]
        packed = PackedBatch(random.integers(1, words, bounds[-1]), bounds, np.append(markers, masked))
        targets = random.integers(1, words, len(masked))
        chunks.append(MicroBatch(slice(part * size, (part + 1) * size), packed, targets, part))
    return chunks, np.arange(size * parts) % (size * parts // 2)


class Rehearsal:
    """Trains on one batch again and again."""

    def __init__(
        self, ranks: Ranks, model: Architecture, size: int, chunks: int = 1, **execution: Any
    ) -> None:
        self.chunks, self.labels = random_batch(model.vocabulary, size, ranks.count * chunks)
        self.masked_tokens = sum(len(chunk.targets) for chunk in self.chunks)
        bounds = list(range(0, len(self.labels) + 1, size * chunks))
        self._batch = RankBatch(self.chunks[ranks.rank * chunks :][:chunks], self.labels, bounds)
        self.training, self.encoder = Training(batch_size=len(self.labels)), random_encoder(model)
        self.encoder.verified = True
        self.engine = Engine(self.encoder, self.training, Execution(**execution), ranks, chunks)
        self._objective = Objective(self.engine, self.training, ranks)

    def step(self) -> tuple[Tensor, Tensor]:
        """This rank's terms of the losses, and the gradient's norm."""
        return self._objective.accumulate(self._batch, self.masked_tokens), self.engine.step(RATE)


def compare(place: dict[str, Any], sizes: dict[str, int], **execution: Any) -> dict[str, Any] | None:
    """The first rank returns the relative errors against plain PyTorch in fp32, on the CPU."""
    ranks = _join(**place)
    model = _bert(NO_DROPOUT, vocab_size=WORDS, num_hidden_layers=2, **sizes)
    job, losses = Rehearsal(ranks, model, CHECKED_SENTENCES, **execution), []
    for _ in range(CHECKED_STEPS):
        own, norm = job.step()
        losses.append(sum(ranks.gather(own.sum().item())))
    moments = job.engine.gather("exp_avg")
    ranks.gather(None)  # no rank leaves while another still needs it
    if not ranks.is_main:
        return None
    exact_losses, exact_norm, exact_moments = _plain_training(random_encoder(model), job)
    flat = [torch.cat([each[name].flatten() for name in moments]) for each in (moments, exact_moments)]
    return {
        "dtype": str(job.encoder.words.dtype).removeprefix("torch."),
        "errors": {
            "the loss": largest_error([torch.tensor(losses)], [exact_losses]),
            "the gradient's norm": largest_error([norm], [exact_norm]),
            "the gradient": largest_error(flat[:1], flat[1:]),
        },
    }


def _plain_training(encoder: PackedEncoder, job: Rehearsal) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    model, losses = ChunkModel(encoder).train(), []
    adam = torch.optim.AdamW(encoder.parameter_groups(job.training.weight_decay), RATE, BETAS)
    for _ in range(CHECKED_STEPS):
        vectors, sums = zip(*map(model, job.chunks), strict=True)
        loss = (
            contrastive_loss(torch.cat(vectors), torch.from_numpy(job.labels)) + sum(sums) / job.masked_tokens
        )
        adam.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(encoder.parameters(), GRADIENT_CLIP)
        adam.step()
        losses.append(loss.item())
    moments = {name: adam.state[parameter]["exp_avg"] for name, parameter in encoder.named_parameters()}
    return torch.tensor(losses), norm, encoder.to_stock(moments)


def training_speed(place: dict[str, Any], sizes: dict[str, int]) -> dict[str, Any]:
    ranks = _join(**place)
    size = TIMED_SENTENCES[ranks.device.type]
    if ranks.device.type == "cuda":
        gib = min(ranks.gather(torch.cuda.get_device_properties(ranks.device).total_memory / 2**30))
        size = min(size, max(32, int(gib * SENTENCES_PER_GIB) // 128 * 128))
    job = Rehearsal(ranks, _bert(None, **sizes), size)
    seconds = _seconds(job.step, ranks.device)
    ranks.gather(None)
    return {"sentences_per_second": len(job.labels) / seconds, "batch_size": len(job.labels)}


def encoding_speed(device: str, sizes: dict[str, int], fault: str | None) -> dict[str, Any]:
    """In the quickest form that the device has, which a real model must first prove fit for."""
    if fault:
        dispatch.switch_off(fault)
    model, where = _bert(None, **sizes), torch.device(device)
    form = next(quicker_forms({"model_type": "bert", **sizes}, where, classifies=False), "fp32")
    size = 2 * batch_tokens(where) // (SHORTEST + LONGEST)
    encoder: Callable[[PackedBatch], object]
    if form == "int8":
        weights, sample = random_weights(model), random_batch(model.vocabulary, 2, 1)[0][0].packed
        words = weights[encoder_layout(model)["words"][0].names[0]].numpy()
        encoder = Int8Encoder(model, words, quantize(model, weights, sample))
    else:
        encoder = floats = random_encoder(model).to(where, getattr(torch, DTYPES[form])).eval()
        floats.verified = True
    packed = random_batch(model.vocabulary, size, 1)[0][0].packed
    with torch.no_grad():
        seconds = _seconds(lambda: encoder(replace(packed, rows=packed.rows[: 2 * size])), where)
    return {"sentences_per_second": size / seconds, "form": form}


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    """Of one call, after a first round that compiles. A GPU's calls are queued as in a real job."""
    calls, rounds = CALLS_A_ROUND[device.type], []
    for _ in range(3):
        started = time.perf_counter()
        for _ in range(calls):
            work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        rounds.append((time.perf_counter() - started) / calls)
    return min(rounds[1:])


def _bert(dropout: float | None, **sizes: int) -> Architecture:
    model = Architecture.from_config({"model_type": "bert", **sizes}, dropout)
    assert model
    return model


def _join(rank: int, count: int, meeting: str, device: str, fault: str | None) -> Ranks:
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if fault:
        dispatch.switch_off(fault)
    ranks = Ranks.join(RankPlacement(rank, count, rank, Path(meeting)))
    ranks.share_cpus()
    return ranks
