"""The word embeddings among a model's weights: finding them, and adding rows."""

from __future__ import annotations

from typing import Any

from relspace.errors import UserError
from relspace.model.folder.tensor_files import array_of
from relspace.runtime.lazy import torch


def word_table_name(config: dict[str, Any], weights: dict[str, torch.Tensor]) -> str:
    for name in weights:
        if (
            name.endswith(("word_embeddings.weight", "tok_embeddings.weight"))
            and array_of(weights, name).ndim == 2
        ):
            return name
    raise UserError(f"cannot find the word embeddings of this {config.get('model_type')} model")


def new_word_rows(words: torch.Tensor, count: int) -> torch.Tensor:
    """Near the mean word, and far enough apart to tell the new tokens from each other."""
    noise = torch.randn(count, words.shape[1], generator=torch.Generator().manual_seed(len(words)))
    return words.mean(0) + 0.5 * words.std(0) * noise


def with_word_table(
    config: dict[str, Any], weights: dict[str, torch.Tensor], table: torch.Tensor
) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The encoder with a table of another size. A masked-LM head among `weights` no longer fits it."""
    return config | {"vocab_size": len(table)}, weights | {word_table_name(config, weights): table}
