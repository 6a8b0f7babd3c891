"""Reports each step's figures one step late, so that the GPU always has work while they are awaited."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

import torch
import torch.distributed as dist

from relspace.errors import JobError
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.settings import Training
from relspace.runtime.progress import Progress
from relspace.runtime.run_log import RunLog


class _StepRecord(NamedTuple):
    step: int
    values: torch.Tensor
    """The two losses and the gradient's norm, on the host once `arrival` has passed."""
    arrival: torch.cuda.Event | None
    figures: dict[str, float]


class Reporter:
    def __init__(self, training: Training, log: RunLog | None, progress: Progress | None) -> None:
        self._training, self._log, self._progress = training, log, progress
        self._pending: _StepRecord | None = None
        self._clock = time.monotonic()
        self.last: dict[str, float] = {}

    def add(
        self, step: int, losses: torch.Tensor, norm: torch.Tensor, figures: dict[str, float], waited: float
    ) -> None:
        """All ranks call it, each with its own terms of the losses. It reports the step before."""
        if dist.get_world_size() > 1:
            dist.all_reduce(losses)
        values = torch.cat([losses, norm.view(1)]).to("cpu", non_blocking=True)
        arrival = torch.cuda.current_stream().record_event() if losses.is_cuda else None
        self.flush()
        seconds, self._clock = time.monotonic() - self._clock, time.monotonic()
        speed = {"sentences_per_second": self._training.sentences / seconds, "data_wait": waited / seconds}
        self._pending = _StepRecord(step, values, arrival, figures | speed)

    def sync(self) -> None:
        """A checkpoint must not reach the disk before the rows that lead up to it."""
        if self._log:
            self._log.sync()

    def flush(self, **scores: float) -> None:
        """All ranks call it, and all stop if a loss was not finite. `scores` join the row."""
        if not self._pending:
            return
        (step, values, arrival, figures), self._pending = self._pending, None
        if arrival and not arrival.query():
            arrival.synchronize()
        pair_loss, mlm_loss, norm = values.tolist()
        row = {"cp_loss": pair_loss, "mlm_loss": mlm_loss, "grad_norm": norm}
        for name, value in row.items():
            if not math.isfinite(value):
                raise JobError(
                    f"{name} is not finite ({value}) at step {step}, so all ranks stopped and "
                    "nothing was saved from that step on; try a lower --lr with a new --out"
                )
        self.last = {"loss": pair_loss + mlm_loss} | row | figures | scores
        if self._log and self._progress:
            self._log.write(step, **self.last)
            self._progress.advance(units=self._training.sentences, loss=self.last["loss"])


@contextmanager
def reporting(run: Path, training: Training, done: int, ranks: Ranks, terminal: TextIO) -> Iterator[Reporter]:
    if not ranks.is_main:
        yield Reporter(training, None, None)
        return
    with RunLog(run, done) as log, Progress("step", training.steps, done=done, stream=terminal) as progress:
        yield Reporter(training, log, progress)
