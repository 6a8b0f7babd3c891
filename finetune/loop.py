"""The one training loop. It knows nothing of what a batch or a model is."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from relspace.errors import JobError, flag
from relspace.finetune.optimizers import build_optimizers, learning_rate, set_rates
from relspace.finetune.recipes import Optimization
from relspace.runtime.progress import Progress

Batch = TypeVar("Batch")

# Reading a loss waits for the GPU, so losses are read in bulk.
STEPS_BETWEEN_READS = 10


class Log(Protocol):
    def write(self, step: int, **figures: float) -> None: ...


@dataclass(frozen=True)
class Task(Generic[Batch]):
    model: nn.Module
    parameter_groups: list[dict[str, Any]]
    """A group with `"sparse": True` holds tables with sparse gradients, and is given to `RowAdagrad`."""
    batches: Iterable[Batch]
    steps: int
    losses: Callable[[Batch], dict[str, Tensor]]
    """`loss` is minimised; the other entries are only logged."""
    size: Callable[[Batch], int]
    """Sentences in a batch, or whatever `unit` names."""
    validate: Callable[[], float] | None = None
    """A score to maximise. The model ends with the weights that scored best."""
    validate_every: int = 1
    patience: int | None = None
    """Stop after this many validations in a row below the best."""
    unit: str = "sentences"


def shuffled_batches(count: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Row numbers without end. An epoch's batches differ in size by one row at most."""
    random = np.random.default_rng(seed)
    while True:
        yield from np.array_split(random.permutation(count), math.ceil(count / size))


def train(task: Task[Batch], settings: Optimization, log: Log | None = None, title: str = "finetune") -> int:
    """Returns the step whose weights the model has."""
    optimizers, parameters = build_optimizers(task.parameter_groups, settings), list(task.model.parameters())
    unread: list[tuple[int, int, dict[str, Tensor]]] = []
    best_score, best_step, best_weights = -math.inf, task.steps, None
    task.model.train()
    with Progress(title, task.steps, rate_unit=task.unit) as progress:
        for step, batch in zip(range(1, task.steps + 1), task.batches, strict=False):
            losses = task.losses(batch)
            losses["loss"].backward()
            if settings.clip:
                nn.utils.clip_grad_norm_(parameters, settings.clip)
            for optimizer in optimizers:
                set_rates(optimizer, settings, step, task.steps)
                optimizer.step()
                optimizer.zero_grad()
            unread.append((step, task.size(batch), {name: each.detach() for name, each in losses.items()}))

            due = task.validate is not None and (step % task.validate_every == 0 or step == task.steps)
            if not (due or step == task.steps or len(unread) == STEPS_BETWEEN_READS):
                continue
            rows = [(number, size, _finite(number, losses)) for number, size, losses in unread]
            unread.clear()
            if due or step == task.steps:
                _finite(
                    step, {"largest weight": torch.stack([p.detach().abs().max() for p in parameters]).max()}
                )
            if due and task.validate:
                task.model.eval()
                rows[-1][2]["dev_score"] = score = task.validate()
                task.model.train()
                if score >= best_score:  # of equals, the later has had more training
                    best_score, best_step = score, step
                    best_weights = {
                        name: each.to("cpu", copy=True) for name, each in task.model.state_dict().items()
                    }
            for number, size, figures in rows:
                progress.advance(1, units=size, **figures)
                if log:
                    log.write(number, **figures, lr=learning_rate(settings, number, task.steps))
            if due and task.patience and step - best_step >= task.patience * task.validate_every:
                break
    if best_weights:
        task.model.load_state_dict(best_weights)
    task.model.eval()
    return best_step


def _finite(step: int, tensors: dict[str, Tensor]) -> dict[str, float]:
    figures = {name: float(each) for name, each in tensors.items()}
    for name, value in figures.items():
        if not math.isfinite(value):
            cause = f"the {name} is {value} at step {step}"
            raise JobError(f"{cause}, so no model was saved; try a lower {flag('lr')}")
    return figures
