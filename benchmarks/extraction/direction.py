"""How many of a classifier's right one-way answers stay when head and tail are swapped."""

import random
from collections import Counter
from unittest.mock import patch

import relspace
from benchmarks.data import DATA
from relspace.data.instance import Instance
from relspace.data.reading import read_instances
from relspace.extraction.triples import reversed_pair

RELATIONS = 10
LONGEST_SENTENCE = 200


def _sample(path: str, quotas: dict[str, int]) -> list[Instance]:
    """As people label their own data: each pair in one direction only."""
    rows = [x for x in read_instances(DATA / path) if len(x.labels) == 1 and len(x.text) < LONGEST_SENTENCE]
    related = {(x.text, x.tail.start, x.head.start) for x in rows if x.labels != ("NA",)}
    kept, left = {}, Counter(quotas)
    for row in random.Random(0).sample(rows, len(rows)):
        (label,), pair = row.labels, (row.text, frozenset([row.head.start, row.tail.start]))
        is_reverse = label == "NA" and (row.text, row.head.start, row.tail.start) in related
        if left[label] > 0 and pair not in kept and not is_reverse:
            kept[pair], left[label] = row, left[label] - 1
    return list(kept.values())


def data_sets() -> dict[str, tuple[list[Instance], list[Instance]]]:
    train, test = (f"redocred/{split}_revised.json.gz" for split in ("dev", "test"))
    counts = Counter(x.labels[0] for x in read_instances(DATA / train) if len(x.labels) == 1)
    quotas = {label: 200 if label == "NA" else 40 for label, _ in counts.most_common(RELATIONS + 1)}
    few, rest = (list(read_instances(DATA / "semeval" / name)) for name in ("train_0.1.txt", "test.txt"))
    return {"Re-DocRED": (_sample(train, quotas), _sample(test, quotas)), "SemEval 10%": (few, rest[::3])}


def _scores(model: str, train: list[Instance], test: list[Instance], epochs: int | None) -> dict[str, float]:
    classifier = relspace.train_classifier(train, model, epochs=epochs)
    report, both_ways = (
        relspace.evaluate(classifier, test),
        {classifier.no_relation, *classifier.decision.symmetric},
    )
    answers = zip(test, report.predicted, strict=True)
    right = [row for row, labels in answers if labels == row.labels and labels[0] not in both_ways]
    swapped = classifier.predict(map(reversed_pair, right))
    stay = sum(answer.relations == row.labels for row, answer in zip(right, swapped, strict=True))
    return {"F1": round(report.score, 1), "stay": round(100 * stay / len(right), 1)}


def compare(model: str, epochs: int | None) -> dict[str, object]:
    found = {}
    for name, (train, test) in data_sets().items():
        with patch("relspace.finetune.supervised._with_direction", return_value=None):
            without = _scores(model, train, test, epochs)
        found[name] = {"default": _scores(model, train, test, epochs), "without swapped rows": without}
    return found
