"""A run's figures: `metrics.jsonl`, TensorBoard events and a loss plot."""

import json
import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Self

from relspace.runtime.atomic import atomic_file

METRICS = "metrics.jsonl"


class RunLog:
    """Rows after `resumed_step` are dropped, since those steps are about to run again."""

    def __init__(self, folder: Path, resumed_step: int = 0) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._folder = folder
        kept = list(takewhile(lambda row: row["step"] <= resumed_step, read_metrics(folder)))
        with atomic_file(folder / METRICS) as partial:
            partial.write_text("".join(json.dumps(row) + "\n" for row in kept))
        self._lines = (folder / METRICS).open("a")
        self._events = SummaryWriter(str(folder / "tensorboard"), purge_step=resumed_step + 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._events.close()
        self._lines.close()
        if error_type is None:
            plot_losses(self._folder)

    def sync(self) -> None:
        os.fsync(self._lines.fileno())

    def write(self, step: int, **figures: float) -> None:
        self._lines.write(json.dumps({"step": step, **figures}) + "\n")
        self._lines.flush()
        for name, value in figures.items():
            self._events.add_scalar(name, value, step)


def read_metrics(folder: Path) -> list[dict[str, float]]:
    path = folder / METRICS
    if not path.exists():
        return []
    rows = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # a kill or a lost node can leave a broken row
            rows.append(json.loads(line))
    return rows


def plot_losses(folder: Path) -> None:
    from matplotlib.figure import Figure

    rows = read_metrics(folder)
    if not rows:
        return
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name in (name for name in rows[0] if name.endswith("loss")):
        points = [(row["step"], row[name]) for row in rows if name in row]
        axes.plot(*zip(*points, strict=True), label=name, linewidth=1)
    axes.set(xlabel="step", ylabel="loss")
    axes.grid(alpha=0.3)
    axes.legend()
    with atomic_file(folder / "loss.png") as partial:
        figure.savefig(partial, dpi=120)
