"""Writes that appear whole or not at all, and never replace what is not ours."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from relspace.errors import UserError

PARTIAL = ".partial-"


def check_can_write(path: Path) -> None:
    """Before the work, which may take hours. Folders that are missing will be made."""
    folder = path if path.is_dir() else next(filter(Path.exists, path.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"{path} cannot be written, as {folder} is not a writable folder")


def check_output_folder(folder: Path, marker: str | None = None) -> None:
    """Allow a folder that is new, empty, or known as ours by the file `marker`."""
    check_can_write(folder)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise UserError(f"{folder} is a file, and the output needs a folder; choose another --out")
    if any(folder.iterdir()) and not (marker and (folder / marker).is_file()):
        raise UserError(f"{folder} already holds other files; choose a new or empty --out")


def check_output_file(out: Path, inputs: Iterable[Path | None], overwrite: bool) -> None:
    """A file that exists is replaced only on request, and never if it is an input or in an input folder."""
    check_can_write(out)
    if not out.exists():
        return
    if not out.is_file():
        raise UserError(f"{out} is a folder or a device; --out takes the name of a file")
    for path in filter(None, inputs):
        files = path.rglob("*") if path.is_dir() else [path]
        if any(file.exists() and out.samefile(file) for file in files):
            raise UserError(f"{out} is an input; choose another --out")
    if not overwrite:
        raise UserError(f"{out} already exists; choose another --out, or add --overwrite")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _partial_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces `path` when the block succeeds."""
    path = path.resolve()
    partial = _partial_beside(path)
    try:
        yield partial
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path`, which must be new or empty, when the block succeeds."""
    path = path.resolve()
    partial = _partial_beside(path)
    partial.mkdir()
    try:
        yield partial
        for entry in [*partial.rglob("*"), partial]:
            sync(entry)
        partial.replace(path)
        sync(path.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_folder(path: Path) -> None:
    """Rename first, so that a kill cannot leave half a folder under its real name."""
    shutil.rmtree(path.rename(_partial_beside(path)), ignore_errors=True)


def remove_partials(folder: Path, name: str | None = None) -> None:
    """Clear what killed writers left of `name`, or of anything. The caller must be its only writer."""
    for entry in folder.glob(f"{PARTIAL}????????-{glob.escape(name) if name else '*'}"):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
