"""Training a bag-level extractor without a leak, and ranking facts with it."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relspace.data.files import quote
from relspace.data.inputs import Data, paths_in
from relspace.data.instance import Instance
from relspace.data.json_lines import to_record
from relspace.data.labels import OFF, check_spellings, choose_no_relation
from relspace.data.options import ReadOptions
from relspace.data.reading import read_every_row, read_instances
from relspace.errors import UserError, check_positive, check_seed, flag, wording
from relspace.finetune.overlap import note_overlap, note_shared
from relspace.glore.bags.options import BagOptions
from relspace.glore.folders import BAG_MODEL
from relspace.glore.jobs.paths import check_stored, opened_encoder
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.model.folder.argument import Model, check_model_argument, stored_model
from relspace.runtime.arguments import check_inputs, check_new_folder, given, require, take, take_all
from relspace.runtime.result import Result

if TYPE_CHECKING:
    from relspace.glore.bags.data import Bags
    from relspace.glore.bags.model import BagModel
    from relspace.glore.bags.scores import BagLabels
    from relspace.glore.encoder.model import PathEncoder
    from relspace.glore.graph.stored import PathGraph
    from relspace.metrics.ranking import Ranking
    from relspace.model.devices import Precision

OVERLAPS = ("training_sentence", "training_entity_pair", "dev_sentence", "counted_entity_pair")

log = logging.getLogger(__name__)


def _ranking_report(rankings: Mapping[str, Ranking], bags: int) -> dict[str, Any]:
    """The headline `score` is the last system's."""
    last = [*rankings.values()][-1]
    systems = {name: ranking.figures() for name, ranking in rankings.items()}
    return {"metric": "AUC", "score": last.auc, "bags": bags, "gold_facts": last.facts, "systems": systems}


def _read_parts(
    parts: dict[str, Data | None], read: ReadOptions, with_paths: bool, spacy: str, seed: int
) -> tuple[Bags, Bags, Bags, int]:
    """The training, dev and test bags, and how many training bags were left out because they would leak."""
    from relspace.glore.bags.data import Bags

    found = {}
    for name, data in parts.items():
        reader = read_instances if name == "train" else read_every_row
        found[name] = Bags.of(
            reader(data, read, labelled=True, name=name) if given(data) else (), with_paths, spacy
        )
    check_spellings(**{flag(name): sorted(bags.label_names) for name, bags in found.items()})
    everything, dev, test = found.values()
    note_shared(test.sentences, "scored", dev=dev.sentences)
    bags = everything.apart_from(dev.sentences + test.sentences)
    if left_out := len(everything) - len(bags):
        note = (
            f"{left_out:,} of {len(everything):,} training bags share a pair or a sentence with dev or test"
        )
        if not len(bags):
            raise UserError(f"{note}, so nothing is left to train on")
        log.warning(f"left out: {note}")
    if not len(dev):
        from relspace.glore.bags.training import hold_out

        bags, dev = hold_out(bags, seed)
    return bags, dev, test, left_out


def _check_uncounted(encoder: PathEncoder, held_out: list[Instance], files: list[Path]) -> None:
    counted = encoder.counted(held_out)
    if counted is None:
        log.warning("not checked for dev and test pairs: the path encoder lists no pairs")
    elif counted.any():
        row = held_out[counted.argmax()]
        another = wording(
            f"`relspace glore count --data CORPUS --exclude {shlex.join(map(str, files))} --out GRAPH` and "
            "`relspace glore train --graph GRAPH --out FOLDER`",
            "train_path_encoder(count_paths(corpus, exclude=[dev, test]))",
        )
        raise UserError(
            f"the path encoder counted the entity pairs of {counted.sum():,} dev or test rows, such as "
            f"{quote(row.name(row.head))} and {quote(row.name(row.tail))}; "
            f"use {flag('learn_paths', True)}, or make another with {another}"
        )


def _corpus_graph(
    corpus: Data, read: ReadOptions, labels: BagLabels, held_out: list[Instance], spacy: str
) -> PathGraph:
    from relspace.glore.graph.stored import NONE, PathGraph

    # A corpus need not have the label for no relation, so that is renamed here and not named below.
    rows = (
        replace(row, labels=tuple(NONE if each == labels.no_relation else each for each in row.labels))
        for row in read_instances(corpus, read, labelled=True, name="corpus")
    )
    return PathGraph.of(
        rows, exclude=held_out, pipeline=spacy, no_relation=OFF if read.no_relation == OFF else None
    )


