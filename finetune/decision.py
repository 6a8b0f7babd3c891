"""From a head's outputs to answers, and the parts of that rule which are chosen on dev data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from relspace.finetune.recipes import LossName
from relspace.runtime.lazy import torch

if TYPE_CHECKING:
    from relspace.metrics.classification import Labels, Metric

TEMPERATURES = np.geomspace(0.2, 5, 41)


@dataclass(frozen=True, slots=True)
class Prediction:
    relation: str
    score: float
    """The probability of `relation`."""
    relations: tuple[str, ...]
    """Every label given, best first. Only a multi-label model gives more than one."""


@dataclass(frozen=True)
class Decision:
    labels: list[str]
    no_relation: str | None = None
    loss: LossName = "cross-entropy"
    threshold: float = 0.0
    """Where no relation has no output of its own, it is the answer when every output is below this."""
    temperature: float = 1.0
    symmetric: list[str] = field(default_factory=list)
    """The labels that hold in both directions."""

    @property
    def outputs(self) -> list[str]:
        return [label for label in self.labels if self.loss == "cross-entropy" or label != self.no_relation]

    def targets(self, rows: Sequence[Labels]) -> np.ndarray:
        columns = {label: column for column, label in enumerate(self.outputs)}
        targets = np.zeros((len(rows), len(columns)), bool)
        for row, labels in enumerate(rows):
            for label in columns.keys() & labels:
                targets[row, columns[label]] = True
        return targets

    def probabilities(self, logits: torch.Tensor | np.ndarray) -> np.ndarray:
        scaled = np.asarray(logits).astype(np.float64) / self.temperature
        if self.loss == "multi-label":
            return np.exp(-np.logaddexp(0, -scaled))
        odds = np.exp(scaled - scaled.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def predict(self, logits: torch.Tensor | np.ndarray) -> list[Prediction]:
        outputs, probabilities, predictions = self.outputs, self.probabilities(logits), []
        for row, best, score in zip(
            probabilities, probabilities.argmax(1), probabilities.max(1).tolist(), strict=True
        ):
            labels: tuple[str, ...] = (outputs[best],)
            if self.no_relation is not None and score < self.threshold:
                labels, score = (self.no_relation,), 1 - score
            elif self.loss == "multi-label" and score > 0.5:
                labels = tuple(
                    outputs[column] for column in np.argsort(-row, kind="stable")[: (row > 0.5).sum()]
                )
            predictions.append(Prediction(labels[0], score, labels))
        return predictions

    def answers(self, logits: torch.Tensor) -> list[Labels]:
        return [each.relations for each in self.predict(logits)]

    def with_best_threshold(self, logits: torch.Tensor, gold: Sequence[Labels], metric: Metric) -> Self:
        if self.loss == "cross-entropy" or self.no_relation is None:
            return self
        answers, confidences = replace(self, threshold=0).answers(logits), self.probabilities(logits).max(1)
        highest = 0.5 if self.loss == "multi-label" else 1.0
        return replace(self, threshold=metric.best_threshold(gold, answers, confidences, highest))

    def with_best_temperature(self, logits: torch.Tensor, gold: Sequence[Labels]) -> Self:
        """Makes the top score match how often it is right. No answer changes."""
        if self.loss != "cross-entropy":
            return self
        right = self.targets(gold)[np.arange(len(gold)), logits.argmax(1).numpy()]
        # Platt's correction: a few rows that are all right do not prove certainty.
        wanted = (right * len(right) + 1) / (len(right) + 2)

        def nll(temperature: float) -> float:
            top = replace(self, temperature=temperature).probabilities(logits).max(1).clip(1e-9, 1 - 1e-9)
            return -(wanted * np.log(top) + (1 - wanted) * np.log1p(-top)).sum()

        return replace(self, temperature=float(min(TEMPERATURES, key=nll)))
