"""Word vectors in the text layout of GloVe and word2vec."""

from pathlib import Path

import numpy as np

from relspace.data.files import error_at, numbered_lines


def read_word_vectors(path: Path) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in numbered_lines(path):
        cells = line.rstrip().replace("\t", " ").split(" ")
        if number == 1 and len(cells) == 2:  # word2vec's header
            continue
        width = width or len(cells) - 1
        try:
            vector = np.array(cells[-width:], np.float32)
        except ValueError:
            vector = np.array([np.nan])
        if len(cells) <= width or not np.isfinite(vector).all():
            raise error_at(
                path, number, "a line of word vectors is a word, then as many numbers as on the others"
            )
        vectors.setdefault(" ".join(cells[:-width]).lower(), vector)
    return vectors
