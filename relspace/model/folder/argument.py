"""A job's `model`: a name, or a model that is already loaded. Quick to import."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Protocol

from relspace.data.files import quote
from relspace.errors import UserError
from relspace.model.folder.source import check_model

if TYPE_CHECKING:
    from relspace.model.folder.stored import StoredModel


class Loaded(Protocol):
    stored: StoredModel


Model = str | os.PathLike[str] | Loaded
"""A folder, a hub name or a checkpoint, or what `relspace.load` or `relspace.train_classifier` returned."""


def name_of(model: Model) -> str | None:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if not hasattr(model, "stored"):
        raise UserError(f"expected a model's folder or hub name, or a loaded model, found {quote(model)}")
    return None


def check_model_argument(model: Model) -> None:
    if (name := name_of(model)) is not None:
        check_model(name)


def stored_model(model: Model) -> StoredModel:
    from relspace.model.folder.stored import load_model

    return load_model(os.fspath(model)) if isinstance(model, str | os.PathLike) else model.stored
