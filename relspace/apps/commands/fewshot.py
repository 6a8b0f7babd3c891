"""`relspace fewshot`: N-way K-shot episodes, with or without descriptions and episodic training."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from relspace.apps.fitting import Hardware, check_files, note_shared, read_labelled
from relspace.apps.output.scores import Report, headline, print_table
from relspace.data.options import ReadOptions
from relspace.errors import UserError, check_seed
from relspace.finetune.recipes import check_positive
from relspace.model.folder.source import check_model
from relspace.model.inputs.forms import FormName

if TYPE_CHECKING:
    from relspace.data.instance import Instance
    from relspace.finetune.fewshot.episodes import Episodes
    from relspace.model.folder.stored import StoredModel

MOST_EPISODES = 1_000_000


@dataclass
class Arguments:
    """Score an encoder on episodes: N relations, K examples of each, and one query of each to label."""

    model: str
    """A model folder, a hub name or a released checkpoint."""
    data: list[Path]
    """Labelled files to draw the episodes from."""
    ways: int = 5
    """Relations an episode."""
    shots: int = 1
    """Examples a relation. 0 classifies by --descriptions alone."""
    episodes: int = 2000
    """How many episodes to score."""
    similarity: Literal["cosine", "dot", "centred"] = "cosine"
    """centred is the cosine about the mean sentence."""
    descriptions: Path | None = None
    """A table or JSON file that gives each label a name and a description, to add to its examples."""
    neighbours: int | None = None
    """Also report the share of each sentence's K nearest others that have its relation (P@K)."""
    marking: FormName | None = None
    """By default the model's own."""
    train: list[Path] = field(default_factory=list)
    """First train on episodes from these files, which should hold other relations than --data."""
    dev: list[Path] = field(default_factory=list)
    """With --train: files whose episodes choose the step to keep."""
    steps: int = 10_000
    """With --train: steps of four episodes."""
    lr: float | None = None
    """With --train: by default 2e-5, times 768 / the encoder's width."""
    out: Path | None = None
    """With --train: the folder for the trained encoder and its logs."""
    seed: int = 0
    """Of the episodes, and of training."""
    json: bool = False
    """Print one JSON object."""
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)


def _check(arguments: Arguments) -> None:
    from relspace.finetune.run_folder import check_run_folder

    check_positive(
        episodes=arguments.episodes, neighbours=arguments.neighbours, steps=arguments.steps, lr=arguments.lr
    )
    check_seed(arguments.seed)
    if arguments.ways < 2 or arguments.shots < 0 or arguments.episodes > MOST_EPISODES:
        raise UserError(
            f"--ways must be at least 2, --shots at least 0, and --episodes at most {MOST_EPISODES:,}"
        )
    if not arguments.shots and (arguments.train or not arguments.descriptions):
        raise UserError("--shots 0 needs --descriptions, and takes no --train")
    if arguments.descriptions and (
        arguments.similarity == "dot" or arguments.marking not in (None, "C+M", "OnlyC")
    ):
        raise UserError("--descriptions needs a cosine similarity, and the marking C+M or OnlyC")
    if bool(arguments.train) != bool(arguments.out) or (
        (arguments.dev or arguments.lr) and not arguments.train
    ):
        raise UserError("episodic training needs both --train and --out")
    if arguments.out:
        check_run_folder(arguments.out)
    check_files(arguments.data, arguments.train, arguments.dev, arguments.descriptions)
    check_model(arguments.model)


def _trained(
    arguments: Arguments, model: "StoredModel", train: "Episodes", dev: "Episodes | None"
) -> "StoredModel":
    from relspace.finetune.fewshot.episodes import train_on_episodes
    from relspace.finetune.run_folder import LOG_ENTRIES, place_model, run_folder
    from relspace.runtime.run_log import RunLog

    assert arguments.out
    settings = arguments.steps, arguments.lr, arguments.similarity, arguments.seed
    with run_folder(arguments.out) as claim:
        claim.reserve(*LOG_ENTRIES)
        with RunLog(arguments.out) as log:
            where = arguments.hardware
            model = train_on_episodes(model, train, dev, *settings, where.device, where.precision, log)
        place_model(model, claim)
    return model


def _score(
    arguments: Arguments, model: "StoredModel", episodes: "Episodes", described: dict[str, "Instance"]
) -> Report:
    from relspace.finetune.fewshot.episodes import frozen_accuracies, trained_relations
    from relspace.model.relation_model import RelationModel

    encoder = RelationModel(model, arguments.hardware.device, arguments.hardware.precision)
    drawn, centre = episodes.draw(arguments.episodes, arguments.seed), arguments.similarity == "centred"
    found, precision = frozen_accuracies(
        encoder, model.centres, episodes, drawn, described, centre, arguments.neighbours
    )
    chosen = (
        "zero-shot" if not arguments.shots else "with descriptions" if described else arguments.similarity
    )
    score, doubt = 100 * found[chosen].mean(), 196 * found[chosen].std() / arguments.episodes**0.5
    report = {
        "metric": f"{arguments.ways}-way {arguments.shots}-shot accuracy, {chosen}",
        "score": score,
        "interval": [max(0.0, score - doubt), min(100.0, score + doubt)],
        "episodes": arguments.episodes,
        "accuracies": {name: 100 * each.mean() for name, each in found.items()},
        "trained_relations": trained_relations(model, episodes),
    }
    return report | (
        {"neighbours": arguments.neighbours, "neighbour_precision": precision} if arguments.neighbours else {}
    )


def run(arguments: Arguments) -> None:
    from relspace.data.descriptions import match_descriptions, read_descriptions
    from relspace.data.labels import no_relation_label

    _check(arguments)
    rows, dev = read_labelled(arguments.data, arguments.read), read_labelled(arguments.dev, arguments.read)
    train = read_labelled(arguments.train, arguments.read, scored=False)
    no_relation_label(
        (label for each in rows + train + dev for label in each.labels), arguments.read.no_relation
    )
    note_shared(rows, dev=dev)
    described = read_descriptions(arguments.descriptions) if arguments.descriptions else {}

    from relspace.finetune.fewshot.episodes import Episodes
    from relspace.model.folder.stored import load_model
    from relspace.model.inputs.styling import check_typed, restyle

    shape = arguments.ways, arguments.shots, arguments.read.no_relation
    episodes = Episodes.of(rows, *shape)
    if (arguments.neighbours or 0) >= len(episodes.rows):
        raise UserError(f"--neighbours must be below the data's {len(episodes.rows):,} usable sentences")
    if described := match_descriptions(described, episodes.labels):
        episodes.check_described(described)
    model = load_model(arguments.model)
    if arguments.marking:
        model = restyle(model, arguments.marking, train or rows)
    if (style := model.vocabulary.marking.style) and style.typed:
        check_typed([*rows, *train, *dev], style.name)
    if train:
        model = _trained(
            arguments, model, Episodes.of(train, *shape), Episodes.of(dev, *shape) if dev else None
        )
    report = _score(arguments, model, episodes, described)
    if seen := report["trained_relations"]:
        print(
            f"the model was trained on {len(seen)} of these relations, so this is no few-shot score",
            file=sys.stderr,
        )
    if arguments.json:
        print(json.dumps(report))
        return
    others = [(f"P@{arguments.neighbours}", report["neighbour_precision"])] if arguments.neighbours else []
    print_table(("scored by", "percent"), [*report["accuracies"].items(), *others])
    print(f"\n{headline(report)}, on {arguments.episodes:,} episodes")
