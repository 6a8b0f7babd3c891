"""Opening any saved GloRE+ folder, which its manifest tells apart."""

from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from relspace.errors import UserError

# By name, so that opening one kind does not import what only the others need.
LOADERS = {
    "bags.json": ("bags.model", "BagModel.load"),
    "completion.json": ("completion.model", "CompletionModel.load"),
    "nearest.json": ("encoder.nearest", "PathIndex"),
    "encoder.json": ("encoder.model", "PathEncoder.load"),
    "graph.json": ("graph.stored", "PathGraph.load"),
}


def open_folder(folder: Path | str, device: str | None = None) -> Any:
    folder = Path(folder)
    for manifest, (module, name) in LOADERS.items():
        if (folder / manifest).is_file():
            load = attrgetter(name)(import_module(f"relspace.glore.{module}"))
            return load(folder) if manifest == "graph.json" else load(folder, device)
    cause = f"it has none of {', '.join(LOADERS)}" if folder.exists() else "there is no such folder"
    raise UserError(f"{folder} is not a folder that `relspace glore` saved: {cause}")
