"""Fits several jobs on the same splits, and compares what they predict for the held-out rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from relspace.data.instance import Instance
from relspace.data.labels import OFF, no_relation_label
from relspace.finetune.classifier import Classifier
from relspace.finetune.fewshot.prototypes import NO_RELATION
from relspace.finetune.runs import spread
from relspace.finetune.seen import pair_groups
from relspace.finetune.splits import fold_numbers, merge_repeats, split_off
from relspace.finetune.supervised import Job, check_job, choose_loss, fit, with_labels_of
from relspace.metrics.classification import Labels, Metric, interval
from relspace.metrics.report import Report
from relspace.model.inputs.forms import FORMS, FormName

STUDY_FORMS: tuple[FormName, ...] = ("C+M", "C+T", "OnlyC", "OnlyM", "OnlyT")

Runs = list[list[Labels]]
"""For each seed, an answer to each held-out row."""


class Comparison:
    """The rows of `test`, or else every row in turn, in folds that keep each entity pair together."""

    def __init__(
        self, job: Job, rows: Sequence[Instance], test: Sequence[Instance], folds: int, seeds: Sequence[int]
    ) -> None:
        check_job(job, rows, test)
        test = with_labels_of(rows, test, job.no_relation)
        no_relation = no_relation_label(
            (label for each in (*rows, *test) for label in each.labels), job.no_relation
        )
        if job.recipe.recipe == "prototypes":
            no_relation = no_relation or (NO_RELATION if job.recipe.none_share else None)
            job = job if job.no_relation == OFF else replace(job, no_relation=no_relation)
        else:
            job = replace(job, recipe=replace(job.recipe, loss=choose_loss(job.recipe, rows)))
        if job.recipe.loss == "multi-label":
            rows, test = merge_repeats(rows, no_relation), merge_repeats(test, no_relation)
        self.job, self.seeds, self.splits = job, seeds, [(rows, test)]
        if not test:
            numbers = fold_numbers(rows, folds, seeds[0])
            self.splits = [split_off(rows, numbers == fold) for fold in range(folds)]
        self.held_out = [each for _, part in self.splits for each in part]
        self.gold = [each.labels for each in self.held_out]
        self.groups = pair_groups(self.held_out).tolist()
        self.metric = Metric.for_labels(self.gold, no_relation or OFF, job.metric)
        self.trigger_sources: set[str] = set()

    def run(self, job: Job, title: str) -> Runs:
        runs: Runs = [[] for _ in self.seeds]
        for seed, answers in zip(self.seeds, runs, strict=True):
            for fold, (rows, held_out) in enumerate(self.splits, 1):
                # A rare label can lie in one fold.
                named = job.recipe.recipe == "prototypes" or any(
                    job.no_relation in row.labels for row in rows
                )
                own = job if named or job.no_relation == OFF else replace(job, no_relation=None)
                model = fit(own, rows, seed, title=f"{title}, seed {seed}, fold {fold}/{len(self.splits)}")
                if source := model.history[-1].get("graph", {}).get("trigger_source"):
                    self.trigger_sources.add(source)
                answers += [each.relations for each in Classifier(model, job.device).predict(held_out)]
        return runs

    def _resampled(self, runs: Runs) -> np.ndarray:
        return np.median(self.metric.resampled(self.gold, runs, self.groups), axis=0)

    def scores(self, runs: Runs) -> Report:
        found = spread([self.metric.score(self.gold, answers) for answers in runs])
        return found | {"interval": self.metric.interval(self.gold, self._resampled(runs))}

    def facts(self) -> Report:
        folds = len(self.splits) if len(self.splits) > 1 else None
        return {
            "metric": self.metric.name,
            "instances": len(self.gold),
            "folds": folds,
            "seeds": list(self.seeds),
        } | ({"trigger_source": "; ".join(sorted(self.trigger_sources))} if self.trigger_sources else {})

    def difference(self, runs: Runs, others: Runs) -> Report:
        """Of the medians over seeds, with an interval from resampling entity pairs for both at once."""
        scores = self.metric.resampled(self.gold, runs + others, self.groups)
        low, high = interval(np.median(scores[: len(runs)], axis=0) - np.median(scores[len(runs) :], axis=0))
        return {
            "difference": self.scores(runs)["score"] - self.scores(others)["score"],
            "difference_interval": [low, high],
            "verdict": "better" if low > 0 else "worse" if high < 0 else "unclear",
        }


def context_or_names(comparison: Comparison) -> Report:
    """The study of Peng et al.: one method, shown different parts of each sentence."""
    job = comparison.job
    typed = all(
        each.head.type and each.tail.type for split in comparison.splits for part in split for each in part
    )
    runs = {
        name: comparison.run(job.marked(name), name) for name in STUDY_FORMS if typed or not FORMS[name].typed
    }
    formats = {name: comparison.scores(answers) for name, answers in runs.items()}
    commonest = [Counter(each.labels for each in rows).most_common(1)[0][0] for rows, _ in comparison.splits]
    guesses = [labels for labels, (_, part) in zip(commonest, comparison.splits, strict=True) for _ in part]
    floor, whole = comparison.metric.score(comparison.gold, guesses), formats["C+M"]["score"]
    right = {
        name: np.array(
            [set(a) == set(b) for run in answers for a, b in zip(comparison.gold, run, strict=True)]
        )
        for name, answers in runs.items()
    }
    return comparison.facts() | {
        "score": whole,
        "formats": formats,
        "commonest_label": floor,
        "names_share": 100 * (formats["OnlyM"]["score"] - floor) / (whole - floor) if whole > floor else None,
        "shared": [
            {"of": a, "with": b, "right": _share(right[a], right[b]), "wrong": _share(~right[a], ~right[b])}
            for a, b in permutations(runs, 2)
        ],
    }


def _share(rows: np.ndarray, others: np.ndarray) -> float | None:
    return float(100 * others[rows].mean()) if rows.any() else None
