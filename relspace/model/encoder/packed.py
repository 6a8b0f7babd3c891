"""The BERT family over one flat run of tokens, with its weights in a few flat parameters."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from relspace.kernels import dispatch
from relspace.kernels.cross_entropy import linear_cross_entropy
from relspace.kernels.gelu import linear_gelu
from relspace.kernels.products import prepack, takes_onednn
from relspace.kernels.residual_norm import Norm, layer_norm
from relspace.model.encoder import flat_weights, layers, verification
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.base import Encoder
from relspace.model.encoder.flat_weights import cut
from relspace.model.encoder.graphs import GraphRunner, Weights
from relspace.model.encoder.tensors import KernelArrays, twin_inputs
from relspace.model.inputs.packing import PackedBatch

FUSED_KERNELS = True
"""False records what `torch.compile` makes of the twins in the graphs instead (attention keeps its
kernel), for comparison. `accelerate` reads it."""
FEWEST_STEPS_FOR_GRAPHS = 50


def compute_dtype(parameter: Tensor) -> torch.dtype:
    """Autocast is followed by casting whole parameters once, and is then switched off."""
    kind = parameter.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else parameter.dtype


@contextmanager
def _running_on(tensor: Tensor) -> Iterator[None]:
    """Triton launches on the current GPU, wherever the tensors are."""
    with torch.cuda.device_of(tensor), torch.autocast(tensor.device.type, enabled=False):
        yield


class MaskedLmHead(nn.Module):
    def __init__(self, model: Architecture, words: nn.Parameter, flats: dict[str, Tensor]) -> None:
        super().__init__()
        self.model, self.slots = model, flat_weights.head_layout(model)["head.vectors"]
        self.words = words
        self.matrix = nn.Parameter(flats["head.matrix"].float())
        self.vectors = nn.Parameter(flats["head.vectors"].float())

    def forward(self, states: Tensor, targets: Tensor) -> Tensor:
        dtype, width = compute_dtype(self.matrix), self.model.hidden
        bias, scale, shift, output_bias = cut(self.vectors, self.slots)
        with _running_on(states):
            states = linear_gelu(states.to(dtype), self.matrix.to(dtype).view(width, width), bias)
            states = layer_norm(states, Norm(scale, shift, self.model.epsilon))
            return linear_cross_entropy(states, self.words.view(-1, width), output_bias, targets)


class PackedEncoder(Encoder):
    words: nn.Parameter
    vectors: nn.Parameter

    def __init__(self, model: Architecture, weights: dict[str, Tensor], masked_lm: bool) -> None:
        super().__init__()
        self.model, self.masked_lm = model, masked_lm
        self.hidden_size, self.max_length = model.hidden, model.positions - model.first_position
        self.layout = flat_weights.encoder_layout(model)
        weights = flat_weights.canonical_names(weights, model.prefix)
        for name, flat in flat_weights.flatten(weights, self.layout).items():
            self.register_parameter(name, nn.Parameter(flat.float()))
        if masked_lm:
            head = flat_weights.head_layout(model)
            if not any(slot.names[0] in weights for slots in head.values() for slot in slots):
                weights |= flat_weights.fresh_head(model)
            self.head = MaskedLmHead(model, self.words, flat_weights.flatten(weights, head))
            self.layout |= head
        self.training_blocks = layers.make_blocks(model)
        self.eval_blocks = layers.make_blocks(
            dataclasses.replace(model, hidden_dropout=0, attention_dropout=0)
        )
        self.graphs: GraphRunner | None = None
        self._prepacked: tuple[object, list[list[Tensor]]] | None = None

    def forward(self, batch: PackedBatch) -> Tensor:
        words, dtype = self.words, compute_dtype(self.words)
        if not len(batch.ids):
            return words.new_zeros(0, self.hidden_size)
        if (longest := batch.lengths.max()) > self.max_length:
            raise ValueError(f"a sentence has {longest} tokens, and the model takes {self.max_length}")
        blocks = self.training_blocks if self.training else self.eval_blocks
        flats = [getattr(self, f"block{number}") for number in range(len(blocks))]
        weights = Weights(words, flats, list(layers.split_vectors(self.vectors, blocks)))
        seeds = layers.draw_seeds(self.model, self.training)
        if words.is_cuda and not self.verified and dispatch.has_kernels(words.device):
            dtypes = words.dtype, dtype
            verification.verify(verification.KernelCase.of(self.model, words.device, dtypes, self.training))
        with _running_on(words):
            if not dispatch.has_kernels(words.device):
                inputs = twin_inputs(batch, seeds, words.device, dtype)
            elif (
                self.graphs and self.training and not (self.graphs.busy or torch.is_inference_mode_enabled())
            ):
                return self.graphs(KernelArrays.of(batch, seeds), weights, dtype)
            else:
                inputs = KernelArrays.of(batch, seeds).to(words.device)
            x: Tensor = words
            for block, matrices, vectors in zip(
                blocks, self._matrices(flats, dtype), weights.vectors, strict=True
            ):
                x = block(x, matrices, vectors, inputs)
            return x.to(words.dtype)

    def _matrices(self, flats: list[Tensor], dtype: torch.dtype) -> list[list[Tensor]]:
        """Each block's matrices. Inference on the CPU keeps a prepacked copy until the weights change."""
        blocks = self.eval_blocks
        views = [cut(flat.to(dtype), block.matrix_slots) for flat, block in zip(flats, blocks, strict=True)]
        inference = not (self.training or torch.is_grad_enabled() or dispatch.has_kernels(flats[0].device))
        if not (inference and flats[0].dtype == dtype and takes_onednn(flats[0])):
            self._prepacked = None
            return views
        # A write through `.data` counts no new version, hence the sample of values.
        stamp = [
            (f.data_ptr(), f.is_inference() or f._version, f[:: len(f) // 64 + 1].tolist()) for f in flats
        ]
        if self._prepacked is None or self._prepacked[0] != stamp:
            for matrices, block in zip(views, blocks, strict=True):
                matrices[block.embedding_matrices :] = map(prepack, matrices[block.embedding_matrices :])
            self._prepacked = stamp, views
        return self._prepacked[1]

    def __getstate__(self) -> dict[str, Any]:
        """Neither graphs nor prepacked weights can be copied."""
        return super().__getstate__() | {"graphs": None, "_prepacked": None}

    def accelerate(self, *, graphs: bool = True, steps: int | None = None) -> None:
        worthwhile = steps is None or steps >= FEWEST_STEPS_FOR_GRAPHS
        if graphs and worthwhile and dispatch.has_kernels(self.words.device):
            blocks = self.training_blocks
            self.graphs = GraphRunner(blocks if FUSED_KERNELS else layers.compiled(blocks))

    def masked_lm_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        return self.head(states, targets.to(states.device, torch.int64, non_blocking=True))

    def to_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return flat_weights.unflatten(tensors, self.layout)

    def from_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return flat_weights.flatten(flat_weights.canonical_names(tensors, self.model.prefix), self.layout)

    def decays(self, name: str) -> bool:
        return not name.endswith("vectors")
