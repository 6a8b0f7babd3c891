"""The BERT family with its products in 8 bits, for inference on a CPU. It runs without torch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from relspace.kernels import int8
from relspace.model.devices import CPU
from relspace.model.encoder.architecture import Architecture
from relspace.model.inputs.packing import PackedBatch
from relspace.runtime.cache import cached
from relspace.runtime.lazy import torch
from relspace.runtime.manifest import checksum
from relspace.runtime.resources import compute_threads

PART_TOKENS = 256
"""A thread takes about this many through all layers. They stay in cache, and pay for reading the weights."""
LINEARS = ("qkv", "mix", "up", "down")


@functools.cache
def source_version() -> tuple[str, ...]:
    """What was made by other code is not taken from the cache."""
    kernels = (Path(int8.__file__).with_name(f"{name}.py") for name in ("tiles", "simd", "int8_simd", "int8"))
    return tuple(map(checksum, [*kernels, Path(__file__)]))


@functools.cache
def operations() -> int8.Int8Operations:
    import llvmlite

    from relspace.kernels import int8_simd, simd

    features = int8.instruction_set()
    assert features, "this processor has no VNNI"
    key = "machine code", sorted(features), simd.TRIPLE, llvmlite.__version__, source_version()
    return int8.Int8Operations(simd.Library(bytes(cached(key, lambda: int8_simd.machine_code(features)))))


def takes_int8(model: Architecture) -> bool:
    return int8.fits(model.hidden, model.intermediate, model.hidden // model.heads) and bool(
        int8.instruction_set()
    )


def weights_record(model: Architecture) -> np.dtype:
    """All but the word table. A norm is its scales above its shifts."""
    width, inner = model.hidden, model.intermediate
    shapes = (3 * width, width), (width, width), (inner, width), (width, inner)
    linears = [(name, int8.linear_record(*shape)) for name, shape in zip(LINEARS, shapes, strict=True)]
    layer = np.dtype([*linears, ("norms", np.float32, (2, 2, width))])
    places = model.positions - model.first_position, width
    return np.dtype(
        [("places", np.float32, places), ("norm", np.float32, (2, width)), ("layers", layer, (model.layers,))]
    )


class Int8Encoder:
    """A sentence's states are the same, to the bit, in any batch and on any processor."""

    device = CPU

    def __init__(self, model: Architecture, words: np.ndarray, weights: bytes | memoryview) -> None:
        """`weights` come from `quantize`."""
        self.model, self._words, self._weights = model, words, np.frombuffer(weights, weights_record(model))
        self.hidden_size, self.max_length = model.hidden, model.positions - model.first_position
        self._layers = [
            ([int8.Int8Linear(layer[name]) for name in LINEARS], layer["norms"])
            for layer in self._weights[0]["layers"]
        ]

    def __reduce__(self) -> tuple[type[Int8Encoder], tuple[Architecture, np.ndarray, bytes]]:
        """A copy must find its own addresses."""
        return type(self), (self.model, self._words, self._weights.tobytes())

    def __call__(self, batch: PackedBatch) -> torch.Tensor:
        return torch.from_numpy(self.states(batch))

    def states(self, batch: PackedBatch) -> np.ndarray:
        """Those at `batch.rows`. Each thread takes whole sentences."""
        out, bounds = np.empty((len(batch.rows), self.hidden_size), np.float32), batch.bounds
        if not len(batch.rows):
            return out
        if (longest := batch.lengths.max()) > self.max_length:
            raise ValueError(f"a sentence has {longest} tokens, and the model takes {self.max_length}")

        def run(ends: tuple[int, int]) -> None:
            start, stop = bounds[ends[0]], bounds[ends[1]]
            own = (start <= batch.rows) & (batch.rows < stop)
            part = PackedBatch(
                batch.ids[start:stop], bounds[ends[0] : ends[1] + 1] - start, batch.rows[own] - start
            )
            out[own] = self.forward(part, operations().linear)

        threads = compute_threads() if len(bounds) > 2 else 1
        count = threads * -(-len(batch.ids) // (threads * PART_TOKENS))
        parts = [*pairwise(np.unique(np.searchsorted(bounds, np.linspace(0, bounds[-1], count + 1))))]
        if threads == 1:
            for ends in parts:
                run(ends)
        else:
            operations()
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, parts))
        return out

    def forward(self, batch: PackedBatch, linear: Callable[..., np.ndarray]) -> np.ndarray:
        model, run, (weights,) = self.model, operations(), self._weights
        x = int8.aligned((len(batch.ids), model.hidden))
        x[:] = self._words[batch.ids]
        run.add_norm(x, weights["places"][batch.positions], weights["norm"], model.epsilon)
        for number, ((qkv, mix, up, down), (mix_norm, down_norm)) in enumerate(self._layers, 1):
            mixed = run.attend(linear(x, qkv), batch.bounds, model.heads)
            if number == model.layers:
                x, mixed = x[batch.rows], mixed[batch.rows]
            run.add_norm(x, linear(mixed, mix), mix_norm, model.epsilon)
            inner = linear(x, up, gelu=True)
            run.add_norm(x, linear(inner, down), down_norm, model.epsilon)
        return x


def quantize(model: Architecture, weights: dict[str, torch.Tensor], sample: PackedBatch) -> memoryview:
    """Takes `sample` through the model, and fits each layer to the input that the ones before it give."""
    from relspace.model.encoder import flat_weights

    named, layout = flat_weights.canonical_names(weights, model.prefix), flat_weights.encoder_layout(model)

    def read(slot: flat_weights.Slot) -> np.ndarray:
        return flat_weights.flatten(named, {"": [slot]})[""].float().view(slot.stored_shape).numpy()

    words, vectors = read(layout.pop("words")[0]), layout.pop("vectors")
    matrices = (read(slot) for slots in layout.values() for slot in slots)
    biases = (read(slot) for slot in vectors if "LayerNorm" not in slot.names[0])
    norms = np.stack([read(slot) for slot in vectors if "LayerNorm" in slot.names[0]])
    raw = int8.aligned((weights_record(model).itemsize,), np.uint8)
    (record,) = raw.view(weights_record(model))
    record["places"] = next(matrices)[model.first_position :] + next(matrices)[0]
    record["norm"], record["layers"]["norms"] = norms[:2], norms[2:].reshape(model.layers, 2, 2, -1)

    def fitted(x: np.ndarray, linear: int8.Int8Linear, gelu: bool = False) -> np.ndarray:
        int8.quantize_linear(linear.record, next(matrices), next(biases), x)
        return operations().linear(x, linear, gelu=gelu)

    Int8Encoder(model, words, raw.data).forward(
        PackedBatch(sample.ids, sample.bounds, np.arange(len(sample.ids))), fitted
    )
    return raw.data
