"""An output folder that takes a run's logs as it goes, and becomes a model folder at the end."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relspace.errors import UserError
from relspace.model.folder.source import MANIFEST, is_model_folder
from relspace.runtime.atomic import check_output_folder
from relspace.runtime.locks import locked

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
    with locked(folder, LOCK):
        for name in (MANIFEST, *LOG_FILES):
            (folder / name).unlink(missing_ok=True)
        for name in LOG_FOLDERS:
            shutil.rmtree(folder / name, ignore_errors=True)
        yield
        (folder / UNFINISHED).unlink()
        (folder / LOCK).unlink()
