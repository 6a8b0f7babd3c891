"""GloRE+ paths on T-REx: the speed of counting, the encoders' quality, and how alike two parsers' paths are.

python -m benchmarks.glore_paths {parsing,counting,encoders,schemes} [--parsed trex.jsonl]
"""

import tempfile
import zlib
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from pathlib import Path
from string import ascii_lowercase
from typing import Literal

import numpy as np
import orjson
import tyro

from benchmarks.data import DATA
from benchmarks.timing import cpu_clocked, run_module
from relspace.apps.cli import main as relspace
from relspace.data.conllu import Treebank
from relspace.data.files import numbered_lines
from relspace.data.identity import id_pair
from relspace.data.instance import Entity, Instance
from relspace.data.json_lines import write_instances
from relspace.data.reading import read_instances
from relspace.glore import as_path, train_path_encoder
from relspace.glore.encoder.nearest import PathIndex
from relspace.glore.encoder.training import distribution_scores
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import PathSettings
from relspace.glore.paths.parsing import with_parses
from relspace.glore.paths.shortest import shortest_path

TREX = DATA / "lama_trex"
SMALL = PathSettings(width=64, dimension=128, epochs=30, patience=2)
QUERIES = [
    "<e1>Ada</e1> was born in <e2>Leeds</e2>.",
    "<e1>Acme</e1> is headquartered in <e2>Leeds</e2>.",
    "<e1>Ada</e1> passed away in <e2>Leeds</e2>.",
]


def race(data: Path, rows: int, memory: bool) -> None:
    """Watching memory costs time, so it has a run of its own."""
    out = data.with_name("graph")
    count = ["relspace", "glore", "count", "--data", data, "--out", out]
    if memory:
        use = run_module(*count)
        alone, together = use.own_memory / 2**20, use.total_memory / 2**20
        figures = f"peak {alone:,.0f} MiB, or {together:,.0f} MiB with its workers"
    else:
        programs = count, ["benchmarks.glore_paths_peer", data]
        ours, peer = (run_module(*words, watch=False).seconds for words in programs)
        figures = f"count {ours:.1f} s, script {peer:.1f} s"
    print(f"{rows:,} instances, {len(PathGraph.load(out).edges.rows):,} paths: {figures}")


def counting(parsed: Path, copies: int, folder: Path, memory: bool) -> None:
    """Each copy has its letters shifted, so that the distinct paths grow with the rows."""
    data, rows = folder / "copies.jsonl", 0
    with data.open("wb") as file:
        for shift in range(copies):
            shifted = str.maketrans(ascii_lowercase, ascii_lowercase[shift:] + ascii_lowercase[:shift])
            for _, line in numbered_lines(parsed):
                record = orjson.loads(line)
                record["text"] = text = record["text"].translate(shifted)
                for entity in (record["h"], record["t"]):
                    entity["name"] = text[slice(*entity["pos"])]
                file.write(orjson.dumps(record) + b"\n")
                rows += 1
    race(data, rows, memory)


def encoders(parsed: Path, folder: Path) -> None:
    """Scored on the paths of a tenth of the entity pairs, as far as the training graph lacks them."""
    parts: tuple[list[Instance], list[Instance]] = [], []
    for instance in read_instances(parsed):
        parts[zlib.crc32(repr(id_pair(instance)).encode()) % 10 == 0].append(instance)
    graph, test = PathGraph.of(parts[0], exclude=parts[1]), PathGraph.of(parts[1]).edges
    del parts
    assert test.columns == graph.edges.columns
    unseen = np.flatnonzero([path not in graph.edges.row_numbers for path in test.rows])
    test = type(test)([test.rows[number] for number in unseen], test.columns, test.counts[unseen])
    print(f"{len(graph.edges.rows):,} training paths, {len(test.rows):,} unseen test paths")

    def report(name: str, probabilities: np.ndarray) -> None:
        logs = np.log(np.maximum(probabilities, 1e-12))
        loss, top_1 = distribution_scores(logs, test.matrix()).mean(0)
        print(f"{name}: loss {loss:.3f}, top-1 {100 * top_1:.1f}", flush=True)

    report("relation prior", graph.edges.shares.mean(axis=0)[None])
    for settings in (replace(SMALL, architecture="gru"), replace(SMALL, layers=2)):
        seconds, encoder = cpu_clocked(partial(train_path_encoder, graph, settings))
        cost = f"best epoch {encoder.report['best_epoch']}, {seconds:.0f} CPU s"
        report(f"{settings.architecture} ({cost})", encoder.distributions(test.rows))
    index = PathIndex.build(encoder, graph, folder / "index")
    print(f"index: recall@10 {index.recall:.3f}")
    paths = list(map(as_path, QUERIES))
    for path, hits in zip(paths, index.nearest(paths, 3), strict=True):
        print(path, *(f"  {hit['score']:.3f} {hit['path']}" for hit in hits), sep="\n")


def schemes() -> None:
    """Pairs of nouns in English PUD, parsed by its annotators and by spaCy."""
    file = DATA / "ud_english_pud" / "en_pud-ud-test.conllu.gz"
    texts = [line[8:].strip() for _, line in numbered_lines(file) if line.startswith("# text =")]
    treebank, pairs = Treebank(file), []
    for text in texts:
        words = treebank.words(text)
        nouns = [Entity(word.start, word.end) for word in words if word.pos == "NOUN"]
        pairs += [Instance(text, head, tail, words=words) for head, tail in combinations(nouns, 2)]
    ours = map(shortest_path, with_parses(replace(pair, words=()) for pair in pairs))
    compared = [(gold, path) for gold, path in zip(map(shortest_path, pairs), ours, strict=True) if gold]
    for edges in (1, 2, 3, 99):
        same = [gold == path for gold, path in compared if gold.count("##") < 2 * edges]
        print(f"up to {edges} edges: {100 * np.mean(same):.1f}% of {len(same):,} paths are the same")


def main(
    part: tyro.conf.Positional[Literal["parsing", "counting", "encoders", "schemes"]],
    parsed: Path | None = None,
    rows: int | None = None,
    copies: int = 1,
    memory: bool = False,
) -> None:
    """`parsed` is T-REx from `relspace glore parse`, which is otherwise made first."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if part == "schemes":
            schemes()
        elif part == "parsing":
            count = write_instances(folder / "raw.jsonl", islice(read_instances(TREX), rows))
            race(folder / "raw.jsonl", count, memory)
        else:
            if parsed is None:
                parsed = folder / "trex.jsonl"
                assert relspace(["glore", "parse", "--data", str(TREX), "--out", str(parsed)]) == 0
            counting(parsed, copies, folder, memory) if part == "counting" else encoders(parsed, folder)


if __name__ == "__main__":
    tyro.cli(main)
