"""BERT's layers as functions of their weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels.attention import Groups, Tiles, self_attention
from relspace.kernels.dropout import Dropout, dropout
from relspace.kernels.feed_forward import feed_forward
from relspace.kernels.residual_norm import Norm, linear_residual_norm, sum_norm
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.flat_weights import Slot, cut, encoder_layout, layer_blocks
from relspace.model.encoder.tensors import Inputs

EMBEDDING_MATRICES, EMBEDDING_VECTORS, LAYER_MATRICES, LAYER_VECTORS, LAYER_SEEDS = 2, 2, 4, 8, 3


def draw_seeds(model: Architecture, training: bool) -> np.ndarray:
    """Three a layer, then the embeddings' one. This is the encoder's only use of torch's generator."""
    count = LAYER_SEEDS * model.layers + 1
    return torch.randint(2**62, (count,)).numpy() if training else np.zeros(count, np.int64)


def embed(
    model: Architecture, words: Tensor, matrices: Sequence[Tensor], vectors: Sequence[Tensor], inputs: Inputs
) -> Tensor:
    (places, token_types), (scale, shift) = matrices, vectors
    x = sum_norm(
        functional.embedding(inputs.ids, words.view(-1, model.hidden), model.pad_id).to(places.dtype),
        token_types[0],
        functional.embedding(inputs.positions + model.first_position, places),
        Norm(scale, shift, model.epsilon),
    )
    return dropout(x, Dropout(model.hidden_dropout, inputs.seeds[-1]))


def layer(
    model: Architecture,
    x: Tensor,
    residual: Tensor | None,
    matrices: Sequence[Tensor],
    vectors: Sequence[Tensor],
    plan: Tiles | Groups,
    seeds: Tensor,
    rows: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """`residual` is the second output of the layer before. All after attention runs only on `rows`."""
    qkv, mix, up, down = matrices
    qkv_bias, mix_bias, mix_scale, mix_shift, up_bias, down_bias, down_scale, down_shift = vectors
    residual = x if residual is None else residual
    x = self_attention(x, qkv, qkv_bias, plan, model.heads, Dropout(model.attention_dropout, seeds[0]))
    if rows is not None:
        x, residual = x.index_select(0, rows), residual.index_select(0, rows)
    norm, noise = Norm(mix_scale, mix_shift, model.epsilon), Dropout(model.hidden_dropout, seeds[1])
    x, residual = linear_residual_norm(x, mix, mix_bias, residual, norm, noise)
    norm, noise = Norm(down_scale, down_shift, model.epsilon), Dropout(model.hidden_dropout, seeds[2])
    return feed_forward(x, up, up_bias, down, down_bias, residual, norm, noise)


@dataclass(frozen=True)
class Block:
    """Consecutive layers whose matrices share a parameter. The first block begins with the embeddings."""

    model: Architecture
    layers: list[int]
    matrix_slots: list[Slot]
    vector_slots: list[Slot]
    embed: Callable[..., Tensor] = embed
    layer: Callable[..., tuple[Tensor, Tensor]] = layer

    @property
    def embedding_matrices(self) -> int:
        return len(self.matrix_slots) - LAYER_MATRICES * len(self.layers)

    @cached_property
    def vector_size(self) -> int:
        return sum(slot.stored_shape[0] for slot in self.vector_slots)

    def __call__(self, x: Tensor, matrices: list[Tensor], flat_vectors: Tensor, inputs: Inputs) -> Tensor:
        """`x` is the output of the block before, or the word table."""
        vectors = cut(flat_vectors, self.vector_slots)
        if self.embedding_matrices:
            x = self.embed(self.model, x, matrices[:EMBEDDING_MATRICES], vectors[:EMBEDDING_VECTORS], inputs)
            matrices, vectors = matrices[EMBEDDING_MATRICES:], vectors[EMBEDDING_VECTORS:]
        residual = None
        for place, number in enumerate(self.layers):
            x, residual = self.layer(
                self.model,
                x,
                residual,
                _share(matrices, place, LAYER_MATRICES),
                _share(vectors, place, LAYER_VECTORS),
                inputs.plan,
                inputs.seeds[number * LAYER_SEEDS : (number + 1) * LAYER_SEEDS],
                inputs.rows if number == self.model.layers - 1 else None,
            )
        return x


def make_blocks(model: Architecture) -> list[Block]:
    layout, blocks, taken = encoder_layout(model), [], 0
    for number, layers in enumerate(layer_blocks(model)):
        end = EMBEDDING_VECTORS + LAYER_VECTORS * (layers[-1] + 1)
        blocks.append(Block(model, layers, layout[f"block{number}"], layout["vectors"][taken:end]))
        taken = end
    return blocks


def compiled(blocks: list[Block]) -> list[Block]:
    """The same blocks under `torch.compile`, which compiles again for every shape."""
    import relspace.kernels.attention_triton  # noqa: F401  (registers the operators)

    many_shapes = torch._dynamo.config.patch(recompile_limit=4096, accumulated_recompile_limit=4096)
    fast_embed, fast_layer = (
        many_shapes(torch.compile(function, fullgraph=True, dynamic=False)) for function in (embed, layer)
    )
    return [replace(block, embed=fast_embed, layer=fast_layer) for block in blocks]


def split_vectors(vectors: Tensor, blocks: list[Block]) -> tuple[Tensor, ...]:
    return vectors.split([block.vector_size for block in blocks])


def _share(tensors: list[Tensor], place: int, size: int) -> list[Tensor]:
    return tensors[place * size : (place + 1) * size]
