"""The model folder that the stages exchange. Stock `AutoModel.from_pretrained` loads its encoder."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from relspace.errors import UserError
from relspace.model.folder.card import render_card
from relspace.model.folder.source import (
    FORMAT_VERSION,
    MANIFEST,
    check_model,
    checkpoint_base,
    is_model_folder,
)
from relspace.model.inputs.marking import Marking
from relspace.model.inputs.vocabulary import Vocabulary
from relspace.runtime.atomic import atomic_folder
from relspace.runtime.manifest import read_manifest, write_manifest

CONFIG, WEIGHTS, HEAD_WEIGHTS = "config.json", "model.safetensors", "head.safetensors"
CENTRES = "centres.safetensors"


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


def load_model(source: str | Path) -> StoredModel:
    """From our folder, which needs no transformers import, from any stock encoder, or from a checkpoint."""
    vocabulary = load_vocabulary(source)
    if Path(source).is_file():
        return _load_checkpoint(Path(source), vocabulary)
    if not is_model_folder(source):
        from relspace.model.folder.hub import import_weights

        config, weights = import_weights(str(source), vocabulary.marking)
        return StoredModel(config, weights, vocabulary, [_origin(source)])
    folder = Path(source)
    manifest = read_manifest(folder / MANIFEST, FORMAT_VERSION, "model")
    try:
        config, weights = json.loads((folder / CONFIG).read_bytes()), load_file(folder / WEIGHTS)
        head_weights = load_file(folder / HEAD_WEIGHTS) if manifest["head"] else {}
        centres = load_file(folder / CENTRES) if manifest["centres"] else {}
    except (SafetensorError, ValueError) as error:
        raise UserError(f"the model in {folder} is damaged: {error}") from None
    history, head = manifest["history"], manifest["head"]
    return StoredModel(config, weights, vocabulary, history, head, head_weights, centres)


def _origin(source: str | Path) -> dict[str, Any]:
    """A folder goes by its last name alone, since the card may be published."""
    local = Path(source).is_dir()
    return {
        "stage": "base encoder",
        "model": Path(source).resolve().name if local else str(source),
        "hub": not local,
    }


def _load_checkpoint(path: Path, vocabulary: Vocabulary) -> StoredModel:
    from relspace.model.folder import released

    config, weights, classifier = released.read_checkpoint(path)
    history = [_origin(checkpoint_base(path)), {"stage": "released checkpoint", "file": path.name}]
    if classifier is None:
        return StoredModel(config, weights, vocabulary, history)
    head = released.opennre_head(path, classifier, config.get("hidden_size", 768))
    return StoredModel(
        config, weights, vocabulary.with_max_length(released.OPENNRE_MAX_LENGTH), history, *head
    )


def load_vocabulary(source: str | Path) -> Vocabulary:
    check_model(source)
    if is_model_folder(source):
        manifest = read_manifest(Path(source) / MANIFEST, FORMAT_VERSION, "model")
        return Vocabulary.read(Path(source), Marking(**manifest["marking"]))
    from relspace.model.folder.hub import import_vocabulary

    return import_vocabulary(checkpoint_base(Path(source)) if Path(source).is_file() else str(source))


def save_model(model: StoredModel, folder: Path) -> None:
    """Publish the model as `folder`, which must be new or empty."""
    with atomic_folder(folder) as partial:
        write_model(model, partial)


def write_model(model: StoredModel, folder: Path) -> None:
    """Write into a folder that exists. The manifest comes last and marks the model as complete."""
    (folder / CONFIG).write_text(json.dumps(model.config, indent=2))
    save_tensors(model.weights, folder / WEIGHTS)
    if model.head:
        save_tensors(model.head_weights, folder / HEAD_WEIGHTS)
    if model.centres:
        save_tensors(model.centres, folder / CENTRES)
    model.vocabulary.write(folder)
    (folder / "README.md").write_text(render_card(model.history, model.head), encoding="utf-8")
    fields = {
        "marking": asdict(model.vocabulary.marking),
        "head": model.head,
        "centres": list(model.centres),
        "history": model.history,
    }
    write_manifest(folder / MANIFEST, FORMAT_VERSION, fields)


def save_tensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    try:
        save_file({name: each.contiguous() for name, each in tensors.items()}, path, {"format": "pt"})
    except SafetensorError as error:
        raise OSError(f"cannot write {path.name}: {error}") from None
