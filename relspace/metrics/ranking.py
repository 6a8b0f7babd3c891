"""Scores of one ranking of candidate facts: the precision-recall curve, its area, and P@N. In percent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from relspace.metrics.classification import percent

CUTOFFS = (100, 200, 300, 500, 1000, 2000)


@dataclass(frozen=True)
class Ranking:
    ranks: np.ndarray
    """Of the true candidates, from 1, ascending."""
    candidates: int
    facts: int
    """All gold facts, those that are not among the candidates too."""

    @classmethod
    def of(cls, scores: np.ndarray, true: np.ndarray, facts: int) -> Self:
        """Among equal scores the false candidates come first, so neither ties nor the input's order help."""
        false = np.sort(scores[~true])
        ahead = len(false) - np.searchsorted(false, np.sort(scores[true])[::-1])
        return cls(ahead + np.arange(1, len(ahead) + 1), scores.size, facts)

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision just before and at each true candidate. Elsewhere the curve only drops."""
        found = (np.arange(len(self.ranks))[:, None] + [0, 1]).ravel()
        ranks = (self.ranks[:, None] + [-1, 0]).ravel()
        found, ranks = found[ranks > 0], ranks[ranks > 0]
        return percent(found, np.array(self.facts)), percent(found, ranks)

    @property
    def auc(self) -> float:
        """The trapezoid area, with no added origin."""
        recall, precision = self.curve()
        return float(np.diff(recall) @ (precision[1:] + precision[:-1]) / 200)

    @property
    def max_f1(self) -> float:
        return float(percent(2 * np.arange(1, len(self.ranks) + 1), self.ranks + self.facts).max(initial=0))

    def precision_at(self, cutoff: int) -> float:
        return 100 * int(np.searchsorted(self.ranks, cutoff, side="right")) / cutoff

    def figures(self) -> dict[str, float]:
        precisions = {f"P@{n}": self.precision_at(n) for n in CUTOFFS if n <= self.candidates}
        return {"AUC": self.auc, "max F1": self.max_f1, **precisions}
