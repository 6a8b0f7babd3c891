"""Knowledge-base completion: its quality on three sets, its speed beside peers, and its growth.

python -m benchmarks.glore_completion trex | redocred [FILES_FROM_PARSE]
python -m benchmarks.glore_completion wiki27k | peers | scale TIMES
"""

import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.data import DATA
from benchmarks.timing import clocked, peak_resident_bytes, rate_of
from relspace.apps.cli import main as relspace
from relspace.glore.completion.data import unordered_pairs
from relspace.glore.completion.encoder import own_encoder
from relspace.glore.completion.ranking import filtered_ranks, known_objects
from relspace.glore.completion.reading import read_knowledge
from relspace.glore.completion.settings import CompletionSettings
from relspace.glore.completion.training import train_completion
from relspace.glore.graph.counted import CountedPairs

SEEDS, SCORERS, PATHS = (42, 43, 44), ("distmult", "e", "e+distmult"), ("none", "free", "conv", "pretrained")
EPOCHS, WIKI27K_EPOCHS = {"none": 20, "text": 10}, 20
DEFAULTS = CompletionSettings()


def print_row(name, reports):
    """The median of the seeds, and their range."""
    cells = []
    for rows, metric in product(("all", "with_mention", "without_mention"), ("mrr", "hits@10")):
        if values := [each[rows][metric] for each in reports if each.get(rows, {}).get("facts")]:
            spread = f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else ""
            cells.append(f"{np.median(values):.1f}{spread}")
    print("|", " | ".join([name, *cells]), "|", flush=True)


def measure(knowledge, settings, encoder=None):
    models = (train_completion(knowledge, replace(settings, seed=seed), encoder) for seed in SEEDS)
    reports = [model.report(knowledge.facts["test"]) for model in models]
    print_row(f"{settings.scorer} | {settings.paths}", reports)
    return reports[0]


def with_text(files, scorers):
    knowledge = read_knowledge(data=list(map(Path, files)))
    encoder = own_encoder(knowledge)
    # It counted training facts only, though some of their pairs also have a held-out fact.
    encoder.pairs = CountedPairs()
    for scorer, paths in product(scorers, PATHS):
        settings = CompletionSettings(scorer, paths, epochs=EPOCHS.get(paths, EPOCHS["text"]))
        report = measure(knowledge, settings, encoder if paths == "pretrained" else None)
    for baseline in ("most_frequent_object", "mentioned_first"):
        print_row(baseline, [{"all": report[baseline]}])
    describe(knowledge)


def describe(knowledge):
    train, test = knowledge.facts["train"], knowledge.facts["test"]
    neighbours = np.unique(np.sort(knowledge.text[:, ::2]), axis=0).ravel()
    print(f"{len(knowledge.entities):,} entities, {len(knowledge.text):,} textual triples")
    print("facts:", {part: len(rows) for part, rows in knowledge.facts.items()})
    for name, found in {
        "a mention": np.isin(unordered_pairs(test), unordered_pairs(knowledge.text)),
        "a training fact on the same pair": np.isin(unordered_pairs(test), unordered_pairs(train)),
        "a subject in no training fact": ~np.isin(test[:, 0], train[:, ::2]),
        "a subject mentioned with one entity": np.isin(
            test[:, 0], np.flatnonzero(np.bincount(neighbours) == 1)
        ),
    }.items():
        print(f"test facts with {name}: {found.sum():,} ({found.mean():.1%})")


def trex(*parsed):
    with_text(parsed or [DATA / "lama_trex"], SCORERS[::-1])


def redocred(*parsed):
    """The sentences of its dev and test documents, whose facts are split anew."""
    raw = [DATA / "redocred" / f"{name}_revised.json.gz" for name in ("dev", "test")]
    with_text(parsed or raw, [DEFAULTS.scorer])


def read_wiki27k():
    folder = DATA / "wiki27k"
    return read_knowledge(
        facts=[folder / "train.txt.gz"], dev=[folder / "valid.txt"], test=[folder / "test.txt"]
    )


def wiki27k():
    def work():
        knowledge = read_wiki27k()
        return train_completion(knowledge, CompletionSettings(epochs=WIKI27K_EPOCHS)).report(
            knowledge.facts["test"]
        )

    seconds, report = clocked(work)
    print_row(f"e+distmult, in {seconds:.0f} s", [report])
    print_row("most frequent object", [{"all": report["most_frequent_object"]}])


