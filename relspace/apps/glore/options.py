"""Settings and checks that the path commands share. Nothing slow is imported here."""

from collections.abc import Iterable
from pathlib import Path

from relspace.errors import UserError

DEFAULT_PIPELINE = "en_core_web_sm"


def check_output_file(out: Path, inputs: Iterable[Path | None], overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_file():
        raise UserError(f"{out} is a folder or a device; --out takes the name of a file")
    if any(path and path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"{out} is an input; choose another --out")
    if not overwrite:
        raise UserError(f"{out} already exists; choose another --out, or add --overwrite")
