"""Remembering which instances were written, in eight bytes each."""

import numpy as np

from relspace.data.key_table import Keys


class SeenKeys:
    """A set held as sorted runs, each more than twice as long as the next."""

    def __init__(self) -> None:
        self._runs: list[Keys] = []

    def add(self, keys: Keys) -> np.ndarray:
        """Whether each of `keys` comes for the first time."""
        new, places = np.unique(keys, return_index=True)
        for run in self._runs:
            unseen = run.take(np.searchsorted(run, new), mode="clip") != new
            new, places = new[unseen], places[unseen]
        while self._runs and len(self._runs[-1]) <= 2 * len(new):
            new = np.concatenate([self._runs.pop(), new])
            new.sort()
        if len(new):
            self._runs.append(new)
        fresh = np.zeros(len(keys), bool)
        fresh[places] = True
        return fresh
