"""Vectors for the relation between two entities in a sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from relspace.errors import UserError

if TYPE_CHECKING:
    from pathlib import Path

    from relspace.model.relation_model import RelationModel
    from relspace.retrieval.index import Index

__all__ = ["UserError", "load", "open_glore", "open_index"]


def load(model: str | Path, device: str | None = None) -> RelationModel:
    """Load a model folder or a hub encoder, on the GPU if there is one.

    A model with a head comes as a `Classifier`, which adds `labels` and `predict`.
    """
    from relspace.finetune.classifier import Classifier
    from relspace.model.folder.stored import load_model
    from relspace.model.relation_model import RelationModel

    stored = load_model(model)
    return (Classifier if stored.head else RelationModel)(stored, device)


def open_index(folder: str | Path, device: str | None = None) -> Index:
    """Open an index for searching. Its records stay on disk."""
    from relspace.retrieval.index import Index

    return Index(folder, device)


def open_glore(folder: str | Path, device: str | None = None) -> Any:
    """Open what a `relspace glore` command saved: a graph, a path encoder or index, or a model."""
    from relspace.glore.folders import open_folder

    return open_folder(folder, device)
