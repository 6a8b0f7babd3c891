"""The model folder that the stages exchange. Stock `AutoModel.from_pretrained` loads its encoder."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from relspace.model.folder.card import render_card
from relspace.model.folder.source import (
    CARD,
    CENTRES,
    CONFIG,
    HEAD_WEIGHTS,
    MODEL,
    OURS,
    WEIGHTS,
    checkpoint_base,
    local_path,
    origin_of,
)
from relspace.model.folder.tensor_files import load_tensors
from relspace.model.inputs.marking import Marking
from relspace.model.inputs.vocabulary import Vocabulary
from relspace.runtime.atomic import atomic_folder
from relspace.runtime.lazy import torch
from relspace.runtime.manifest import CHECKSUMS

ZEROS_OF_DAMAGE = 64


@dataclass(frozen=True)
class StoredModel:
    config: dict[str, Any]
    weights: dict[str, torch.Tensor]
    """Under stock transformers' names."""
    vocabulary: Vocabulary
    history: list[dict[str, Any]] = field(default_factory=list)
    """An entry a training stage, oldest first, each with a `stage` name. The card shows them."""
    head: dict[str, Any] | None = None
    """A classifier's settings and label names."""
    head_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    centres: dict[str, torch.Tensor] = field(default_factory=dict)
    """Mean unit vectors of pre-training's `sentences` and `descriptions`, valid for these weights only."""
    matching: dict[str, float] | None = None
    """From the phrases recipe: the cosine `bar` that a sentence must beat to state a phrase, and the
    `temperature` that turns the margin into a logit. Likewise valid for these weights only."""

    @property
    def has_masked_lm_head(self) -> bool:
        """An encoder's own tensors all lie under one prefix."""
        return len({name.partition(".")[0] for name in self.weights}) > 1


def load_model(source: str | Path) -> StoredModel:
    """From our folder, which needs no transformers import, from any stock encoder, or from a checkpoint."""
    path = local_path(source)
    vocabulary, origin = _vocabulary_at(path, source), origin_of(source, path)
    if path.is_file():
        return _load_checkpoint(path, vocabulary)
    if not MODEL.describes(path):
        from relspace.model.folder.hub import import_weights

        config, weights = import_weights(path, str(source), vocabulary.marking)
        return StoredModel(config, weights, vocabulary, [{"stage": "base encoder", **origin}])
    with MODEL.loading(path) as manifest:
        config, weights = json.loads((path / CONFIG).read_bytes()), load_tensors(path / WEIGHTS)
        config.pop(OURS, None)
        if CHECKSUMS not in MODEL.read(path):
            _check_end(path / WEIGHTS)
        head_weights = load_tensors(path / HEAD_WEIGHTS) if manifest["head"] else {}
        centres = load_tensors(path / CENTRES) if manifest["centres"] else {}
        history = manifest["history"] + [{"stage": "fetched from the hub", **origin}] * origin["hub"]
        head, matching = manifest["head"], MODEL.read(path).get("matching")
        return StoredModel(config, weights, vocabulary, history, head, head_weights, centres, matching)


def _check_end(path: Path) -> None:
    """0.1.0 stored no checksums. An unfinished copy ends in zeros, and a layer's weights do not."""
    with path.open("rb") as file:
        file.seek(-ZEROS_OF_DAMAGE, os.SEEK_END)
        if not any(file.read()):
            raise ValueError(f"{path.name} ends in zeros")


def _load_checkpoint(path: Path, vocabulary: Vocabulary) -> StoredModel:
    from relspace.model.folder import released

    config, weights, classifier = released.read_checkpoint(path)
    origin = origin_of(base := checkpoint_base(path), local_path(base, "settings"))
    history = [{"stage": "base encoder", **origin}, {"stage": "released checkpoint", "file": path.name}]
    if classifier is None:
        return StoredModel(config, weights, vocabulary, history)
    head = released.opennre_head(path, classifier, config.get("hidden_size", 768))
    return StoredModel(config, weights, released.opennre_vocabulary(vocabulary), history, *head)


def load_vocabulary(source: str | Path) -> Vocabulary:
    return _vocabulary_at(local_path(source, "tokenizer"), source)


def _vocabulary_at(path: Path, source: str | Path) -> Vocabulary:
    if path.is_file():
        return load_vocabulary(checkpoint_base(path))
    if not MODEL.describes(path):
        from relspace.model.folder.hub import import_vocabulary

        return import_vocabulary(path, str(source))
    with MODEL.loading(path, check=False) as manifest:
        return Vocabulary.read(path, Marking(**manifest["marking"]))


def save_model(model: StoredModel, folder: Path) -> None:
    """Publish the model as `folder`, which must be new or empty."""
    with atomic_folder(folder) as partial:
        write_model(model, partial)


def write_model(model: StoredModel, folder: Path) -> None:
    """Write into a folder that exists. The manifest comes last and marks the model as complete."""
    (folder / CONFIG).write_text(json.dumps(model.config | {OURS: True}, indent=2))
    save_tensors(model.weights, folder / WEIGHTS)
    if model.head:
        save_tensors(model.head_weights, folder / HEAD_WEIGHTS)
    if model.centres:
        save_tensors(model.centres, folder / CENTRES)
    model.vocabulary.write(folder)
    (folder / CARD).write_text(render_card(model.vocabulary, model.history, model.head), encoding="utf-8")
    fields = {
        "marking": asdict(model.vocabulary.marking),
        "head": model.head,
        "centres": list(model.centres),
        "matching": model.matching,
        "history": model.history,
    }
    MODEL.finish(folder, fields)


def save_tensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    from safetensors.torch import save_file

    try:
        save_file({name: each.contiguous() for name, each in tensors.items()}, path, {"format": "pt"})
    except SafetensorError as error:
        raise OSError(f"cannot write {path.name}: {error}") from None
