"""Triples from raw documents at the defaults, of which a random hundred are judged."""

import csv
import random
from pathlib import Path

import relspace
from benchmarks.data import DATA
from benchmarks.extraction.tasks import Split
from relspace.data.documents import read_documents

HERE = Path(__file__).parent
PHRASES = [
    *("founded by", "headquartered in", "acquired", "subsidiary of", "works for", "born in", "born on"),
    *("studied at", "married to", "written by", "directed by", "plays for"),
]
DOCUMENTS = {"test": slice(200), "dev": slice(200, 320)}
JUDGED = 100


def documents(split: Split) -> list[dict[str, str]]:
    abstracts = list(read_documents(DATA / "distant_rebel/documents.jsonl"))[DOCUMENTS[split]]
    news = (HERE / f"news_{split}.txt").read_text(encoding="utf-8").splitlines()
    return [{"id": each.id, "text": each.text} for each in abstracts] + [
        {"id": f"news-{number}", "text": text} for number, text in enumerate(news)
    ]


def judge(model: object, split: Split, unjudged: Path) -> dict[str, object]:
    """judgements.tsv is model-labelled. A triple is right if its sentence states it, with whole names.

    Triples that it lacks are written to `unjudged`. They count as wrong."""
    triples = relspace.extract(documents(split), PHRASES, model=model)
    chosen = sorted(triples, key=lambda each: random.Random(each["triple_id"]).random())[:JUDGED]
    with (HERE / "judgements.tsv").open(encoding="utf-8") as file:
        right = {row["triple_id"]: row["right"] == "1" for row in csv.DictReader(file, delimiter="\t")}
    new = [each for each in chosen if each["triple_id"] not in right]
    columns = ("triple_id", "head", "relation", "tail", "text")
    lines = ("\t".join(" ".join(each[key].split()) for key in columns) + "\n" for each in new)
    unjudged.write_text("".join(lines), encoding="utf-8")
    return {
        "triples": len(triples),
        "sampled": len(chosen),
        "right": sum(right.get(each["triple_id"], False) for each in chosen),
        "unjudged": len(new),
    }
