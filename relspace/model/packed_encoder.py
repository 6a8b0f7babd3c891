"""The BERT family over one flat run of tokens."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relspace.model import flat_weights
from relspace.model.architecture import Architecture
from relspace.model.encoder_base import Encoder
from relspace.model.flat_weights import cut
from relspace.model.packing import PackedBatch

ABSENT_LOGIT = -1e4


class MaskedLmHead(nn.Module):
    def __init__(self, model: Architecture, words: nn.Parameter, flats: dict[str, Tensor]) -> None:
        super().__init__()
        self.model, self.slots = model, flat_weights.head_layout(model)["head.vectors"]
        self.words = words
        self.matrix = nn.Parameter(flats["head.matrix"].float())
        self.vectors = nn.Parameter(flats["head.vectors"].float())

    def forward(self, states: Tensor, targets: Tensor) -> Tensor:
        width = self.model.hidden
        bias, scale, shift, output_bias = cut(self.vectors, self.slots)
        states = F.gelu(F.linear(states, self.matrix.view(width, width), bias))
        states = F.layer_norm(states, (width,), scale, shift, self.model.epsilon)
        words = self.words.view(-1, width)
        output_bias = F.pad(output_bias, (0, len(words) - len(output_bias)), value=ABSENT_LOGIT)
        return F.cross_entropy(F.linear(states, words, output_bias).float(), targets, reduction="sum")


class PackedEncoder(Encoder):
    def __init__(self, model: Architecture, weights: dict[str, Tensor], masked_lm: bool) -> None:
        super().__init__()
        self.model = model
        self.hidden_size, self.max_length = model.hidden, model.positions - model.first_position
        self.layout = flat_weights.encoder_layout(model)
        weights = flat_weights.canonical_names(weights, model.prefix)
        for name, flat in flat_weights.flatten(weights, self.layout).items():
            self.register_parameter(name, nn.Parameter(flat.float()))
        if masked_lm:
            head = flat_weights.head_layout(model)
            if not any(slot.names[0] in weights for slots in head.values() for slot in slots):
                weights |= flat_weights.fresh_head(model)
            self.head = MaskedLmHead(model, self.get_parameter("words"), flat_weights.flatten(weights, head))
            self.layout |= head

    def forward(self, batch: PackedBatch) -> Tensor:
        m = self.model
        p, pa = (m.hidden_dropout, m.attention_dropout) if self.training else (0.0, 0.0)
        views = {n: cut(q, self.layout[n]) for n, q in self.named_parameters(recurse=False)}
        (words,), v = views.pop("words"), views.pop("vectors")
        places, types, *w = [x for block in views.values() for x in block]
        ids, positions, rows = (
            torch.tensor(a, dtype=torch.int64, device=words.device)
            for a in (batch.ids, batch.positions + m.first_position, batch.rows)
        )
        x = F.embedding(ids, words, m.pad_id) + F.embedding(positions, places) + types[0]
        x = F.dropout(F.layer_norm(x, (m.hidden,), v[0], v[1], m.epsilon), p)
        longest = int(batch.lengths.max())
        real = torch.from_numpy(np.arange(longest) < batch.lengths[:, None]).to(x.device)
        for i in range(m.layers):
            wq, wo, wi, wd = w[4 * i : 4 * i + 4]
            bq, bo, g1, b1, bi, bd, g2, b2 = v[2 + 8 * i : 10 + 8 * i]
            qkv = F.linear(x, wq, bq)
            padded = qkv.new_zeros(*real.shape, 3 * m.hidden)
            padded[real] = qkv
            q, k, u = padded.unflatten(2, (3, m.heads, -1)).permute(2, 0, 3, 1, 4)
            a = F.scaled_dot_product_attention(q, k, u, real[:, None, None], pa).transpose(1, 2)[real]
            a = a.flatten(1)
            if i == m.layers - 1:
                a, x = a[rows], x[rows]
            x = F.layer_norm(x + F.dropout(F.linear(a, wo, bo), p), (m.hidden,), g1, b1, m.epsilon)
            y = F.linear(F.gelu(F.linear(x, wi, bi)), wd, bd)
            x = F.layer_norm(x + F.dropout(y, p), (m.hidden,), g2, b2, m.epsilon)
        return x.to(words.dtype)

    def masked_lm_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        return self.head(states, targets.to(states.device, torch.int64))

    def to_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return flat_weights.unflatten(tensors, self.layout)

    def from_stock(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return flat_weights.flatten(flat_weights.canonical_names(tensors, self.model.prefix), self.layout)

    def decays(self, name: str) -> bool:
        return not name.endswith("vectors")
