"""Collects each step's figures, and reports them in bunches so that the GPU is seldom waited for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import torch
import torch.distributed as dist

from relspace.errors import JobError
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.settings import Training
from relspace.runtime.progress import Progress
from relspace.runtime.run_log import RunLog


class Reporter:
    def __init__(self, training: Training, log: RunLog | None, progress: Progress | None) -> None:
        self._training, self._log, self._progress = training, log, progress
        self._pending: list[tuple[int, torch.Tensor, dict[str, float]]] = []
        self.last: dict[str, float] = {}

    def add(self, step: int, own_losses: torch.Tensor, figures: dict[str, float]) -> None:
        self._pending.append((step, own_losses, figures))

    def sync(self) -> None:
        """A checkpoint must not reach the disk before the rows that lead up to it."""
        if self._log:
            self._log.sync()

    def flush(self, **scores: float) -> None:
        """All ranks call it, and all stop if a loss was not finite. `scores` join the last row."""
        losses = torch.stack([losses for _, losses, _ in self._pending])
        dist.all_reduce(losses)
        self._pending[-1][2].update(scores)
        for (step, _, figures), (pair_loss, mlm_loss) in zip(self._pending, losses.tolist(), strict=True):
            row = {"loss": pair_loss + mlm_loss, "cp_loss": pair_loss, "mlm_loss": mlm_loss, **figures}
            for name in ("cp_loss", "mlm_loss", "grad_norm"):
                if not math.isfinite(row[name]):
                    raise JobError(
                        f"{name} is not finite ({row[name]}) at step {step}, so all ranks stopped and "
                        "nothing was saved from that step on; try a lower --lr with a new --out"
                    )
            if self._log and self._progress:
                self._log.write(step, **row)
                self._progress.advance(units=self._training.sentences, loss=row["loss"])
            self.last = row
        self._pending.clear()


@contextmanager
def reporting(run: Path, training: Training, done: int, ranks: Ranks, terminal: TextIO) -> Iterator[Reporter]:
    if not ranks.is_main:
        yield Reporter(training, None, None)
        return
    with RunLog(run, done) as log, Progress("step", training.steps, done=done, stream=terminal) as progress:
        yield Reporter(training, log, progress)
