"""Vectors for the relation between two entities in a sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from relspace.errors import UserError

if TYPE_CHECKING:
    from pathlib import Path

    from relspace.model.relation_model import RelationModel

__all__ = ["UserError", "load"]


def load(model: str | Path, device: str | None = None) -> RelationModel:
    """Load a model folder or a hub encoder, on the GPU if there is one."""
    from relspace.model.relation_model import RelationModel

    return RelationModel.load(model, device=device)
