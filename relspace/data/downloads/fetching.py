"""Fetching a pinned data set. A file gets its name only once its hash has been checked."""

import hashlib
import http.client
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from relspace.data.downloads.catalog import DataSet, PinnedFile
from relspace.errors import JobError, UserError, flag
from relspace.runtime.atomic import atomic_file

TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**16


def missing_files(data_set: DataSet, folder: Path) -> list[PinnedFile]:
    """The files that `folder` lacks. Refuses if one of their names holds something else."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and the output needs a folder; choose another {flag('out')}")
    missing = []
    for pinned in data_set.files:
        path = folder / pinned.name
        if not (path.exists() or path.is_symlink()):
            missing.append(pinned)
        elif not _is_copy(path, pinned):
            raise UserError(
                f"{path} differs from the published file; move it or choose another {flag('out')}"
            )
    return missing


def _is_copy(path: Path, pinned: PinnedFile) -> bool:
    if not path.is_file() or path.stat().st_size != pinned.size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == pinned.sha256


def fetch(
    data_set: DataSet, pinned: PinnedFile, folder: Path, base_url: str, on_bytes: Callable[[int], None]
) -> None:
    url = f"{base_url.rstrip('/')}/{data_set.repository}/{data_set.commit}/{pinned.path}"
    with atomic_file(folder / pinned.name) as partial:
        receive(url, partial, pinned.size, on_bytes)
        if (received := partial.stat().st_size) < pinned.size:
            raise JobError(f"{url} ended after {received:,} of {pinned.size:,} bytes and was not kept")
        if not _is_copy(partial, pinned):
            raise JobError(f"{url} does not have the pinned SHA-256 and was not kept")


def receive(url: str, path: Path, limit: int, on_bytes: Callable[[int], None]) -> None:
    """Write what `url` answers, unchecked, and stop once it is longer than `limit`."""
    with path.open("wb") as file:
        for chunk in _chunks(url):
            file.write(chunk)
            if file.tell() > limit:
                break
            on_bytes(len(chunk))


def _chunks(url: str) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            while chunk := response.read(CHUNK_BYTES):
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        raise JobError(f"cannot fetch {url}: {getattr(error, 'reason', error)}") from None
