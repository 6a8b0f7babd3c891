"""How well search finds, learns and discovers relations, through the index's own calls.

python -m benchmarks.search_quality --work /tmp/quality --first-stage RUN/model
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import tyro

import relspace
from benchmarks.data import DATA
from relspace.data.instance import Instance
from relspace.data.json_lines import Record, to_record
from relspace.data.labels import is_no_relation
from relspace.data.options import ReadOptions
from relspace.data.reading import read_instances
from relspace.model.devices import choose_device
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.model.vectors import unit
from relspace.retrieval.discovery import find_groups
from relspace.retrieval.index import Index
from relspace.retrieval.queries import Query
from relspace.retrieval.rows import as_floats
from relspace.retrieval.votes import labels_of

PAIRS, UNSEEN = DATA / "redocred/test_revised.json.gz", DATA / "fewrel/val_wiki.json.gz"
NAMES = ReadOptions(label_names=DATA / "fewrel/pid2name.json")
SENTENCE_ENCODER = "sentence-transformers/all-mpnet-base-v2"
# The twenty commonest relations within a sentence of Re-DocRED's development file.
WORDS = {
    **{"P131": "located in", "P17": "in the country", "P27": "citizen of", "P150": "contains the region"},
    **{"P800": "known for the work", "P527": "has the part", "P361": "part of", "P577": "published on"},
    **{"P175": "performed by", "P569": "born on", "P463": "member of", "P571": "founded in the year"},
    **{"P570": "died on", "P3373": "sibling of", "P1344": "took part in", "P710": "has the participant"},
    **{"P19": "born in", "P1001": "has jurisdiction over", "P495": "comes from the country"},
    "P26": "married to",
}
K, EXAMPLES, JUDGEMENTS, TAUGHT_EXAMPLES = 10, 20, 20, 3
TARGETS = {"words": 90, "example": 90, "gain": 15}


def percent(values: Any) -> float:
    return round(100 * float(np.mean(values)), 1)


def index_of(rows: Sequence[Instance], folder: Path, model: str) -> Index:
    """One that an earlier run made of the first rows gets the others."""
    if not (folder / "index.json").exists():
        return relspace.build_index(rows, folder, model)
    if len(index := relspace.open_index(folder)) > len(rows):
        raise SystemExit(f"{folder} has more rows than were asked for; choose another --work")
    return (
        index if len(index) == len(rows) else relspace.add_to_index(rows[len(index) :], folder, model=model)
    )


def vectors_of(index: Index) -> np.ndarray:
    return np.concatenate([as_floats(block) for _, block in index.neighbours.rows.blocks()])


def document(row_id: str) -> str:
    return row_id.split(":")[1]


def drawn(rows: Sequence[Instance], label: str, count: int) -> list[Instance]:
    having = [row for row in rows if label in row.labels]
    return [having[at] for at in np.random.default_rng(0).permutation(len(having))[:count]]


def finding(index: Index, rows: Sequence[Instance]) -> dict[str, Any]:
    """P@10 of pairs, one a sentence. An example's own document is left out."""
    words, example = {}, {}
    for label, phrase in WORDS.items():
        words[phrase] = percent([label in labels_of(hit) for hit in index.search(phrase, K, per="sentence")])
        examples, right = drawn(rows, label, EXAMPLES), []
        for row, hits in zip(examples, index.search_many(examples, 4 * K, per="sentence"), strict=True):
            others = [hit for hit in hits if document(hit["id"]) != document(row.id)]
            right += [label in labels_of(hit) for hit in others[:K]]
        example[phrase] = percent(right)
    means = {"words": np.mean([*words.values()]).round(1), "example": np.mean([*example.values()]).round(1)}
    return {**means, "by_relation": {phrase: [words[phrase], example[phrase]] for phrase in words}}