def plain_training(facts, entities, relations):
    """DistMult with shared negatives and torch's sparse Adagrad. It does not filter its negatives."""
    tables = [torch.nn.Embedding(rows, DEFAULTS.dimension, sparse=True) for rows in (entities, relations)]
    entity, relation = tables
    torch.nn.init.normal_(entity.weight, std=0.01)
    optimizer = torch.optim.Adagrad([table.weight for table in tables], lr=DEFAULTS.lr)
    for batch in torch.from_numpy(facts)[torch.randperm(len(facts))].split(DEFAULTS.batch_size):
        heads, vectors, tails = entity(batch[:, 0]), relation(batch[:, 1]), entity(batch[:, 2])
        queries, answers = torch.cat([heads * vectors, tails * vectors]), torch.cat([tails, heads])
        wrong = queries @ entity(torch.randint(entities, (DEFAULTS.negatives,))).T
        logits = torch.cat([(queries * answers).sum(1, keepdim=True), wrong], 1)
        loss = functional.cross_entropy(logits, torch.zeros(len(logits), dtype=torch.long))
        (loss + DEFAULTS.l2 * answers.square().sum(1).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()


def rate(name, count, work):
    print(f"{name}: {rate_of(count, work):,.0f} a second", flush=True)


def pykeen_rates(knowledge):
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import DistMult
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    train, test = (torch.from_numpy(knowledge.facts[part]) for part in ("train", "test"))
    few = CoreTriplesFactory(train[::18], len(knowledge.entities), len(knowledge.relations))
    model = DistMult(
        triples_factory=few,
        embedding_dim=DEFAULTS.dimension,
        loss="crossentropy",
        regularizer=None,
        entity_constrainer=None,
    )
    sampling = {"num_negs_per_pos": 2 * DEFAULTS.negatives}
    loop = SLCWATrainingLoop(
        model=model, triples_factory=few, optimizer="adagrad", negative_sampler_kwargs=sampling
    )
    sizes = {"batch_size": DEFAULTS.batch_size, "use_tqdm": False}
    rate("PyKEEN, training triples", few.num_triples, lambda: loop.train(few, 1, **sizes))
    options = {"additional_filter_triples": train, "targets": ["tail"], "batch_size": 8, "use_tqdm": False}
    rate("PyKEEN, ranked facts", 512, lambda: RankBasedEvaluator().evaluate(model, test[:512], **options))


def peers():
    """An epoch of DistMult on Wiki27K, and filtered ranks of its test facts."""
    knowledge = read_wiki27k()
    train, test = knowledge.facts["train"], knowledge.facts["test"]
    unchecked = replace(knowledge, facts=knowledge.facts | {"dev": train[:0]})
    settings, sizes = (
        CompletionSettings("distmult", epochs=1),
        (len(knowledge.entities), len(knowledge.relations)),
    )
    model = train_completion(unchecked, settings)
    known = known_objects(np.concatenate([train, test]))
    for _ in range(3):
        rate("relspace, training triples", len(train), lambda: train_completion(unchecked, settings))
        rate("plain PyTorch, training triples", len(train), lambda: plain_training(train, *sizes))
        rate("relspace, ranked facts", len(test), lambda: filtered_ranks(model.scores, test, known))
    try:
        pykeen_rates(knowledge)
    except ImportError:
        print("PyKEEN is not installed")


def scale(times):
    """One epoch of the whole command on random facts. At 1 they are as many as Wiki27K's."""
    entities, random = 27_000 * int(times), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        words = ["glore", "complete", "--out", f"{folder}/model", "--epochs", "1", "--json"]
        for part, count in ("facts", 75_000 * int(times)), ("dev", 2_000), ("test", 2_000):
            # A few objects are common.
            rows = random.random((count, 3)) ** (1, 1, 4) * (entities, 62, entities)
            np.savetxt(f"{folder}/{part}.tsv", rows, "Q%d\tP%d\tQ%d")
            words += [f"--{part}", f"{folder}/{part}.tsv"]
        seconds, _ = clocked(lambda: relspace(words))
        print(f"{seconds:.1f} s, {peak_resident_bytes() / 2**30:.2f} GiB at most")


if __name__ == "__main__":
    {each.__name__: each for each in (trex, redocred, wiki27k, peers, scale)}[sys.argv[1]](*sys.argv[2:])
