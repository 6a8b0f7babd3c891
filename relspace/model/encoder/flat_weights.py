"""Where each of transformers' tensors lies in the packed encoder's few flat parameters."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relspace.errors import UserError
from relspace.model.encoder.architecture import Architecture

BLOCKS = 4
"""Layers are stored in this many parameters. More would overlap better with the reduction of
gradients, but each one costs the training engine host time."""


class Slot(NamedTuple):
    """One tensor as the encoder uses it: the named stock tensors stacked."""

    names: tuple[str, ...]
    shape: tuple[int, ...]
    """Of each stock tensor."""

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (len(self.names) * self.shape[0], *self.shape[1:])


Layout = dict[str, list[Slot]]
"""The slots of each flat parameter, in order."""


def layer_blocks(model: Architecture) -> list[list[int]]:
    return [block.tolist() for block in np.array_split(range(model.layers), min(BLOCKS, model.layers))]


def encoder_layout(model: Architecture) -> Layout:
    """`vectors` holds every bias and norm: two for the embeddings, then eight a layer."""
    width, inner = model.hidden, model.intermediate
    stem = f"{model.prefix}.embeddings"
    layout = {
        "words": [Slot((f"{stem}.word_embeddings.weight",), (model.vocabulary, width))],
        "vectors": _norm(f"{stem}.LayerNorm", width),
        "block0": [
            Slot((f"{stem}.position_embeddings.weight",), (model.positions, width)),
            Slot((f"{stem}.token_type_embeddings.weight",), (model.token_types, width)),
        ],
    }
    for block, layers in enumerate(layer_blocks(model)):
        for layer in layers:
            stem = f"{model.prefix}.encoder.layer.{layer}"
            for parts, shape, norm in [
                ([f"attention.self.{part}" for part in ("query", "key", "value")], (width, width), None),
                (["attention.output.dense"], (width, width), "attention.output"),
                (["intermediate.dense"], (inner, width), None),
                (["output.dense"], (width, inner), "output"),
            ]:
                matrix, bias = _linear([f"{stem}.{part}" for part in parts], shape)
                layout.setdefault(f"block{block}", []).append(matrix)
                layout["vectors"] += [bias, *(_norm(f"{stem}.{norm}.LayerNorm", width) if norm else [])]
    return layout


def head_layout(model: Architecture) -> Layout:
    if model.prefix == "bert":
        stem, dense, norm = "cls.predictions", "transform.dense", "transform.LayerNorm"
    else:
        stem, dense, norm = "lm_head", "dense", "layer_norm"
    matrix, bias = _linear([f"{stem}.{dense}"], (model.hidden, model.hidden))
    output_bias = Slot((f"{stem}.bias",), (model.vocabulary,))
    return {
        "head.matrix": [matrix],
        "head.vectors": [bias, *_norm(f"{stem}.{norm}", model.hidden), output_bias],
    }


def fresh_head(model: Architecture) -> dict[str, Tensor]:
    (matrix,), (bias, scale, shift, output_bias) = head_layout(model).values()
    return {
        matrix.names[0]: torch.randn(matrix.shape) * model.initializer_range,
        scale.names[0]: torch.ones(scale.shape),
    } | {slot.names[0]: torch.zeros(slot.shape) for slot in (bias, shift, output_bias)}


def canonical_names(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Adds the prefix that a bare model lacks, and renames what older checkpoints call otherwise."""
    renamed = {}
    for name, tensor in weights.items():
        name = name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        renamed[f"{prefix}.{name}" if name.startswith(("embeddings.", "encoder.")) else name] = tensor
    for head in ("cls.predictions", "lm_head"):
        if f"{head}.decoder.bias" in renamed:
            renamed.setdefault(f"{head}.bias", renamed[f"{head}.decoder.bias"])
    return renamed


def checked(tensors: dict[str, Tensor], name: str, shape: tuple[int, ...]) -> Tensor:
    if name not in tensors:
        raise UserError(f"the model's weights lack {name}")
    if (found := tuple(tensors[name].shape)) != shape:
        raise UserError(f"the model's weight {name} has shape {found}, but its config implies {shape}")
    return tensors[name]


def cut(flat: Tensor, slots: list[Slot]) -> list[Tensor]:
    """A view for each slot. One split, so that the backward pass is one concatenation."""
    shapes = [slot.stored_shape for slot in slots]
    parts = flat.split([math.prod(shape) for shape in shapes]) if len(slots) > 1 else [flat]
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def flatten(tensors: dict[str, Tensor], layout: Layout) -> dict[str, Tensor]:
    return {
        parameter: torch.cat(
            [checked(tensors, name, slot.shape).detach().flatten() for slot in slots for name in slot.names]
        )
        for parameter, slots in layout.items()
    }


def unflatten(flats: dict[str, Tensor], layout: Layout) -> dict[str, Tensor]:
    return {
        name: part.clone()
        for parameter, slots in layout.items()
        for slot, stored in zip(slots, cut(flats[parameter].detach(), slots), strict=True)
        for name, part in zip(slot.names, stored.split(slot.shape[0]), strict=True)
    }


def _linear(stems: list[str], shape: tuple[int, int]) -> tuple[Slot, Slot]:
    return (
        Slot(tuple(f"{stem}.weight" for stem in stems), shape),
        Slot(tuple(f"{stem}.bias" for stem in stems), shape[:1]),
    )


def _norm(stem: str, width: int) -> list[Slot]:
    return [Slot((f"{stem}.{part}",), (width,)) for part in ("weight", "bias")]
