"""A run's checkpoints. Each is a model folder plus Adam's moments, tied to no ZeRO stage or rank count."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from relspace.errors import JobError
from relspace.model.folder.source import MODEL_FILES
from relspace.model.folder.stored import StoredModel, save_tensors, write_model
from relspace.pretrain.engine import MOMENTS
from relspace.pretrain.run_folder import CHECKPOINTS, checkpoint_folders
from relspace.runtime.atomic import atomic_folder, remove_folder
from relspace.runtime.manifest import file_digest, read_manifest, write_manifest

FORMAT_VERSION = 1
MANIFEST = "checkpoint.json"
FILES = (MANIFEST, *MODEL_FILES, *(f"{moment}.safetensors" for moment in MOMENTS))

Moments = dict[str, dict[str, torch.Tensor]]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int

    def moments(self) -> Moments:
        return {moment: load_file(self.folder / f"{moment}.safetensors") for moment in MOMENTS}


def save_checkpoint(run: Path, step: int, model: StoredModel, moments: Moments, keep: int) -> None:
    """Older checkpoints go only once the new one is whole and on the disk."""
    try:
        with atomic_folder(run / CHECKPOINTS / f"step-{step:08d}") as folder:
            write_model(model, folder)
            for moment, tensors in moments.items():
                save_tensors(tensors, folder / f"{moment}.safetensors")
            digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
            write_manifest(folder / MANIFEST, FORMAT_VERSION, {"step": step, "sha256": digests})
    except OSError as error:
        raise JobError(f"cannot save step {step}: {error}. Earlier checkpoints are intact.") from None
    for old in checkpoint_folders(run)[:-keep]:
        remove_folder(old, FILES)


def newest_checkpoint(run: Path, tell: Callable[[str], None]) -> Checkpoint | None:
    """Damaged checkpoints are reported and set aside."""
    for folder in reversed(checkpoint_folders(run)):
        if not (damaged := _damaged_file(folder)):
            return Checkpoint(folder, read_manifest(folder / MANIFEST, FORMAT_VERSION, "checkpoint")["step"])
        aside = folder.with_name(f"damaged-{folder.name}")
        if aside.exists():
            remove_folder(aside, FILES)
        tell(f"{folder / damaged} is damaged; that checkpoint is now {aside.name} and will not be used")
        folder.rename(aside)
    return None


def _damaged_file(folder: Path) -> str | None:
    try:
        digests = json.loads((folder / MANIFEST).read_bytes())["sha256"]
    except (FileNotFoundError, ValueError, KeyError):
        return MANIFEST
    for name, digest in digests.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            return name
    return None
