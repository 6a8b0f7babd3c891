"""Frozen scores of encoders of the phrases recipe, on data that chose no setting. See docs/results.md.

python -m benchmarks.encoder_quality MODEL...
"""

import json
import sys
from collections.abc import Sequence

import numpy as np

import relspace
from benchmarks.data import DATA
from relspace.data.descriptions import read_descriptions
from relspace.data.instance import Instance
from relspace.data.reading import read_instances
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit

COMMON = {
    "P112": "founded by",
    "P159": "headquartered in",
    "P19": "born in",
    "P50": "written by",
    "P108": "works for",
    "P69": "studied at",
    "P175": "performed by",
    "P569": "born on",
}
# Among val_wiki's 16, so the first stage has never seen them.
HELD_OUT = {
    "P463": "member of",
    "P361": "part of",
    "P26": "married to",
    "P40": "is the parent of",
    "P25": "has the mother",
    "P206": "lies on the shore of",
    "P155": "is the sequel to",
    "P364": "originally in the language",
}
SYMMETRIC = {"P26"}


def both_ways_once(model: RelationModel, pairs: Sequence[Instance]) -> np.ndarray:
    def key(each: Instance) -> tuple[str, tuple[int, int], tuple[int, int]]:
        return each.text, *sorted((x.start, x.end) for x in (each.head, each.tail))

    distinct = {key(each): each for each in pairs}
    place = {name: number for number, name in enumerate(distinct)}
    vectors = model.encode(distinct.values())[[place[key(each)] for each in pairs]]
    turned = np.array([each.head != distinct[key(each)].head for each in pairs])
    return np.where(turned[:, None], swapped(vectors), vectors)


def extraction(
    model: RelationModel, vectors: np.ndarray, pairs: Sequence[Instance], phrases: dict[str, str]
) -> dict[str, float]:
    """Micro-F1 of "past the bar, and above the reversed pair", and the same at the best bar."""
    described = model.encode_phrases(phrases.values())
    logits, against = model.match(vectors, described), model.match(swapped(vectors), described)
    logits[(logits < against) & [label not in SYMMETRIC for label in phrases]] = -np.inf
    gold = np.array([[label in each.labels for label in phrases] for each in pairs]).ravel()
    right, said = gold[np.argsort(-logits.ravel())].cumsum(), max(int((logits > 0).sum()), 1)
    scores = 200 * right / (np.arange(1, len(right) + 1) + gold.sum())
    return {"F1": scores[said - 1], "precision": 100 * right[said - 1] / said, "best F1": scores.max()}


def direction(model: RelationModel) -> float:
    """How often a pair beats its reverse for its description, on a fifth of val_wiki's one-way rows."""
    rows = [x for x in read_instances([DATA / "fewrel/val_wiki.json.gz"]) if x.labels[0] not in SYMMETRIC]
    rows = rows[::5]
    described = read_descriptions(DATA / "fewrel/pid2name.json")
    labels, numbers = np.unique([each.labels[0] for each in rows], return_inverse=True)
    own = model.encode_phrases(described[label] for label in labels)[numbers]
    vectors = unit(model.encode(rows))
    return 100 * float((((vectors - swapped(vectors)) * own).sum(1) > 0).mean())


def scores_of(name: str, pairs: Sequence[Instance]) -> dict[str, float]:
    model, descriptions = relspace.load(name), DATA / "fewrel/pid2name.json"
    wiki = relspace.fewshot(DATA / "fewrel/val_wiki.json.gz", model, descriptions=descriptions, neighbours=10)
    scores = {f"val_wiki, {way}": score for way, score in wiki.accuracies.items()}
    scores["val_wiki, P@10"] = wiki.neighbour_precision
    scores["val_wiki, direction"] = direction(model)
    scores["val_pubmed, cosine"] = relspace.fewshot(DATA / "fewrel/val_pubmed.json", model).score
    vectors = both_ways_once(model, pairs)
    for title, phrases in (("common", COMMON), ("held-out", HELD_OUT)):
        found = extraction(model, vectors, pairs, phrases)
        scores |= {f"Re-DocRED, {title}, {measure}": score for measure, score in found.items()}
    return {title: round(float(score), 1) for title, score in scores.items()}


if __name__ == "__main__":
    same_sentence = list(read_instances(sorted(DATA.glob("redocred/test*"))))
    for source in sys.argv[1:]:
        print(json.dumps({"model": source, **scores_of(source, same_sentence)}, indent=1), flush=True)
