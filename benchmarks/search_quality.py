"""P@10 and MRR of search by sentence and by a relation's name, on FewRel's labelled sentences.

python -m benchmarks.search_quality --model MODEL [--split dev]
"""

import json
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
import tyro

import relspace
from benchmarks.search_data import CORPUS, DATA, QUERIES
from relspace.data.descriptions import describe
from relspace.data.options import ReadOptions
from relspace.data.reading import read_instances
from relspace.model.folder.stored import load_model
from relspace.model.vectors import unit
from relspace.retrieval.building import IndexWriter
from relspace.retrieval.evaluation import evaluate
from relspace.retrieval.votes import labels_of


def main(model: str, split: Literal["dev", "test"] = "test") -> None:
    options = ReadOptions(label_names=DATA / "fewrel/pid2name.json")
    rows = list(read_instances(QUERIES if split == "test" else CORPUS[1], options))
    names = sorted({label for row in rows for label in row.labels})
    with tempfile.TemporaryDirectory() as folder:
        IndexWriter(Path(folder)).build(load_model(model), rows)
        index = relspace.open_index(folder)
    right = [[name in labels_of(hit) for hit in index.search(name)] for name in names]
    # The same phrases as they come from the encoder, without being moved among the sentences.
    found = index.neighbours.search(unit(index.model.encode(map(describe, names), hide_names=True)), 10)[1]
    unmoved = [[name in rows[row].labels for row in near] for name, near in zip(names, found, strict=True)]
    report = {
        "sentences": evaluate(index, rows[::4]),
        "sentences_without_names": evaluate(index, rows[::4], hide_names=True),
        "words": {"queries": len(names), "P@10": round(100 * np.mean(right), 1)},
        "words_unmoved": round(100 * np.mean(unmoved), 1),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main)
