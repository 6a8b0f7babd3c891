"""One writer for an output folder, who keeps a list of what it puts there and removes nothing else."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from relspace.errors import UserError, flag
from relspace.runtime.atomic import check_can_write, check_output_folder, remove_partials

HEADING = "relspace wrote these entries of this folder:\n"


@contextmanager
def locked(folder: Path, lock_name: str) -> Iterator[None]:
    """Makes the folder and clears what killed writers left. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / lock_name).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(lock.fileno()).st_nlink:  # its holder has just finished, and removed it
                raise BlockingIOError
        except BlockingIOError:
            advice = f"wait for it, or choose another {flag('out')}"
            raise UserError(f"another job is writing to {folder}; {advice}") from None
        remove_partials(folder)
        yield


class Claim:
    """A locked folder. The lock file lists the entries that are ours, each from before it is made."""

    def __init__(self, folder: Path, lock_name: str) -> None:
        self.folder, self._lock = folder, folder / lock_name
        self.names = set(self._lock.read_text().splitlines()[1:])

    def taken(self, names: Iterable[str]) -> list[Path]:
        """Those that hold something which is not ours."""
        paths = (self.folder / name for name in names if name not in self.names)
        return [path for path in paths if os.path.lexists(path)]

    def reserve(self, *names: str) -> None:
        """Call it before writing them."""
        for path in self.taken(names):
            raise UserError(f"relspace did not write {path}; move it, or choose another {flag('out')}")
        self.adopt(names)

    def adopt(self, names: Iterable[str]) -> None:
        """Entries that are ours by other proof, such as a manifest."""
        if new := sorted(set(names) - self.names):
            with self._lock.open("a") as lock:
                lock.write(("" if self.names else HEADING) + "".join(f"{name}\n" for name in new))
            self.names.update(new)


def check_claimable(folder: Path, lock_name: str, known: bool = False) -> None:
    """Allow a folder that is new or empty, that has our lock, or that a manifest makes `known` as ours."""
    if (lock := folder / lock_name).is_file():
        with lock.open("rb") as file:
            known = file.readline(len(HEADING)) in (b"", HEADING.encode())
    check_can_write(folder) if known else check_output_folder(folder)


@contextmanager
def claim_folder(folder: Path, lock_name: str, known: bool = False) -> Iterator[Claim]:
    """A job that leaves nothing in the folder leaves no lock, and no folder that it made."""
    check_claimable(folder, lock_name, known)
    is_new = not folder.exists()
    try:
        with locked(folder, lock_name):
            try:
                yield Claim(folder, lock_name)
            finally:
                if list(folder.iterdir()) == [folder / lock_name]:
                    (folder / lock_name).unlink()
    finally:
        if is_new:  # only now, since NFS keeps an open file in its folder
            with suppress(OSError):
                folder.rmdir()
