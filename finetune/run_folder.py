"""An output folder that takes a run's logs as it goes, and becomes a model folder at the end."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from relspace.errors import UserError
from relspace.model.source import MANIFEST, is_model_folder
from relspace.runtime.atomic import check_output_folder, remove_partials

UNFINISHED, LOCK = ".unfinished", ".lock"
LOG_FILES = ("metrics.jsonl", "loss.png")
LOG_FOLDERS = ("tensorboard", "seeds")


def check_run_folder(folder: Path) -> None:
    if is_model_folder(folder) and not (folder / UNFINISHED).exists():
        raise UserError(f"{folder} already holds a model; choose a new or empty --out")
    check_output_folder(folder, UNFINISHED)


@contextmanager
def run_folder(folder: Path) -> Iterator[None]:
    """Until the block succeeds, a marker lets the next run start again in the same folder."""
    check_run_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / UNFINISHED).touch()
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"another run is writing to {folder}; choose another --out") from None
    try:
        remove_partials(folder)
        for name in (MANIFEST, *LOG_FILES):
            (folder / name).unlink(missing_ok=True)
        for name in LOG_FOLDERS:
            shutil.rmtree(folder / name, ignore_errors=True)
        yield
        (folder / UNFINISHED).unlink()
        (folder / LOCK).unlink(missing_ok=True)
    finally:
        lock.release()
