"""The index folder. Replacing its manifest is the one step that publishes a new version."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from relspace.errors import UserError
from relspace.model.folder.source import MODEL_FILES
from relspace.retrieval.plan import Plan
from relspace.runtime.atomic import remove_files, sync
from relspace.runtime.locks import Claim, check_claimable, claim_folder
from relspace.runtime.manifest import StoredFormat, checksum

INDEX, DRAFT = StoredFormat("index", "index.json", 2), StoredFormat("index", "draft.json")
LOCK = "writer.lock"
VECTORS, RECORDS, KEYS, CODES = "vectors.bin", "records.jsonl", "keys.bin", "index.faiss"
PART = re.compile(r"(model|rows|search)-[0-9a-f]{12}")
PART_FILES = {"model": MODEL_FILES, "rows": (VECTORS, RECORDS, KEYS), "search": (CODES,)}

Manifest = dict[str, Any]


def new_part(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(6)}"


def reserve_part(folder: Path, kind: str) -> str:
    """A `new_part` that is cleared away once no version uses it."""
    Claim(folder, LOCK).reserve(name := new_part(kind))
    return name


def is_index(folder: Path) -> bool:
    return INDEX.describes(folder)


def check_index(folder: Path) -> None:
    if DRAFT.describes(folder) and not is_index(folder):
        raise UserError(f"the index in {folder} is unfinished; build it again, and it resumes")
    INDEX.read(folder)


def holds_index(folder: Path) -> bool:
    """Rows without a manifest or a draft are an index that has lost its manifest."""
    return is_index(folder) or (_has_rows(folder) and not DRAFT.describes(folder))


def _has_rows(folder: Path) -> bool:
    return any(path.stat().st_size for path in folder.glob(f"rows-*/{VECTORS}"))


def _parts_of(manifest: Manifest) -> list[str]:
    return [manifest[kind]["name"] for kind in PART_FILES if manifest[kind]]


def _described(folder: Path) -> list[str]:
    """What the folder's manifest and draft prove to be ours."""
    names = []
    with suppress(UserError):
        names += [*_parts_of(read_index_manifest(folder)), INDEX.manifest]
    with suppress(UserError, KeyError, TypeError):
        names += [PART.fullmatch(DRAFT.read(folder)["rows"])[0], DRAFT.manifest]  # type: ignore[index]
    return names


def check_writable(folder: Path) -> None:
    check_claimable(folder, LOCK, known=bool(_described(folder)))


def digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value).encode())


def read_index_manifest(folder: Path) -> Manifest:
    check_index(folder)
    manifest = INDEX.read(folder)
    if manifest.pop("digest", None) != digest(manifest):
        path = folder / INDEX.manifest
        raise UserError(f"{path} is damaged or was edited; restore it or build the index again")
    return manifest


def describe_part(folder: Path, name: str) -> dict[str, Any]:
    """The manifest's entry for a subfolder that never changes."""
    return {"name": name, "files": {path.name: checksum(path) for path in sorted((folder / name).iterdir())}}


def checked_part(folder: Path, part: dict[str, Any]) -> Path:
    for name, expected in part["files"].items():
        if checksum(path := folder / part["name"] / name) != expected:
            raise UserError(f"{path} is not the file that this index was built with; restore it or rebuild")
    return folder / part["name"]


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """A first build that fails before it has any vector leaves nothing."""
    with claim_folder(folder, LOCK, known=bool(_described(folder))) as claim:
        if not claim.names and _has_rows(folder):  # 0.1.0 kept no list, and its manifest may be damaged
            claim.adopt([INDEX.manifest])
        claim.adopt(_described(folder))
        try:
            yield
        finally:
            if not (is_index(folder) or _has_rows(folder)):
                _clear(folder, [])


def write_draft(folder: Path, draft: Manifest) -> None:
    Claim(folder, LOCK).reserve(DRAFT.manifest)
    DRAFT.write(folder, draft)


def publish(folder: Path, manifest: Manifest) -> None:
    for part in (parts := _parts_of(manifest)):
        for path in [*(folder / part).iterdir(), folder / part]:
            sync(path)
    sync(folder)
    Claim(folder, LOCK).reserve(INDEX.manifest)
    INDEX.write(folder, {**manifest, "digest": digest(manifest)})
    _clear(folder, parts)


def _clear(folder: Path, in_use: list[str]) -> None:
    for name in sorted(Claim(folder, LOCK).names.difference(in_use)):
        if name == DRAFT.manifest:
            remove_files(folder, [name])
        elif (part := PART.fullmatch(name)) and (folder / name).exists():
            remove_files(folder, (f"{name}/{file}" for file in PART_FILES[part[1]]))


def summary(manifest: Manifest) -> dict[str, Any]:
    rows, dimension, search = manifest["rows"]["count"], manifest["rows"]["dimension"], manifest["search"]
    plan = Plan(**search["plan"]) if search else None
    return {
        "rows": rows,
        "dimension": dimension,
        "kind": plan.factory if plan else "Flat",
        "recall": search["recall"] if search else 1.0,
        "memory_bytes": plan.memory(rows, dimension) if plan else 4 * rows * dimension,
    }
