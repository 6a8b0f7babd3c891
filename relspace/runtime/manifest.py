"""The versioned JSON file that describes each stored folder."""

import hashlib
import json
from pathlib import Path
from typing import Any

from relspace.errors import UserError
from relspace.runtime.atomic import atomic_file


def file_digest(path: Path, algorithm: Any = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def write_manifest(path: Path, version: int, fields: dict[str, Any]) -> None:
    text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
    with atomic_file(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_manifest(path: Path, version: int, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path.parent} is not a relspace {kind}: it has no {path.name}")
    try:
        fields = json.loads(path.read_bytes())
        found = int(fields.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    if found > version:
        raise UserError(f"{path} has format {found}, and this relspace reads up to {version}; upgrade it")
    return fields
