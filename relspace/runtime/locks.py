"""One writer for an output folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relspace.errors import UserError
from relspace.runtime.atomic import remove_partials


@contextmanager
def locked(folder: Path, lock_name: str) -> Iterator[None]:
    """Makes the folder and clears what killed writers left. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / lock_name).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"another job is writing to {folder}; wait for it, or choose another --out"
            ) from None
        remove_partials(folder)
        yield
