"""Does CP gain from weighting its distant labels by their dependency paths' global statistics?

A sentence's weight is the share of its relation in its path's distribution, by the graph or by the path
encoder. Sentences are drawn in proportion to it, within each relation, so relations keep their sizes.
"""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

import relspace
from benchmarks.data import DATA
from relspace.data.instance import Instance
from relspace.data.json_lines import write_instances
from relspace.data.overlap import Exclusion
from relspace.data.reading import read_instances
from relspace.glore import train_path_encoder
from relspace.glore.graph.stored import PathGraph
from relspace.glore.options import PathSettings
from relspace.glore.paths.parsing import with_parses
from relspace.glore.paths.shortest import shortest_path
from relspace.metrics.episodes import draw_episodes, episode_accuracies, neighbour_precision

DEV, TEST = DATA / "leak_free/fewrel64_train.jsonl.gz", DATA / "fewrel/val_wiki.json.gz"
EPISODES = 10_000


@dataclass
class Experiment:
    work: Path
    """A folder for the corpora and runs."""
    data: Path = DATA / "lama_trex"
    """Distantly labelled sentences. Those without a parse get spaCy's."""
    model: str = "google/bert_uncased_L-2_H-128_A-2"
    steps: int = 600
    batch_size: int = 128
    lr: float = 5e-4
    seeds: int = 3


def training_rows(data: Path, dev: Sequence[Instance], test: Sequence[Instance]) -> list[Instance]:
    exclusions = Exclusion(dev, relations=False), Exclusion(test, relations=True)
    distinct = {(row.text, row.head.id, row.tail.id, row.labels): row for row in read_instances(data)}
    return list(with_parses(row for row in distinct.values() if not any(e.reason(row) for e in exclusions)))


def label_weights(rows: Sequence[Instance]) -> dict[str, np.ndarray]:
    """NaN where a sentence's path is not in the graph."""
    graph = PathGraph.of(rows)
    edges = graph.edges
    encoder = train_path_encoder(graph, PathSettings(layers=2, width=64, dimension=128))
    paths = np.array([edges.row_numbers.get(shortest_path(row) or "", -1) for row in rows])
    relations = [edges.columns.index(row.labels[0]) for row in rows]
    tables = {"graph": edges.matrix(), "path encoder": encoder.distributions(edges.rows)}
    return {name: np.where(paths < 0, np.nan, table[paths, relations]) for name, table in tables.items()}


def redrawn(rows: Sequence[Instance], weights: np.ndarray, seed: int) -> list[Instance]:
    """Systematic resampling, which adds the least noise: equal weights give every row once."""
    labels, random, drawn = np.array([row.labels[0] for row in rows]), np.random.default_rng(seed), []
    for label in np.unique(labels):
        own = random.permutation(np.flatnonzero(labels == label))
        ends = np.nan_to_num(weights[own], nan=np.nanmean(weights[own])).cumsum()
        drawn += own[np.searchsorted(ends, (np.arange(len(own)) + 0.5) * ends[-1] / len(own))].tolist()
    return [rows[number] for number in sorted(drawn)]


def scores(model: Path, rows: Sequence[Instance]) -> list[float]:
    vectors, labels = relspace.load(model).encode(rows), [row.labels[0] for row in rows]
    accuracy = episode_accuracies(vectors, draw_episodes(labels, 5, 1, EPISODES, seed=0)).mean()
    return [100 * accuracy, 100 * neighbour_precision(vectors, labels)]


def pretrained(experiment: Experiment, name: str, rows: Sequence[Instance], seed: int) -> Path:
    run = experiment.work / f"{name.replace(' ', '-')}-{seed}"
    write_instances(
        data := run.with_suffix(".jsonl"), (Instance(r.text, r.head, r.tail, r.labels) for r in rows)
    )
    flags = {"data": data, "out": run, "seed": seed}
    flags |= {name: getattr(experiment, name) for name in ("model", "steps", "batch_size", "lr")}
    words = [f"--{flag}={value}" for flag, value in flags.items()]
    subprocess.run([sys.executable, "-m", "relspace", "pretrain", *words], stdout=sys.stderr, check=True)
    return run / "model"


def main(experiment: Experiment) -> None:
    dev, test = list(read_instances(DEV)), list(read_instances(TEST))
    rows = training_rows(experiment.data, dev, test)
    trained = {row.labels for row in rows}
    dev = [row for row in dev if row.labels not in trained]
    print(f"{len(rows):,} sentences, {len(trained)} relations; dev has {len({row.labels for row in dev})}")
    print("| Weights | Distinct sentences | Dev 5-way 1-shot | Dev P@10 | Test 5-way 1-shot | Test P@10 |")
    for name, weights in ({"none": np.ones(len(rows))} | label_weights(rows)).items():
        found = []
        for seed in range(42, 42 + experiment.seeds):
            model = pretrained(experiment, name, drawn := redrawn(rows, weights, seed), seed)
            found.append([*scores(model, dev), *scores(model, test)])
        cells = [f"{each.mean():.1f} ({each.min():.1f}-{each.max():.1f})" for each in np.array(found).T]
        print(f"| {name} | {len(set(map(id, drawn))):,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(tyro.cli(Experiment))
