"""Printing a JSON list of any length."""

import json
import shutil
import sys
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

BYTES_IN_MEMORY = 2**24


def print_list(values: Iterable[object]) -> int:
    """Prints nothing if making the values fails. Returns their number."""
    count = 0
    with SpooledTemporaryFile(BYTES_IN_MEMORY, "w+") as file:
        file.write("[")
        for count, value in enumerate(values, 1):
            file.write(", " * (count > 1) + json.dumps(value))
        file.write("]\n")
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout)
    return count
