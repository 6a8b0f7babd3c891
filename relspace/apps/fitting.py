"""The flags that several commands share, and how flags become a function's keywords."""

from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from relspace.data.options import ReadOptions
from relspace.finetune.recipes import Recipe
from relspace.model.folder.source import DEFAULT_ENCODER

MetricFlag = Literal["accuracy", "micro-f1", "macro-f1", "semeval"] | None
FOR_PRINTING = ("json", "plot")


def keywords(arguments: Any, *omitted: str) -> dict[str, Any]:
    """Every flag by its name, from whichever group it is in."""
    found: dict[str, Any] = {}
    for name in (each.name for each in fields(arguments) if each.name not in (*FOR_PRINTING, *omitted)):
        value = getattr(arguments, name)
        found |= keywords(value, *omitted) if is_dataclass(value) else {name: value}
    return found


@dataclass(frozen=True)
class Hardware:
    """Where the model runs."""

    device: str | None = None
    """cpu, cuda or cuda:N. By default the GPU, if there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto trains in bf16 where that is quicker, and runs in the quickest type that keeps the answers."""


@dataclass(kw_only=True)
class Fitting:
    model: str = DEFAULT_ENCODER
    """A model folder, a hub name or a released checkpoint. The CNN takes none."""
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
    method: Recipe = field(default_factory=Recipe)
    hardware: Hardware = field(default_factory=Hardware)
    read: ReadOptions = field(default_factory=ReadOptions)


@dataclass(kw_only=True)
class Folding(Fitting):
    data: list[Path]
    """Labelled files."""
    folds: int = 5
    """Without --test, the number of folds. An entity pair stays in one fold."""
