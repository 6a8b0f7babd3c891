"""What is slow to make and safe to lose, kept in the user's cache folder."""

import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from relspace.runtime.atomic import atomic_file
from relspace.runtime.resources import cache_folder

MOST_BYTES = 2**31
CHECKSUM_BYTES = 8
ENTRIES = "[0-9a-f]" * 32 + ".bin"


def cached(key: object, make: Callable[[], bytes | memoryview]) -> memoryview:
    """The bytes that `make` gave for a key of this `repr`. A damaged entry is made again."""
    path = cache_folder() / "inference" / f"{xxhash.xxh3_128_hexdigest(repr(key).encode())}.bin"
    with suppress(OSError, ValueError), path.open("rb") as file:
        stored = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if xxhash.xxh3_64_digest(stored[:-CHECKSUM_BYTES]) == stored[-CHECKSUM_BYTES:]:
            with suppress(OSError):
                os.utime(path)
            return stored[:-CHECKSUM_BYTES]
    made = memoryview(make())
    with suppress(OSError):  # the home folder may be read-only or full
        with atomic_file(path) as partial:
            with partial.open("wb") as file:
                file.writelines([made, xxhash.xxh3_64_digest(made)])
            if path.exists():  # another process was making the same
                path.unlink()
        _evict(path.parent)
    return made


def _evict(folder: Path) -> None:
    """The entries that were used last stay."""
    kept = 0
    for path in sorted(folder.glob(ENTRIES), key=lambda each: -each.stat().st_mtime):
        if (kept := kept + path.stat().st_size) > MOST_BYTES:
            path.unlink()
