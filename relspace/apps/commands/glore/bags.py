"""`relspace glore bags`: a bag-level extractor from distantly labelled sentences."""

import json
import shlex
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from relspace.apps.fitting import Hardware, check_files, note_shared
from relspace.apps.output.bags import plot_rankings, print_ranking_report, ranking_report
from relspace.apps.output.scores import check_plot
from relspace.data.files import quote
from relspace.data.folders import check_exists
from relspace.data.options import ReadOptions
from relspace.errors import UserError, check_seed
from relspace.glore.bags.options import BagOptions
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.model.folder.source import check_model
from relspace.runtime.atomic import check_output_folder

if TYPE_CHECKING:
    from relspace.data.instance import Instance
    from relspace.glore.bags.data import Bags
    from relspace.glore.bags.scores import Labels
    from relspace.glore.encoder.model import PathEncoder


@dataclass
class Arguments:
    """Train PCNN+ATT, or the same attention over an encoder, on each entity pair's bag of sentences."""

    train: list[Path]
    """Labelled files. Rows with the same ids, or else names, form a bag."""
    out: Path
    """The new model folder."""
    dev: list[Path] = field(default_factory=list)
    """Labelled files that choose the epoch and fit the merge. By default up to a tenth of --train."""
    test: list[Path] = field(default_factory=list)
    """Labelled files to score on. They choose nothing."""
    model: str | None = None
    """An encoder in place of the PCNN: a model folder, a hub name or a released checkpoint."""
    learn_paths: bool = False
    """Add the path embedding, from a small path encoder that is trained here, without dev and test pairs."""
    corpus: list[Path] = field(default_factory=list)
    """More labelled files for --learn-paths to count."""
    paths: Path | None = None
    """Add the embedding of a folder from `relspace glore train`, which must not have counted dev or test."""
    plot: Path | None = None
    """Draw the precision-recall curves of --test, or else of dev, in this .png, .svg or .pdf file."""
    spacy: str = DEFAULT_PIPELINE
    """For paths: the spaCy pipeline that parses the rows that have no parse."""
    seed: int = 42
    """Of the weights, the batches and dropout."""
    json: bool = False
    """Print one JSON object."""
    training: BagOptions = field(default_factory=BagOptions)
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)


def check(arguments: Arguments) -> None:
    if not arguments.train:
        raise UserError("--train needs a file")
    if arguments.paths and arguments.learn_paths:
        raise UserError("give --paths or --learn-paths, not both")
    if arguments.corpus and not arguments.learn_paths:
        raise UserError("--corpus needs --learn-paths")
    if arguments.paths and not arguments.dev:
        raise UserError("--paths needs --dev, with pairs that the path encoder has not counted")
    arguments.training.recipe(pcnn=arguments.model is None)
    check_seed(arguments.seed)
    check_plot(arguments.plot)
    check_output_folder(arguments.out)
    check_files(
        arguments.train, arguments.dev, arguments.test, arguments.corpus, arguments.training.word_vectors
    )
    check_exists(arguments.paths)
    if arguments.model:
        check_model(arguments.model)


def read_parts(arguments: Arguments) -> tuple["Bags", "Bags", "Bags", int]:
    """The training, dev and test bags, and how many training bags were left out because they would leak."""
    from relspace.data.reading import read_every_row, read_instances
    from relspace.glore.bags.data import Bags

    with_paths = arguments.learn_paths or arguments.paths is not None
    everything, dev, test = (
        Bags.of(read(files, arguments.read, labelled=True) if files else (), with_paths, arguments.spacy)
        for read, files in (
            (read_instances, arguments.train),
            (read_every_row, arguments.dev),
            (read_every_row, arguments.test),
        )
    )
    note_shared(test.sentences, dev=dev.sentences)
    bags = everything.apart_from(dev.sentences + test.sentences)
    if left_out := len(everything) - len(bags):
        note = (
            f"{left_out:,} of {len(everything):,} training bags share a pair or a sentence with dev or test"
        )
        if not len(bags):
            raise UserError(f"{note}, so nothing is left to train on")
        print(f"left out: {note}", file=sys.stderr)
    if not len(dev):
        from relspace.glore.bags.training import hold_out

        bags, dev = hold_out(bags, arguments.seed)
    return bags, dev, test, left_out


