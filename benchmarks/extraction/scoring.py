"""`extract`'s own scorer on a task with given entities."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.extraction.tasks import LabelledTask
from relspace.data.instance import Instance
from relspace.extraction.matching import PhraseScorer
from relspace.extraction.triples import find_triples
from relspace.model.relation_model import RelationModel

Key = tuple[str, tuple[int, int], tuple[int, int], str]
"""A sentence, its head's and its tail's span, and a relation."""


class RememberingModel(RelationModel):
    """Encodes each pair once, however many settings are scored on it."""

    vectors: dict

    def encode(self, sentences: Iterable, *, hide_names: bool = False) -> np.ndarray:
        rows, known = list(sentences), vars(self).setdefault("vectors", {})
        keys = [key_of(row, str(hide_names)) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in known}
        known.update(zip(new, super().encode(new.values(), hide_names=hide_names), strict=True))
        return np.array([known[key] for key in keys]).reshape(-1, self.dimension)


def key_of(row: Instance, label: str) -> Key:
    return row.text, (row.head.start, row.head.end), (row.tail.start, row.tail.end), label


def gold(task: LabelledTask) -> set[Key]:
    return {key_of(row, label) for row in task.rows for label in row.labels}


def found(
    model: RelationModel,
    task: LabelledTask,
    examples: Sequence[Instance] = (),
    min_score: float | None = None,
) -> dict[Key, float]:
    """The triples among the task's pairs. A symmetric one counts in whichever direction the task has it."""
    pairs = {key_of(row, "")[:3] for row in task.rows}
    scorer, true, triples = PhraseScorer(model, task.schema, (), examples), gold(task), {}
    for each in find_triples(scorer, task.passages(), min_score):
        along, against = (
            (each["text"], tuple(each[a]["pos"]), tuple(each[b]["pos"]), each["relation"])
            for a, b in ("ht", "th")
        )
        if along[:3] in pairs or against[:3] in pairs:
            keys = [key for key in (along, against) if key in true and each["symmetric"]]
            triples |= dict.fromkeys(keys or [along], each["score"])
    return triples


def figures(triples: Iterable[Key], true: set[Key]) -> dict[str, float]:
    triples = set(triples)
    right = 100 * len(triples & true)
    return {
        "F1": round(2 * right / max(1, len(triples) + len(true)), 1),
        "precision": round(right / max(1, len(triples)), 1),
        "recall": round(right / max(1, len(true)), 1),
    }


def calibration(triples: dict[Key, float], true: set[Key]) -> dict[str, object]:
    """For each band of scores, its triples and the percentage that is right."""
    scores, right = np.array([*triples.values()]), np.array([key in true for key in triples])
    bands = {
        f"{low}-{high}": (low <= scores) & (scores < high)
        for low, high in ((0.5, 0.7), (0.7, 0.9), (0.9, 1.01))
    }
    return {
        name: [int(rows.sum()), round(100 * right[rows].mean())] for name, rows in bands.items() if rows.any()
    }


def macro_f1(triples: dict[Key, float], true: set[Key]) -> float:
    """SemEval's: each sentence has one answer, its best."""
    best = {key[0]: key for key in sorted(triples, key=triples.__getitem__)}.values()
    scores = [
        figures((key for key in best if key[3] == label), {key for key in true if key[3] == label})["F1"]
        for label in {key[3] for key in true}
    ]
    return round(float(np.mean(scores)), 1)
