"""Few-shot scoring."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from relspace.api.inputs import labels_in, read_labelled
from relspace.data.descriptions import match_descriptions, read_descriptions
from relspace.data.inputs import Data
from relspace.data.labels import choose_no_relation, no_relation_label
from relspace.data.options import ReadOptions
from relspace.errors import UserError, check_positive, check_seed, flag
from relspace.finetune.overlap import note_shared
from relspace.finetune.run_folder import LOG_ENTRIES, check_run_folder, place_model, run_folder
from relspace.model.folder.argument import Model, check_model_argument, stored_model
from relspace.model.folder.source import DEFAULT_ENCODER
from relspace.model.inputs.forms import FormName
from relspace.runtime.arguments import check_inputs, given, require, take, take_all
from relspace.runtime.result import Result
from relspace.runtime.run_log import RunLog

MOST_EPISODES = 1_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EpisodeSettings:
    """The episodes, and any training on them."""

    ways: int = 5
    """Relations an episode."""
    shots: int = 1
    """Examples a relation. 0 classifies by the descriptions alone."""
    episodes: int = 2000
    """How many episodes to score."""
    similarity: Literal["cosine", "dot", "centred"] = "cosine"
    """centred is the cosine about the mean sentence."""
    neighbours: int | None = None
    """Also report the share of each sentence's K nearest others that have its relation (P@K)."""
    marking: FormName | None = None
    """By default the model's own."""
    steps: int = 10_000
    """For training: steps of four episodes."""
    lr: float | None = None
    """For training: by default 2e-5, times 768 / the encoder's width."""
    seed: int = 0
    """Of the episodes, and of training."""

    def __post_init__(self) -> None:
        check_positive(episodes=self.episodes, neighbours=self.neighbours, steps=self.steps, lr=self.lr)
        check_seed(self.seed)
        if self.ways < 2 or self.shots < 0 or self.episodes > MOST_EPISODES:
            raise UserError(
                f"{flag('ways')} must be at least 2, {flag('shots')} at least 0, "
                f"and {flag('episodes')} at most {MOST_EPISODES:,}"
            )

    def check_with(self, descriptions: bool, train: bool, for_training: bool) -> None:
        if not self.shots and (train or not descriptions):
            raise UserError(f"{flag('shots', 0)} needs {flag('descriptions')}, and takes no {flag('train')}")
        if descriptions and (self.similarity == "dot" or self.marking not in (None, "C+M", "OnlyC")):
            raise UserError(f"{flag('descriptions')} needs a cosine similarity, and the marking C+M or OnlyC")
        if (for_training or self.lr) and not train:
            raise UserError(f"{flag('dev')}, {flag('lr')} and {flag('out')} need {flag('train')}")


def fewshot(
    data: Data,
    model: Model = DEFAULT_ENCODER,
    *,
    descriptions: Data | None = None,
    train: Data | None = None,
    dev: Data | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: Literal["auto", "bf16", "fp32"] = "auto",
    **options: Any,
) -> Result:
    """Score an encoder on episodes: N relations, K examples of each, and one query of each to label.

    Args:
        data: Labelled rows to draw the episodes from: a path, dicts, a DataFrame or a Dataset.
        model: The encoder: a folder, a hub name or a loaded model.
        descriptions: A name and a description for each label, to add to its examples.
        train: First train on episodes from these rows, which should hold other relations than `data`.
        dev: Rows whose episodes choose the training step to keep.
        out: A folder for the trained encoder and its logs.
        overwrite: Replace the model in `out`, once the new one is trained.
        device, precision: As for `load`.
        **options: `ways` (5), `shots` (1), `episodes` (2,000) and the other fields of `EpisodeSettings`, and
            those of `ReadOptions`.

    Returns:
        `metric`, `score` and its `interval`, the other `accuracies`, and the rows that were `left_out`.
        The attribute `model` is the encoder that was scored.

    Example:
        >>> relspace.fewshot("val_wiki.json", "run/model", ways=5, shots=1).score
    """
    settings, read = take(EpisodeSettings, options), take_all(ReadOptions, options, EpisodeSettings)
    settings.check_with(given(descriptions), given(train), given(dev) or out is not None)
    require(data=data)
    if out is not None:
        check_run_folder(Path(out), overwrite)
    check_inputs(data, train, dev)
    check_model_argument(model)
    rows, train_rows, dev_rows = read_labelled(read, unscored="train", data=data, train=train, dev=dev)
    choose_no_relation(labels_in(rows, train_rows, dev_rows), read.no_relation)
    note_shared(rows, "scored", training=train_rows, dev=dev_rows)
    note_shared(dev_rows, "dev", training=train_rows)
    described = read_descriptions(descriptions, encoding=read.encoding) if given(descriptions) else {}

    from relspace.finetune.classifier import SavableModel
    from relspace.finetune.fewshot.episodes import Episodes, score_episodes, train_on_episodes
    from relspace.model.inputs.styling import check_typed, restyle

    parts = {}
    for name, part in (("data", rows), ("train", train_rows), ("dev", dev_rows)):
        if part:
            no_relation = read.no_relation or no_relation_label(labels_in(part))
            parts[name] = Episodes.of(part, settings.ways, settings.shots, no_relation)
            if left_out := parts[name].describe_left_out():
                log.warning(f"left out of the {len(part):,} rows of {flag(name)}: {left_out}")
    episodes = parts["data"]
    if (settings.neighbours or 0) >= len(episodes.rows):
        raise UserError(
            f"{flag('neighbours')} must be below the data's {len(episodes.rows):,} usable sentences"
        )
    if described := match_descriptions(described, episodes.labels):
        episodes.check_described(described)
    stored = stored_model(model)
    if settings.marking:
        stored = restyle(stored, settings.marking, train_rows or rows)
    if (style := stored.vocabulary.marking.style) and style.typed:
        check_typed([*rows, *train_rows, *dev_rows], style.name)
    if train_rows:
        with ExitStack() as stack:
            claim = run_log = None
            if out is not None:
                (claim := stack.enter_context(run_folder(Path(out), overwrite))).reserve(*LOG_ENTRIES)
                run_log = stack.enter_context(RunLog(Path(out)))
            how = settings.steps, settings.lr, settings.similarity, settings.seed, device, precision
            stored = train_on_episodes(stored, parts["train"], parts.get("dev"), *how, run_log)
            if claim:
                place_model(stored, claim)
    encoder, drawn = SavableModel(stored, device, precision), episodes.draw(settings.episodes, settings.seed)
    report = score_episodes(
        encoder, stored, episodes, drawn, described, settings.similarity, settings.neighbours
    )
    if seen := report["trained_relations"]:
        log.warning(f"the model was trained on {len(seen)} of these relations, so this is no few-shot score")
    return Result(report, model=encoder)
