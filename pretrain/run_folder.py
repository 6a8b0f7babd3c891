"""The run folder: who may write to it, and whether a command continues the run that it holds."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from relspace.errors import UserError, flag
from relspace.pretrain.settings import PretrainingJob
from relspace.runtime.atomic import check_output_folder, remove_partials
from relspace.runtime.locks import locked
from relspace.runtime.manifest import file_digest, read_manifest, write_manifest

FORMAT_VERSION = 1
MANIFEST, LOCK = "run.json", "pretrain.lock"
CHECKPOINTS, CORPUS, LOGS, MODEL = "checkpoints", "corpus", "logs", "model"
WEIGHT_SUFFIXES = (".safetensors", ".bin")


def checkpoint_folders(run: Path) -> list[Path]:
    """Oldest first. A copy that the user made under another name is theirs."""
    found = [path for path in (run / CHECKPOINTS).glob("step-*") if re.fullmatch(r"step-\d{8,}", path.name)]
    return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))


def ray_logs(run: Path, rank: int) -> Path:
    return run / LOGS / f"ray-{rank}"


def _holds_run(folder: Path) -> bool:
    """Other tools write a `run.json` too."""
    try:
        return "settings" in read_manifest(folder / MANIFEST, FORMAT_VERSION, "run")
    except UserError:
        return False


@contextmanager
def claimed(run: Path) -> Iterator[None]:
    """Holds the folder against other jobs. A new folder that bad input leaves unused is removed."""
    check_output_folder(run, MANIFEST if _holds_run(run) else LOCK)
    is_new, unused = not run.exists(), False
    try:
        with locked(run, LOCK):
            (run / LOGS).mkdir(exist_ok=True)
            remove_partials(run / CHECKPOINTS)
            try:
                yield
            except UserError:
                unused = is_new and {path.name for path in run.iterdir()} <= {LOCK, LOGS, MANIFEST}
                raise
    finally:
        if unused:  # only now, since NFS cannot remove an open file
            shutil.rmtree(run, ignore_errors=True)


def describe_run(job: PretrainingJob, inputs: dict[str, Any]) -> dict[str, Any]:
    """All that decides the result, by flag name. Files count by content, so they may move."""
    model = Path(job.model)
    weights = [path for path in sorted(model.glob("*")) if path.suffix in WEIGHT_SUFFIXES]
    files = {
        "model": [model] if model.is_file() else weights,
        "descriptions": filter(None, [job.descriptions]),
    }
    described = {
        name: [{"name": path.name, "sha256": file_digest(path)} for path in paths]
        for name, paths in files.items()
    }
    return asdict(job.training) | inputs | described | ({} if model.exists() else {"model": job.model})


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def content(value: Any) -> Any:
        return [each["sha256"] for each in value] if isinstance(value, list) else value

    found = []
    for name in before | now:
        old, new = before.get(name), now.get(name)
        if content(old) != content(new):
            are_files = isinstance(old, list) or isinstance(new, list)
            found.append(
                f"{flag(name)} has other content" if are_files else f"{flag(name)} was {old}, not {new}"
            )
    return found


def record_or_match(run: Path, settings: dict[str, Any]) -> None:
    """A run with nothing saved takes on the new settings; any other must be continued as it began."""
    if not checkpoint_folders(run) and not (run / MODEL).exists():
        write_manifest(run / MANIFEST, FORMAT_VERSION, {"settings": settings})
    elif changed := differences(read_manifest(run / MANIFEST, FORMAT_VERSION, "run")["settings"], settings):
        raise UserError(
            f"{run} holds a run with other settings: {'; '.join(changed)}. "
            "Repeat them, or choose another --out"
        )