def train_bag_model(
    train: Data,
    model: Model | None = None,
    *,
    dev: Data | None = None,
    test: Data | None = None,
    learn_paths: bool = False,
    corpus: Data | None = None,
    paths: PathEncoder | str | Path | None = None,
    out: str | Path | None = None,
    spacy: str = DEFAULT_PIPELINE,
    seed: int = 42,
    device: str | None = None,
    precision: Precision = "auto",
    **options: Any,
) -> BagModel:
    """Train PCNN+ATT, or the same attention over an encoder, on each entity pair's bag of sentences.

    Args:
        train: Labelled rows: a path, dicts, a DataFrame or a Dataset. Bags that would leak are left out.
        model: An encoder in place of the PCNN: a folder, a hub name or a loaded model.
        dev: Rows that choose the epoch and fit the merge. By default up to a tenth of `train`.
        test: Rows to score on. They choose nothing.
        learn_paths: Add the path embedding, from a small path encoder that is trained here.
        corpus: More labelled rows for `learn_paths` to count.
        paths: Add the embedding of this path encoder, which must not have counted `dev` or `test`.
        out: A new folder to save the model in; its `save` can do that later.
        spacy: For paths: the pipeline that parses the rows that have no parse.
        seed, device, precision: As for `relspace.train_classifier`.
        **options: The fields of `BagOptions` (`epochs`, `bag_size`, ...) and of `ReadOptions`.

    Returns:
        The model. Its `report` has the scores, and `report.rankings` the curves on `test`, or else on dev.

    Example:
        >>> model = relspace.glore.train_bag_model("train.jsonl", test="test.jsonl", learn_paths=True)
        >>> model.report.score, model.rank(["<e1>Ada</e1> was born in <e2>Velmora</e2>."], count=3)
    """
    training, read = take(BagOptions, options), take_all(ReadOptions, options, BagOptions)
    require(train=train)
    if paths is not None and learn_paths:
        raise UserError(f"give {flag('paths')} or {flag('learn_paths')}, not both")
    if given(corpus) and not learn_paths:
        raise UserError(f"{flag('corpus')} needs {flag('learn_paths', True)}")
    if paths is not None and not given(dev):
        raise UserError(
            f"{flag('paths')} needs {flag('dev')}, with pairs that the path encoder has not counted"
        )
    training.recipe(pcnn=model is None)
    check_seed(seed)
    check_new_folder(out)
    check_inputs(train, dev, test, corpus, training.word_vectors)
    check_stored(paths)
    if model is not None:
        check_model_argument(model)
    data, with_paths = {"train": train, "dev": dev, "test": test}, learn_paths or paths is not None
    bags, dev_bags, test_bags, left_out = _read_parts(data, read, with_paths, spacy, seed)

    from relspace.glore.bags.paths import learn_path_encoder
    from relspace.glore.bags.training import BagJob, labels_of, train_bags

    choose_no_relation(bags.label_names, read.no_relation)
    parts = {name: part for name, part in (("dev", dev_bags), ("test", test_bags)) if len(part)}
    labels, held_out = labels_of(bags, read.no_relation), dev_bags.sentences + test_bags.sentences
    if not given(dev) and dev_bags.label_names.isdisjoint(labels.relations):
        raise UserError(f"too few pairs have a relation to hold some out; give {flag('dev')}, or more data")
    gold = {name: labels.gold(part, what=f"{name} pair") for name, part in parts.items()}
    encoder, path_encoder = None if model is None else stored_model(model), None
    if paths is not None:
        _check_uncounted(
            path_encoder := opened_encoder(paths, device), held_out, paths_in(dev) + paths_in(test)
        )
    elif learn_paths:
        graph = _corpus_graph(corpus, read, labels, held_out, spacy) if given(corpus) else None
        path_encoder = learn_path_encoder(bags, labels, graph, seed, device)
    job = BagJob(encoder, training, path_encoder, read.no_relation, device, precision, spacy)
    trained = train_bags(job, bags, dev_bags, seed)
    if out is not None:
        trained.save(out)
    if encoder:
        shared = int(trained.seen.has_seen_sentence(test_bags.sentences).sum())
        note_overlap(shared, test_bags.sentences, "scored", f"sentence that {flag('model')} was trained on")
    rankings = {name: trained.score(part).rankings(gold[name]) for name, part in parts.items()}
    reports, last = (
        {name: _ranking_report(rankings[name], len(part)) for name, part in parts.items()},
        [*parts][-1],
    )
    report = {"metric": "AUC", "score": reports[last]["score"], "out": out and str(out), **reports}
    trained.report = Result(
        report | {"left_out": left_out, "training": trained.training}, rankings=rankings[last]
    )
    return trained


def rank_facts(
    model: BagModel | str | Path,
    data: Data,
    *,
    k: int = 20,
    spacy: str | None = None,
    device: str | None = None,
    **options: Any,
) -> Result:
    """Rank every (entity pair, relation) of some rows, and score the ranking if they are labelled.

    Args:
        model: A bag-level extractor, or its folder.
        data: A path, marked texts, dicts, a DataFrame or a Dataset.
        k: How many facts to give.
        spacy: For a model with paths: the pipeline for rows without a parse. By default that of training.
        device: As for `relspace.load`.
        **options: The fields of `ReadOptions`.

    Returns:
        `facts`, each a record of its best sentence. For labelled rows also `score`, `systems` and `overlap`,
        and the curves in the attribute `rankings`, which is otherwise None.

    Example:
        >>> pandas.DataFrame(relspace.glore.rank_facts("bags", "new.jsonl", k=100).facts)
    """
    read = take_all(ReadOptions, options)
    require(data=data)
    check_positive(k=k)
    check_inputs(data)
    if isinstance(model, str | Path):
        manifest = BAG_MODEL.read(Path(model))
        with_paths, pipeline = manifest.get("paths"), manifest.get("spacy", DEFAULT_PIPELINE)
    else:
        with_paths, pipeline = model.paths, model.pipeline
    from relspace.glore.bags.data import Bags

    bags = Bags.of(read_every_row(data, read, labelled=False), bool(with_paths), spacy or pipeline)
    from relspace.glore.bags.model import BagModel

    model, gold, rankings = model if isinstance(model, BagModel) else BagModel.load(model, device), None, None
    try:
        gold = model.labels.gold(bags, read.no_relation) if bags.label_names else None
    except UserError as error:
        log.warning(f"not scored: {error}")
    scores, report = model.score(bags), dict[str, Any](bags=len(bags))
    if gold:
        rankings, overlap = scores.rankings(gold), model.overlap(bags.sentences)
        report = _ranking_report(rankings, len(bags)) | {
            "overlap": {name: overlap[name] for name in OVERLAPS}
        }
    facts = [
        to_record(fact.sentence)
        | {"relation": fact.relation, "score": round(fact.score, 6), "sentences": fact.sentences}
        | ({"gold": list(bags.labels[fact.bag])} if gold else {})
        for fact in scores.best(k)
    ]
    return Result(report | {"facts": facts}, rankings=rankings)
