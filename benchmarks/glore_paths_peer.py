"""Paths counted with spaCy, networkx and a Counter, as one would write it without relspace.

python -m benchmarks.glore_paths_peer FILE.jsonl
"""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from multiprocessing import Pool
from typing import Any

import networkx as nx
import orjson

Record = dict[str, Any]
ROWS_IN_A_TASK = 4096
UNUSED = ["tagger", "attribute_ruler", "lemmatizer", "ner", "senter"]
language: Any = None


def spacy_words(texts: list[str]) -> dict[str, Record]:
    global language
    if language is None:
        import spacy

        language = spacy.load("en_core_web_sm", exclude=UNUSED)
    return {
        document.text: {
            "start": [word.idx for word in document],
            "end": [word.idx + len(word) for word in document],
            "parent": [0 if word.head.i == word.i else word.head.i + 1 for word in document],
            "dependency": [word.dep_ for word in document],
        }
        for document in language.pipe(texts)
    }


def path_of(record: Record, words: Record, graph: nx.Graph) -> str | None:
    starts, ends, parents, labels = (words[key] for key in ("start", "end", "parent", "dependency"))
    roots = []
    for first, last in (record["h"]["pos"], record["t"]["pos"]):
        inside = [word for word in range(len(starts)) if starts[word] < last and first < ends[word]]
        roots.append(next((word for word in inside if parents[word] - 1 not in inside), -1))
    try:
        nodes = nx.shortest_path(graph, *roots)
    except nx.NetworkXException:
        return None
    steps = []
    for here, there in zip(nodes, nodes[1:], strict=False):  # noqa: RUF007
        steps.append(f"<-{labels[here]}>" if parents[here] - 1 == there else f"<{labels[there]}>")
        steps.append(record["text"][starts[there] : ends[there]].lower())
    return "##".join(steps[:-1])


def count(lines: list[bytes]) -> Counter[tuple[str, str]]:
    records, counts = list(map(orjson.loads, lines)), Counter[tuple[str, str]]()
    unparsed = list(dict.fromkeys(record["text"] for record in records if "words" not in record))
    parses, text = spacy_words(unparsed) if unparsed else {}, None
    for record in records:
        words = record.get("words") or parses[record["text"]]
        if record["text"] != text:
            text = record["text"]
            graph = nx.Graph()
            graph.add_edges_from((word, parent - 1) for word, parent in enumerate(words["parent"]) if parent)
        if path := path_of(record, words, graph):
            counts[path, record["relation"]] += 1
    return counts


def tasks(path: str) -> Iterator[list[bytes]]:
    with open(path, "rb") as file:  # noqa: PTH123
        while lines := [line for _, line in zip(range(ROWS_IN_A_TASK), file, strict=False)]:
            yield lines


def main(path: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    total = Counter[tuple[str, str]]()
    with Pool() as pool:
        for counts in pool.imap_unordered(count, tasks(path)):
            total.update(counts)
    json.dump([[*edge, number] for edge, number in total.items()], sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
