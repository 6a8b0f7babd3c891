"""An output folder that takes a run's logs as it goes, and becomes a model folder at the end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from relspace.errors import UserError, flag
from relspace.model.folder.source import MODEL, MODEL_FILES, UNFINISHED, files_of
from relspace.runtime.atomic import partial_folder, remove_files, set_aside, sync
from relspace.runtime.locks import Claim, check_claimable, claim_folder

if TYPE_CHECKING:
    from relspace.model.folder.stored import StoredModel

SEEDS, EVENTS = "seeds", "tensorboard/events.out.tfevents.*"
LOG_FILES = ("metrics.jsonl", "loss.png")
LOGS = [start + name for start in ("", f"{SEEDS}/*/") for name in (*LOG_FILES, EVENTS)]
LOG_ENTRIES = (*LOG_FILES, "tensorboard", SEEDS)


def check_run_folder(folder: Path, overwrite: bool = False) -> None:
    if (has_model := MODEL.describes(folder)) and not overwrite:
        advice = f"choose a new or empty {flag('out')}, or add {flag('overwrite', True)}"
        raise UserError(f"{folder} already holds a model; {advice}")
    check_claimable(folder, UNFINISHED, known=has_model and bool(MODEL.read(folder)))


@contextmanager
def run_folder(folder: Path, overwrite: bool = False) -> Iterator[Claim]:
    """An earlier run's logs go at once. Its model stays until `place_model` replaces it.

    Until the block succeeds, the lock's list lets the next run start again in the same folder."""
    check_run_folder(folder, overwrite)
    with claim_folder(folder, UNFINISHED, known=MODEL.describes(folder)) as claim:
        check_run_folder(folder, overwrite)  # another job may have finished meanwhile
        if MODEL.describes(folder):
            claim.adopt(files_of(MODEL.read(folder)))
        if any(folder.glob(EVENTS)) or any(folder.glob(f"{SEEDS}/*/{EVENTS}")):
            claim.adopt(LOG_ENTRIES)
        remove_files(folder, (pattern for pattern in LOGS if pattern.partition("/")[0] in claim.names))
        yield claim
        (folder / UNFINISHED).unlink()


def place_model(model: "StoredModel", claim: Claim) -> None:
    from relspace.model.folder.stored import write_model

    with partial_folder(claim.folder / "model") as partial:
        write_model(model, partial)
        names = [name for name in MODEL_FILES if (partial / name).exists()]
        for name in names:
            sync(partial / name)
        for taken in claim.taken(names):
            raise set_aside(partial, taken)
        claim.reserve(*names)
        remove_files(claim.folder, (name for name in reversed(MODEL_FILES) if name in claim.names))
        for name in names:
            (partial / name).rename(claim.folder / name)
        sync(claim.folder)
