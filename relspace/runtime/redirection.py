"""Sends what libraries and their child processes print to a log file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO


@contextmanager
def redirect_output(log: Path) -> Iterator[TextIO]:
    """Yields the real standard error, for what the user should see."""
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        _point({descriptor: file.fileno() for descriptor in originals})
    try:
        with open(originals[2], "w", buffering=1, closefd=False, errors="backslashreplace") as terminal:
            yield terminal
    finally:
        _point(originals)
        for copy in originals.values():
            os.close(copy)


def _point(targets: dict[int, int]) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # the log's disk may be full
            stream.flush()
    for descriptor, target in targets.items():
        os.dup2(target, descriptor)
