"""`relspace glore rank`: the most likely facts of a file, by a bag-level extractor."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from relspace import glore
from relspace.apps.fitting import keywords
from relspace.apps.output.bags import plot_rankings, print_ranking_report
from relspace.apps.output.scores import check_plot
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.runtime.terminal import without_controls

OVERLAPS = {
    "training_sentence": "a text of the training data",
    "training_entity_pair": "an entity pair of the training data",
    "dev_sentence": "a text of the dev data, which chose the model",
    "counted_entity_pair": "an entity pair that the path encoder counted",
}


@dataclass
class GloreRankFlags:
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


def run(arguments: GloreRankFlags) -> None:
    check_plot(arguments.plot)
    report = glore.rank_facts(**keywords(arguments))
    if arguments.plot:
        if not report.rankings:
            raise UserError("--plot needs a label on every row, and relations that the model has")
        plot_rankings(arguments.plot, report.rankings)
    if arguments.json:
        print(json.dumps(report))
        return
    for fact in report.facts:
        verdict = "" if "gold" not in fact else "true  " if fact["relation"] in fact["gold"] else "false "
        triple = without_controls(" | ".join([fact["h"]["name"], fact["relation"], fact["t"]["name"]]))
        print(f"{fact['score']:.3f} {verdict}{triple}\n      {without_controls(fact['text'])}")
    if report.rankings:
        print_ranking_report("\nscores", report)
        for name, count in report.overlap.items():
            if count:
                print(f"overlap: {count:,} sentences have {OVERLAPS[name]}")
