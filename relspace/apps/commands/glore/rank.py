"""`relspace glore rank`: the most likely facts of a file, by a bag-level extractor."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from relspace.apps.fitting import check_files
from relspace.apps.output.bags import plot_rankings, print_ranking_report, ranking_report
from relspace.apps.output.scores import Report, check_plot
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.finetune.recipes import check_positive
from relspace.glore.folders import BAG_MODEL
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.runtime.terminal import without_controls

OVERLAPS = {
    "training_sentence": "a text of the training data",
    "training_entity_pair": "an entity pair of the training data",
    "dev_sentence": "a text of the dev data, which chose the model",
    "counted_entity_pair": "an entity pair that the path encoder counted",
}


@dataclass
class Arguments:
    """Rank every (entity pair, relation) of some files, and score the ranking if they are labelled."""

    model: Path
    """A folder from `relspace glore bags`."""
    data: list[Path]
    """Files of sentences with two entities. Rows with the same ids, or else names, form a bag."""
    k: Annotated[int, tyro.conf.arg(aliases=["-k"])] = 20
    """How many facts to print, each with its best sentence."""
    plot: Path | None = None
    """Draw the precision-recall curves in this .png, .svg or .pdf file. Needs labels."""
    spacy: str | None = None
    """For a model with paths: the spaCy pipeline for rows without a parse. By default that of training."""
    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    json: bool = False
    """Print one JSON object."""
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: Arguments) -> None:
    if not arguments.data:
        raise UserError("--data needs a file")
    check_positive(k=arguments.k)
    check_plot(arguments.plot)
    check_files(arguments.data)
    manifest = BAG_MODEL.read(arguments.model)

    from relspace.data.reading import read_every_row
    from relspace.glore.bags.data import Bags

    rows = read_every_row(arguments.data, arguments.read, labelled=arguments.plot is not None)
    bags = Bags.of(
        rows, bool(manifest.get("paths")), arguments.spacy or manifest.get("spacy", DEFAULT_PIPELINE)
    )

    from relspace.data.json_lines import to_record
    from relspace.glore.bags.model import BagModel

    model, gold = BagModel.load(arguments.model, arguments.device), None
    try:
        gold = model.labels.gold(bags, arguments.read.no_relation) if bags.label_names else None
    except UserError as error:
        if arguments.plot:
            raise
        print(f"not scored: {error}", file=sys.stderr)
    scores = model.score(bags)
    report: Report = {"bags": len(bags)}
    if gold:
        rankings = scores.rankings(gold)
        overlap = model.overlap(bags.sentences)
        report = ranking_report(rankings, len(bags)) | {"overlap": {name: overlap[name] for name in OVERLAPS}}
        if arguments.plot:
            plot_rankings(arguments.plot, rankings)
    facts = scores.best(arguments.k)
    if arguments.json:
        records = [
            to_record(fact.sentence)
            | {"relation": fact.relation, "score": round(fact.score, 6), "sentences": fact.sentences}
            | ({"gold": bags.labels[fact.bag]} if gold else {})
            for fact in facts
        ]
        print(json.dumps(report | {"facts": records}))
        return
    for fact in facts:
        sentence = fact.sentence
        verdict = "" if not gold else "true  " if fact.relation in bags.labels[fact.bag] else "false "
        triple = " | ".join([sentence.name(sentence.head), fact.relation, sentence.name(sentence.tail)])
        print(
            f"{fact.score:.3f} {verdict}{without_controls(triple)}\n      {without_controls(sentence.text)}"
        )
    if gold:
        print_ranking_report("\nscores", report)
        for name, what in OVERLAPS.items():
            if overlap[name]:
                print(f"overlap: {overlap[name]:,} sentences have {what}")
