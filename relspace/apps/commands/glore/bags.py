"""`relspace glore bags`: a bag-level extractor from distantly labelled sentences."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from relspace import glore
from relspace.apps.fitting import Hardware, keywords
from relspace.apps.output.bags import plot_rankings, print_ranking_report
from relspace.apps.output.scores import check_plot
from relspace.data.options import ReadOptions
from relspace.glore.bags.options import BagOptions
from relspace.glore.options import DEFAULT_PIPELINE


@dataclass
class GloreBagsFlags:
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


def run(arguments: GloreBagsFlags) -> None:
    check_plot(arguments.plot)
    report = glore.train_bag_model(**keywords(arguments)).report
    assert report
    if arguments.plot:
        plot_rankings(arguments.plot, report.rankings)
    if arguments.json:
        print(json.dumps(report))
        return
    for part in (part for part in ("dev", "test") if part in report):
        print_ranking_report(part, report[part])
    print(f"saved epoch {report.training['kept_epoch']} in {arguments.out}")
