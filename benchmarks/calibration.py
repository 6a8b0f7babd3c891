"""How well `--recipe prototypes` is calibrated, on draws of five relations with 30% of none of them.

python benchmarks/calibration.py MODEL FEWREL_FILE [DESCRIPTIONS]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from relspace.data.descriptions import read_descriptions
from relspace.data.reading import read_instances
from relspace.finetune.classifier import Classifier
from relspace.finetune.evaluation import calibration_error
from relspace.finetune.fewshot.prototypes import NO_RELATION
from relspace.finetune.recipes import Recipe
from relspace.finetune.splits import rows_by_label
from relspace.finetune.supervised import Job, fit
from relspace.model.folder.stored import load_model

DRAWS, WAYS, QUERIES, OTHERS = 10, 5, slice(10, 52), 90


def outcomes(model, rows, shots, descriptions, seed):
    groups, random = rows_by_label(rows), np.random.default_rng(seed)
    labels = random.permutation(list(groups)).tolist()
    examples, queries = [], []
    for label in labels[:WAYS]:
        order = random.permutation(groups[label])
        examples += [rows[row] for row in order[:shots]]
        queries += [rows[row] for row in order[QUERIES]]
    others = random.choice([row for label in labels[WAYS:] for row in groups[label]], OTHERS, replace=False)
    queries += [replace(rows[row], labels=(NO_RELATION,)) for row in others]
    described = {label: descriptions[label] for label in labels[:WAYS]} if descriptions else {}
    job = Job(model, Recipe(recipe="prototypes"), descriptions=described)
    for query, answer in zip(queries, Classifier(fit(job, examples, 0)).predict(queries), strict=True):
        yield (
            answer.score,
            answer.relation in query.labels,
            answer.relation == NO_RELATION,
            NO_RELATION in query.labels,
        )


def main(source, path, descriptions=None):
    model, rows = load_model(source), list(read_instances(Path(path), labelled=True))
    described = read_descriptions(Path(descriptions)) if descriptions else {}
    for shots, words in [(0, described), (1, described)] * bool(described) + [(1, {}), (3, {}), (5, {})]:
        found = [each for seed in range(DRAWS) for each in outcomes(model, rows, shots, words, seed)]
        scores, right, declined, none = np.array(found).T
        print(
            f"{shots} examples{', descriptions' * bool(words)}: accuracy {right.mean():.1%}, "
            f"mean score {scores.mean():.1%}, calibration error {calibration_error(scores, right):.1f}, "
            f"declines {declined[none == 1].mean():.0%} of none, {declined[none == 0].mean():.0%} of others"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
