"""The index folder. Replacing its manifest is the one step that publishes a new version."""

import json
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from relspace.errors import UserError
from relspace.retrieval.plan import Plan
from relspace.runtime.atomic import PARTIAL, sync
from relspace.runtime.locks import locked
from relspace.runtime.manifest import file_digest, read_manifest, write_manifest

FORMAT_VERSION = 1
MANIFEST, DRAFT, LOCK = "index.json", "draft.json", "writer.lock"
PART = re.compile(r"(model|rows|search)-[0-9a-f]{12}")

Manifest = dict[str, Any]


def new_part(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(6)}"


def is_index(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_index(folder: Path) -> None:
    if is_index(folder):
        return
    if (folder / DRAFT).is_file():
        raise UserError(f"the index in {folder} is unfinished; run its `relspace index` command again")
    cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
    raise UserError(f"{folder} is not a relspace index: {cause}")


def check_writable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and an index needs a folder; choose another --out")
    if any(PART.fullmatch(entry.name) for entry in folder.glob("*-*")):
        return  # ours, and a new index may replace it however damaged it is
    if (folder / DRAFT).is_file():
        read_manifest(folder / DRAFT, FORMAT_VERSION, "index")
    elif any(entry.name != LOCK and not entry.name.startswith(PARTIAL) for entry in folder.glob("*")):
        raise UserError(f"{folder} already holds other files; choose a new or empty --out")


def digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value).encode())


def read_index_manifest(folder: Path) -> Manifest:
    check_index(folder)
    manifest = read_manifest(folder / MANIFEST, FORMAT_VERSION, "index")
    if manifest.pop("digest", None) != digest(manifest):
        raise UserError(f"{folder / MANIFEST} is damaged or was edited; restore it or build the index again")
    return manifest


def describe_part(folder: Path, name: str) -> dict[str, Any]:
    """The manifest's entry for a subfolder that never changes."""
    files = {path.name: file_digest(path, xxhash.xxh3_64) for path in sorted((folder / name).iterdir())}
    return {"name": name, "files": files}


def checked_part(folder: Path, part: dict[str, Any]) -> Path:
    for name, expected in part["files"].items():
        if file_digest(path := folder / part["name"] / name, xxhash.xxh3_64) != expected:
            raise UserError(f"{path} is not the file that this index was built with; restore it or rebuild")
    return folder / part["name"]


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    check_writable(folder)
    is_new = not folder.exists()
    with locked(folder, LOCK):
        try:
            yield
        finally:
            has_work = is_index(folder) or any(path.stat().st_size for path in folder.glob("rows-*/*"))
            if is_new and not has_work:
                shutil.rmtree(folder, ignore_errors=True)


def publish(folder: Path, manifest: Manifest) -> None:
    parts = [manifest[kind]["name"] for kind in ("model", "rows", "search") if manifest[kind]]
    for part in parts:
        for path in [*(folder / part).iterdir(), folder / part]:
            sync(path)
    sync(folder)
    write_manifest(folder / MANIFEST, FORMAT_VERSION, {**manifest, "digest": digest(manifest)})
    (folder / DRAFT).unlink(missing_ok=True)
    for entry in folder.iterdir():
        if PART.fullmatch(entry.name) and entry.name not in parts:
            shutil.rmtree(entry, ignore_errors=True)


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