@torch.no_grad()
def embedded(texts: list[str]) -> np.ndarray:
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SENTENCE_ENCODER)
    model = AutoModel.from_pretrained(SENTENCE_ENCODER).to(choose_device())
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for part in np.array_split(np.argsort([*map(len, texts)]), len(texts) // 32 + 1):
        batch = tokenizer([texts[at] for at in part], padding=True, truncation=True, return_tensors="pt")
        states = model(**batch.to(model.device)).last_hidden_state
        vectors[part] = (states * batch["attention_mask"][..., None]).sum(1).cpu()
    return unit(vectors)


def finding_sentences(rows: Sequence[Instance], cache: Path) -> dict[str, float]:
    """A sentence encoder names no pair, so a hit is right if any of its pairs has the relation."""
    stated, documents = defaultdict(set), {row.text: document(row.id) for row in rows}
    for row in rows:
        stated[row.text].update(row.labels)
    if not cache.exists():
        np.save(cache, embedded([*stated, *WORDS.values()]))
    texts, (sentences, phrases) = list(stated), np.split(np.load(cache), [len(stated)])

    def right(label: str, query: np.ndarray, own: str | None = None) -> list[bool]:
        ranked = (texts[at] for at in np.argsort(-sentences @ query))
        return [label in stated[text] for text in ranked if documents[text] != own][:K]

    examples = [(label, row) for label in WORDS for row in drawn(rows, label, EXAMPLES)]
    return {
        "words": percent([right(label, phrase) for label, phrase in zip(WORDS, phrases, strict=True)]),
        "example": percent(
            [right(x, sentences[texts.index(row.text)], document(row.id)) for x, row in examples]
        ),
    }


def average_precision(scores: np.ndarray, true: np.ndarray) -> float:
    ranks = 1 + np.flatnonzero(true[np.argsort(-scores, kind="stable")])
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def pair_of(row: Record) -> tuple[Any, ...]:
    return row["text"], *row["h"]["pos"], *row["t"]["pos"]


def teaching(index: Index, rows: Sequence[Instance]) -> dict[str, Any]:
    """Average precision over the rows that were not judged, before and after judging by the gold labels."""
    vectors, pairs, scores = vectors_of(index), [pair_of(to_record(row)) for row in rows], defaultdict(list)
    for label in sorted({label for row in rows for label in row.labels if not is_no_relation(label)}):
        true = np.array([label in row.labels for row in rows])
        for query in [label, *drawn(rows, label, TAUGHT_EXAMPLES)]:
            judged: dict[str, Any] = {"accepted": [], "rejected": []}
            for _ in range(JUDGEMENTS // 2):  # the page too keeps one hit ahead of the learning
                for hit in index.search(query, 2, to_judge=True, **judged):
                    judged["accepted" if label in labels_of(hit) else "rejected"].append(hit)
            seen = [*judged["accepted"], *judged["rejected"], *([] if query == label else [to_record(query)])]
            left = ~np.fromiter(map({*map(pair_of, seen)}.__contains__, pairs), bool)
            answers = index.answer([Query.of(query), Query.of(query, **judged)])
            scores["words" if query == label else "example"].append(
                [average_precision((vectors @ each.query_vector)[left], true[left]) for each in answers]
            )
    means = {start: [percent(each) for each in zip(*found, strict=True)] for start, found in scores.items()}
    return {start: {"before": a, "after": b, "gain": round(b - a, 1)} for start, (a, b) in means.items()}


def b_cubed(groups: Sequence[object], labels: Sequence[object]) -> dict[str, float]:
    both, by_group, by_label = Counter(zip(groups, labels, strict=True)), Counter(groups), Counter(labels)
    precision = sum(count**2 / by_group[group] for (group, _), count in both.items()) / len(labels)
    recall = sum(count**2 / by_label[label] for (_, label), count in both.items()) / len(labels)
    f1 = 2 * precision * recall / (precision + recall)
    return {"precision": percent(precision), "recall": percent(recall), "F1": percent(f1)}


def discovering(index: Index, rows: Sequence[Instance]) -> dict[str, Any]:
    """A row that is in no group counts as a group of its own."""
    found, numbers = find_groups(index.model, vectors_of(index), False), -1 - np.arange(len(rows))
    for number, group in enumerate(found):
        numbers[group.places] = number
    scores = b_cubed(numbers.tolist(), [row.labels for row in rows])
    return {**scores, "groups": len(found), "rows_in_groups": percent(numbers >= 0)}


def discovering_among_pairs(index: Index, rows: Sequence[Instance]) -> dict[str, Any]:
    """The share of pairs with a label, in either direction, among all and among those in groups."""
    related = {
        (row.text, *sorted([row.head.start, row.tail.start]))
        for row in rows
        if not is_no_relation(row.labels[0])
    }
    is_related = np.array([(row.text, *sorted([row.head.start, row.tail.start])) in related for row in rows])
    found = find_groups(index.model, vectors_of(index), True)
    grouped = np.concatenate([group.places for group in found])
    return {
        "groups": len(found),
        "related": percent(is_related),
        "related_in_groups": percent(is_related[grouped]),
    }


def main(
    work: Path,
    model: str = DEFAULT_ENCODER,
    first_stage: str | None = None,
    pairs: Path = PAIRS,
    documents: int | None = None,
    unseen: Path = UNSEEN,
    parts: tuple[Literal["find", "peer", "teach", "discover"], ...] = ("find", "peer", "teach", "discover"),
) -> None:
    """
    Args:
        work: A folder for the indexes, which later runs use again. One for each choice of models and files.
        model: The encoder that searches `pairs`.
        first_stage: An encoder that was trained on no relation of `unseen`. Without it, those are left out.
        pairs: Documents in DocRED's format, or their pairs.
        documents: Use only the first of them.
        unseen: Labelled sentences to teach and discover on.
        parts: What to measure.
    """
    work.mkdir(parents=True, exist_ok=True)
    rows, report = list(read_instances(pairs)), dict[str, Any](targets=TARGETS)
    chosen = set(list(dict.fromkeys(document(row.id) for row in rows))[:documents])
    rows = [row for row in rows if document(row.id) in chosen]
    report |= {"documents": len(chosen), "pairs": len(rows)}
    if "find" in parts:
        index = index_of(rows, work / "pairs", model)
        report |= {"find": finding(index, rows), "groups_of_pairs": discovering_among_pairs(index, rows)}
    if "peer" in parts:
        report["sentence_encoder"] = finding_sentences(rows, work / f"sentences-{len(chosen)}.npy")
    if first_stage and {"teach", "discover"} & set(parts):
        rows = list(read_instances(unseen, NAMES))
        index = index_of(rows, work / "unseen", first_stage)
        if "teach" in parts:
            report["teach"] = teaching(index, rows)
        if "discover" in parts:
            report["discover"] = discovering(index, rows)
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main)
