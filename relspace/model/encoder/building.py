"""Chooses the encoder for a checkpoint."""

from typing import Any

from torch import Tensor

from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.base import Encoder
from relspace.model.encoder.packed import PackedEncoder

__all__ = ["Encoder", "build_encoder"]


def build_encoder(
    config: dict[str, Any],
    weights: dict[str, Tensor],
    *,
    masked_lm: bool = False,
    dropout: float | None = None,
) -> Encoder:
    """An fp32 encoder on the CPU, from a transformers config and state dict.

    The weights may be those of the masked-LM model or of the bare one. With `masked_lm`, a head that
    they lack is freshly initialised. `dropout` overrides the hidden and the attention dropout.
    """
    if architecture := Architecture.from_config(config, dropout):
        return PackedEncoder(architecture, weights, masked_lm)
    from relspace.model.encoder.stock import StockEncoder  # transformers takes seconds to import

    return StockEncoder(config, weights, masked_lm, dropout)