def check_uncounted(arguments: Arguments, encoder: "PathEncoder", held_out: list["Instance"]) -> None:
    counted = encoder.counted(held_out)
    if counted is None:
        print(f"not checked for dev and test pairs: {arguments.paths} lists no pairs", file=sys.stderr)
    elif counted.any():
        row, files = held_out[counted.argmax()], shlex.join(map(str, arguments.dev + arguments.test))
        raise UserError(
            f"the path encoder in {arguments.paths} counted the entity pairs of {counted.sum():,} dev or "
            f"test rows, such as {quote(row.name(row.head))} and {quote(row.name(row.tail))}; use "
            f"--learn-paths, or make another with `relspace glore count --data CORPUS --exclude {files} "
            "--out GRAPH` and `relspace glore train --graph GRAPH --out FOLDER`"
        )


def path_encoder(
    arguments: Arguments, bags: "Bags", labels: "Labels", held_out: list["Instance"]
) -> "PathEncoder | None":
    from relspace.data.reading import read_instances
    from relspace.glore.bags.paths import learn_paths
    from relspace.glore.encoder.model import PathEncoder
    from relspace.glore.graph.stored import NONE, PathGraph

    device, corpus = arguments.hardware.device, None
    if arguments.paths:
        encoder = PathEncoder.load(arguments.paths, device)
        check_uncounted(arguments, encoder, held_out)
        return encoder
    if not arguments.learn_paths:
        return None
    if arguments.corpus:
        # A corpus need not have the label for no relation, so that is renamed here and not named below.
        rows = (
            replace(row, labels=tuple(NONE if each == labels.no_relation else each for each in row.labels))
            for row in read_instances(arguments.corpus, arguments.read, labelled=True)
        )
        corpus = PathGraph.of(rows, exclude=held_out, pipeline=arguments.spacy)
    return learn_paths(bags, labels, corpus, arguments.seed, device)


def run(arguments: Arguments) -> None:
    check(arguments)
    bags, dev, test, left_out = read_parts(arguments)

    from relspace.glore.bags.training import BagJob, labels_of, train_bags
    from relspace.model.folder.stored import load_model

    where, no_relation = arguments.hardware, arguments.read.no_relation
    parts = {name: part for name, part in (("dev", dev), ("test", test)) if len(part)}
    labels = labels_of(bags, no_relation)
    if not arguments.dev and dev.label_names.isdisjoint(labels.relations):
        raise UserError("too few pairs have a relation to hold some out; give --dev, or more data")
    gold = {name: labels.gold(part, what=f"{name} pair") for name, part in parts.items()}
    encoder = load_model(arguments.model) if arguments.model else None
    paths = path_encoder(arguments, bags, labels, dev.sentences + test.sentences)
    job = BagJob(
        encoder, arguments.training, paths, no_relation, where.device, where.precision, arguments.spacy
    )
    model = train_bags(job, bags, dev, arguments.seed)
    model.save(arguments.out)
    if encoder and (seen := int(model.seen.has_seen_sentence(test.sentences).sum())):
        print(f"overlap: {seen:,} test rows have a sentence that --model was trained on", file=sys.stderr)

    rankings = {name: model.score(part).rankings(gold[name]) for name, part in parts.items()}
    reports = {name: ranking_report(rankings[name], len(part)) for name, part in parts.items()}
    last = [*parts][-1]
    if arguments.plot:
        plot_rankings(arguments.plot, rankings[last])
    if arguments.json:
        headline = {"metric": "AUC", "score": reports[last]["score"], "out": str(arguments.out)}
        print(json.dumps(headline | reports | {"left_out": left_out, "training": model.training}))
        return
    for name, report in reports.items():
        print_ranking_report(name, report)
    print(f"saved epoch {model.training['kept_epoch']} in {arguments.out}")
