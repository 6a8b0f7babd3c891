"""`relspace fewshot`: N-way K-shot episodes, with or without descriptions and episodic training."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import relspace
from relspace.api.episodes import EpisodeSettings
from relspace.apps.fitting import Hardware, keywords
from relspace.apps.output.scores import headline, print_table
from relspace.data.options import ReadOptions
from relspace.errors import UserError
from relspace.model.folder.source import DEFAULT_ENCODER


@dataclass
class FewshotFlags:
    """Score an encoder on episodes: N relations, K examples of each, and one query of each to label."""

    data: list[Path]
    """Labelled files to draw the episodes from."""
    model: str = DEFAULT_ENCODER
    """A model folder, a hub name or a released checkpoint."""
    descriptions: Path | None = None
    """A table or JSON file that gives each label a name and a description, to add to its examples."""
    train: list[Path] = field(default_factory=list)
    """First train on episodes from these files, which should hold other relations than --data."""
    dev: list[Path] = field(default_factory=list)
    """With --train: files whose episodes choose the step to keep."""
    out: Path | None = None
    """With --train: the folder for the trained encoder and its logs."""
    overwrite: bool = False
    """Replace the model in --out, once the new one is trained."""
    json: bool = False
    """Print one JSON object."""
    settings: EpisodeSettings = field(default_factory=EpisodeSettings)
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)


def run(arguments: FewshotFlags) -> None:
    if arguments.train and not arguments.out:
        raise UserError("episodic training needs both --train and --out")
    report = relspace.fewshot(**keywords(arguments))
    if arguments.json:
        print(json.dumps(report))
        return
    others = [(f"P@{report.neighbours}", report.neighbour_precision)] if "neighbours" in report else []
    print_table(("scored by", "percent"), [*report["accuracies"].items(), *others])
    print(f"\n{headline(report)}, on {report.episodes:,} episodes")
