"""Word vectors in the text layout of GloVe and word2vec."""

import re
from collections.abc import Container
from pathlib import Path

import numpy as np

from relspace.data.files import error_at, numbered_lines

FRACTION = re.compile(r"-?\d\.\d+(e-?\d+)?")


def read_word_vectors(path: Path, wanted: Container[str] | None = None) -> dict[str, np.ndarray]:
    """By lower-cased word. With `wanted`, other words' lines are passed over, and cost no memory."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in numbered_lines(path):
        if width and wanted is not None and line.split(None, 1)[0].lower() not in wanted:
            continue
        cells = line.rstrip().replace("\t", " ").split(" ")
        if number == 1 and len(cells) == 2:  # word2vec's header
            continue
        width = width or len(cells) - 1
        try:
            vector = np.array(cells[-width:], np.float32)
        except ValueError:
            vector = np.array([np.nan])
        # Some of GloVe's words hold spaces, but none ends in a decimal fraction.
        extra_number = len(cells) > width + 1 and FRACTION.fullmatch(cells[-width - 1])
        if not 0 < width < len(cells) or extra_number or not np.isfinite(vector).all():
            raise error_at(
                path, number, "a line of word vectors is a word, then as many numbers as on the others"
            )
        word = " ".join(cells[:-width]).lower()
        if wanted is None or word in wanted:
            vectors.setdefault(word, vector)
    return vectors
