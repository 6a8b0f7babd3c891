"""The flags and the start-up that the commands which train a classifier share."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from relspace.data.options import ReadOptions
from relspace.errors import UserError, check_seed
from relspace.finetune.recipes import MethodOptions, check_positive
from relspace.model.folder.source import check_model

if TYPE_CHECKING:
    from relspace.data.instance import Instance
    from relspace.finetune.supervised import Job

MetricFlag = Literal["accuracy", "micro-f1", "macro-f1", "semeval"] | None


@dataclass(frozen=True)
class Hardware:
    """Where the model runs."""

    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto trains and encodes in bf16 where that is quicker, and classifies in fp32."""


def check_files(*paths: Path | list[Path] | None) -> None:
    from relspace.data.reading import check_readable

    check_readable([path for each in paths if each for path in (each if isinstance(each, list) else [each])])


def read_labelled(paths: list[Path], options: ReadOptions, scored: bool = True) -> list["Instance"]:
    """Only a file that is not `scored` may lose its bad rows."""
    from relspace.data.reading import read_every_row, read_instances

    return (
        list((read_every_row if scored else read_instances)(paths, options, labelled=True)) if paths else []
    )


def note_shared(scored: Sequence["Instance"], **others: Sequence["Instance"]) -> None:
    """Says so if sentences that are scored also train or choose the model."""
    from relspace.data.identity import sentence_key

    keys = [sentence_key(each.text) for each in scored]
    for name, rows in others.items():
        known = {sentence_key(each.text) for each in rows} if keys else set()
        _note_overlap([key in known for key in keys], f"{name} sentence")


def _note_overlap(shared: list[bool], what: str) -> None:
    if any(shared):
        print(f"overlap: {sum(shared):,} of {len(shared):,} scored rows have a {what}", file=sys.stderr)


def print_trigger_source(report: dict[str, Any]) -> None:
    if source := report.get("trigger_source"):
        print(f"triggers: {source}")


@dataclass(kw_only=True)
class Fitting:
    model: str | None = None
    """A model folder, a hub name or a released checkpoint. The CNN needs none."""
    dev: list[Path] = field(default_factory=list)
    """Labelled files that choose the epoch and any threshold, and calibrate the scores."""
    test: list[Path] = field(default_factory=list)
    """Labelled files to score on. They choose nothing."""
    descriptions: Path | None = None
    """A table or JSON file that gives each label a name and a description."""
    seed: int = 42
    """The first seed."""
    seeds: int = 1
    """How many seeds to run. Scores are their median."""
    metric: MetricFlag = None
    """By default what the field uses for such labels."""
    json: bool = False
    """Print one JSON object."""
    method: MethodOptions = field(default_factory=MethodOptions)
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    def start(
        self, train: list[Path], folded: bool = False
    ) -> tuple["Job", list["Instance"], list["Instance"]]:
        """The job, its training rows and its test rows. Every file is read before any slow import.

        `folded` training rows are scored too."""
        from relspace.data.descriptions import match_descriptions, read_descriptions

        recipe = self.method.resolve()
        check_positive(seeds=self.seeds)
        check_seed(self.seed)
        if (self.model is None) != (recipe.name == "cnn"):
            raise UserError("the CNN takes no --model" if self.model else "--model is required")
        check_files(train, self.dev, self.test, self.descriptions, recipe.word_vectors)
        if self.model:
            check_model(self.model)
        rows = read_labelled(train, self.read, scored=folded)
        dev, test = read_labelled(self.dev, self.read), read_labelled(self.test, self.read)
        scored = rows if folded else test
        note_shared(scored, training=() if folded else rows, dev=dev)
        described = read_descriptions(self.descriptions) if self.descriptions else {}
        described = match_descriptions(
            described, (label for each in rows or dev + test for label in each.labels)
        )

        from relspace.finetune.seen import Seen
        from relspace.finetune.supervised import Job
        from relspace.metrics.classification import no_relation_alias
        from relspace.model.folder.stored import load_model

        trained = {label for each in rows for label in each.labels} | {self.read.no_relation or ""}
        for part in (dev, test):
            found = {label for each in part for label in each.labels}
            if alias := no_relation_alias(found, trained, self.read.no_relation):
                for each in part:
                    each.labels = tuple(alias.get(label, label) for label in each.labels)
        model, where = load_model(self.model) if self.model else None, self.hardware
        if model and (seen := Seen.among(model.head_weights)):
            _note_overlap(seen.has_seen_sentence(scored).tolist(), "sentence that --model was trained on")
        job = Job(
            model, recipe, dev, described, self.read.no_relation, self.metric, where.device, where.precision
        )
        return job, rows, test


@dataclass(kw_only=True)
class Folding(Fitting):
    data: list[Path]
    """Labelled files."""
    folds: int = 5
    """Without --test, the number of folds. An entity pair stays in one fold."""

    def __post_init__(self) -> None:
        if self.folds < 2 or not self.data:
            raise UserError("--folds must be at least 2" if self.data else "--data needs a file")
