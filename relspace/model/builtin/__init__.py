"""`relspace-en`, the encoder that ships in the package as a small change to a hub model. Quick to import."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from relspace.runtime.resources import cache_folder

NAME = "relspace-en"
SHIPPED = Path(__file__).parent
SETTINGS, DELTA, RELATIONS = "encoder.json", "delta.safetensors", "relations.json"


class KnownRelation(NamedTuple):
    phrase: str
    """What stands between the head and the tail, or a wording that holds X and Y itself."""
    description: str
    symmetric: bool


@cache
def known_relations() -> dict[str, KnownRelation]:
    """By name, the commoner relations that the encoder was trained on, most frequent first."""
    listed = json.loads((SHIPPED / RELATIONS).read_bytes())
    return {name: KnownRelation(*entry) for name, entry in listed.items()}


def settings(shipped: Path = SHIPPED) -> dict[str, Any]:
    return json.loads((shipped / SETTINGS).read_bytes())


def cached_path() -> Path:
    return cache_folder() / "models" / f"{NAME}-{settings()['delta_sha256'][:12]}"


def folder() -> Path:
    """An ordinary model folder in the user's cache. The first call fetches the base and builds it."""
    if not (path := cached_path()).is_dir():
        from relspace.model.builtin.packaging import unpack_into

        unpack_into(path)
    return path
