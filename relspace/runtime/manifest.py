"""Stored folders: the versioned JSON file that describes each, and the one way to open and save them."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from relspace.errors import UserError
from relspace.runtime.atomic import atomic_file, atomic_folder, check_output_folder

CHECKSUMS = "checksums"
LONGEST_CAUSE = 200


def file_digest(path: Path, algorithm: Any = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def checksum(path: Path) -> str:
    """Finds damage, at the speed of reading."""
    return file_digest(path, xxhash.xxh3_64)


def write_manifest(path: Path, version: int, fields: dict[str, Any]) -> None:
    text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
    with atomic_file(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_manifest(path: Path, version: int, kind: str) -> dict[str, Any]:
    if not path.is_file():
        cause = f"it has no {path.name}" if path.parent.exists() else "there is no such folder"
        raise UserError(f"{path.parent} is not a relspace {kind}: {cause}")
    try:
        fields = json.loads(path.read_bytes())
        found = int(fields.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged: {error!r}") from None
    if found > version:
        raise UserError(f"{path} has format {found}, and this relspace reads up to {version}; upgrade it")
    return fields


@dataclass(frozen=True)
class StoredFormat:
    """A kind of folder. Its manifest is written last, and marks it as complete."""

    kind: str
    manifest: str
    version: int = 1

    def describes(self, folder: Path | str) -> bool:
        return (Path(folder) / self.manifest).is_file()

    def read(self, folder: Path) -> dict[str, Any]:
        return read_manifest(folder / self.manifest, self.version, self.kind)

    def write(self, folder: Path, fields: dict[str, Any]) -> None:
        write_manifest(folder / self.manifest, self.version, fields)

    def finish(self, folder: Path, fields: dict[str, Any]) -> None:
        """`write`, with the checksums of the folder's weights."""
        sums = {path.name: checksum(path) for path in sorted(folder.glob("*.safetensors"))}
        self.write(folder, fields | {CHECKSUMS: sums})

    @contextmanager
    def saving(self, folder: Path | str, fields: dict[str, Any]) -> Iterator[Path]:
        """Yields a folder to fill, which becomes `folder`. The block may add to `fields`."""
        check_output_folder(Path(folder))
        with atomic_folder(Path(folder)) as partial:
            yield partial
            self.finish(partial, fields)

    @contextmanager
    def loading(self, folder: Path, check: bool = True) -> Iterator[dict[str, Any]]:
        """Yields the manifest after a `check` of the weights. What the block trips over is damage."""
        fields = self.read(folder)
        sums = fields.pop(CHECKSUMS, {})
        try:
            for name, expected in sums.items() if check else ():
                if checksum(folder / name) != expected:
                    raise ValueError(f"{name} does not have the checksum that {self.manifest} gives")
            yield fields
        except (UserError, MemoryError, PermissionError, ImportError):
            raise
        except Exception as error:  # each file's library raises its own types
            if "OutOfMemory" in type(error).__name__:  # torch's, which is not imported here
                raise
            cause = " ".join((f"it lacks {error}" if isinstance(error, KeyError) else str(error)).split())
            raise UserError(f"the {self.kind} in {folder} is damaged: {cause[:LONGEST_CAUSE]}") from error
