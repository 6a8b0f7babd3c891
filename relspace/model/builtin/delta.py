"""What training changed in an encoder, at two bits a weight.

Each row of a matrix's change is rounded to the four levels that suit a normal distribution, after its columns
are brought to one spread. Biases, norms and the markers' rows are few and matter most, so they stay whole.
"""

import torch
from torch import Tensor

Tensors = dict[str, Tensor]

# By bits: Lloyd and Max's levels for a unit normal.
LEVELS = {1: (-0.798, 0.798), 2: (-1.510, -0.453, 0.453, 1.510)}
MATRIX_BITS, WORD_BITS = 2, 1
WORDS = "word_embeddings.weight"


def quantise(trained: Tensors, base: Tensors, marker_ids: list[int]) -> Tensors:
    delta = {}
    for name, weights in trained.items():
        change = weights.float() - base[name].float()
        if change.dim() == 1 or len(change) < 8:
            delta[f"{name}/whole"] = change.half()
            continue
        if name.endswith(WORDS):
            delta[f"{name}/markers"] = change[marker_ids].half()
        delta |= {f"{name}/{part}": each for part, each in _rounded(change, _bits(name)).items()}
    return delta


def restore(delta: Tensors, base: Tensors, marker_ids: list[int]) -> Tensors:
    weights = {}
    for name in dict.fromkeys(key.partition("/")[0] for key in delta):
        if (change := delta.get(f"{name}/whole")) is None:
            codes, rows, columns = (delta[f"{name}/{part}"] for part in ("codes", "rows", "columns"))
            bits = _bits(name)
            unpacked = (codes[:, :, None] >> _shifts(bits, codes.device)) & (2**bits - 1)
            levels = torch.tensor(LEVELS[bits], device=codes.device)[unpacked.flatten(1).int()]
            change = levels * rows.float()[:, None] * columns.float()
        if name.endswith(WORDS):
            change[marker_ids] = delta[f"{name}/markers"].float()
        weights[name] = base[name].float() + change
    return weights


def _bits(name: str) -> int:
    return WORD_BITS if name.endswith(WORDS) else MATRIX_BITS


def _shifts(bits: int, device: torch.device) -> Tensor:
    return torch.arange(0, 8, bits, dtype=torch.uint8, device=device)


def _rounded(change: Tensor, bits: int) -> Tensors:
    def spread(values: Tensor, dim: int) -> Tensor:
        return values.square().mean(dim, keepdim=True).sqrt().clamp(min=1e-12)

    columns = spread(change / spread(change, 1), 0).half().float().clamp(min=1e-3)
    even = change / columns
    levels = torch.tensor(LEVELS[bits], device=change.device)
    codes = torch.bucketize(even / spread(even, 1), (levels[1:] + levels[:-1]) / 2)
    # Least squares would shrink the change. This scale keeps its whole length along the true direction.
    rows = even.square().sum(1) / (even * levels[codes]).sum(1).clamp(min=1e-12)
    packed = (codes.view(len(codes), -1, 8 // bits) << _shifts(bits, change.device)).sum(2)
    return {"codes": packed.to(torch.uint8), "rows": rows.bfloat16(), "columns": columns[0].half()}
