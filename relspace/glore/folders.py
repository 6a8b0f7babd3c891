"""GloRE+'s stored folders, which their manifests tell apart. Quick to import."""

from importlib import import_module
from pathlib import Path
from typing import Any

from relspace.errors import UserError
from relspace.runtime.manifest import StoredFormat

GRAPH = StoredFormat("path graph", "graph.json", 2)
PATH_ENCODER = StoredFormat("path encoder", "encoder.json", 2)
PATH_INDEX = StoredFormat("path index", "nearest.json")
BAG_MODEL = StoredFormat("bag-level extractor", "bags.json", 2)
COMPLETION_MODEL = StoredFormat("completion model", "completion.json")
# By name, so that opening one kind does not import what only the others need.
CLASSES = {
    BAG_MODEL: ("bags.model", "BagModel"),
    COMPLETION_MODEL: ("completion.model", "CompletionModel"),
    PATH_INDEX: ("encoder.nearest", "PathIndex"),
    PATH_ENCODER: ("encoder.model", "PathEncoder"),
    GRAPH: ("graph.stored", "PathGraph"),
}


def open_folder(folder: Path | str, device: str | None = None) -> Any:
    for stored, (module, name) in CLASSES.items():
        if stored.describes(folder):
            load = getattr(import_module(f"relspace.glore.{module}"), name).load
            return load(folder) if stored is GRAPH else load(folder, device)
    manifests = ", ".join(stored.manifest for stored in CLASSES)
    cause = f"it has none of {manifests}" if Path(folder).exists() else "there is no such folder"
    raise UserError(f"{folder} is not a folder of GloRE+: {cause}")
