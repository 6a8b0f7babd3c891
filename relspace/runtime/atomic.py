"""Writes that appear whole or not at all, and never replace what is not ours."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from relspace.errors import UserError, flag

PARTIAL = ".partial-relspace-"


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
        raise UserError(f"{folder} is a file, and the output needs a folder; choose another {flag('out')}")
    if any(folder.iterdir()) and not (marker and (folder / marker).is_file()):
        raise UserError(f"{folder} already holds other files; choose a new or empty {flag('out')}")


def check_output_file(out: Path, inputs: Iterable[Path | None], overwrite: bool) -> None:
    """A file that exists is replaced only on request, and never if it is an input or in an input folder."""
    check_can_write(out)
    if not out.exists():
        return
    if not out.is_file():
        raise UserError(f"{out} is a folder or a device; {flag('out')} takes the name of a file")
    for path in filter(None, inputs):
        files = path.rglob("*") if path.is_dir() else [path]
        if any(file.exists() and out.samefile(file) for file in files):
            raise UserError(f"{out} is an input; choose another {flag('out')}")
    if not overwrite:
        advice = f"choose another {flag('out')}, or add {flag('overwrite', True)}"
        raise UserError(f"{out} already exists; {advice}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _partial_beside(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")


def set_aside(partial: Path, taken: Path) -> FileExistsError:
    """Keeps finished work whose place someone else has taken, and returns the error that says so."""
    kept = partial.rename(partial.with_name("new-" + partial.name.removeprefix(PARTIAL)))
    return FileExistsError(f"{taken} was written by something else meanwhile, so the result is in {kept}")


@contextmanager
def partial_folder(path: Path) -> Iterator[Path]:
    """A folder beside `path`, which is removed with whatever the block leaves in it."""
    (partial := _partial_beside(path)).mkdir(parents=True)
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write. It becomes `path` when the block succeeds, but replaces no file made since."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, was_there = _partial_beside(path), path.exists()
    try:
        yield partial
        sync(partial)
        if os.path.lexists(path) and not was_there:
            raise set_aside(partial, path)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def output_file(out: Path, inputs: Iterable[Path | None], overwrite: bool) -> Iterator[Path]:
    """`atomic_file` around a whole job, once `check_output_file` allows it. The path ends as `out` does."""
    check_output_file(out, inputs, overwrite)
    with atomic_file(out) as partial:
        yield partial


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path`, which must be new or empty, when the block succeeds."""
    path = path.resolve()
    with partial_folder(path) as partial:
        yield partial
        for entry in [*partial.rglob("*"), partial]:
            sync(entry)
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise set_aside(partial, path)
        partial.replace(path)
        sync(path.parent)


def remove_files(folder: Path, patterns: Iterable[str]) -> None:
    """The files that match, and each folder that this empties. What a user has added stays."""
    for pattern in patterns:
        for file in sorted(filter(Path.is_file, folder.glob(pattern))):
            file.unlink()
            with suppress(OSError):
                for inner in file.relative_to(folder).parents[:-1]:
                    (folder / inner).rmdir()


def remove_folder(path: Path, names: Iterable[str] | None = None) -> None:
    """Rename first, so that a kill cannot leave half a folder under its real name.

    With `names`, only those files go, and a folder that holds others too is left as `kept-...`."""
    partial = _partial_beside(path)
    if names is not None and {entry.name for entry in path.iterdir()} - (ours := set(names)):
        kept = path.rename(partial.with_name("kept-" + partial.name.removeprefix(PARTIAL)))
        remove_files(kept, map(glob.escape, ours))
    else:
        shutil.rmtree(path.rename(partial), ignore_errors=True)


def remove_partials(folder: Path, name: str | None = None) -> None:
    """Clear what killed writers left of `name`, or of anything. The caller must be its only writer."""
    for entry in folder.glob(f"{PARTIAL}????????-{glob.escape(name) if name else '*'}"):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
