from itertools import repeat

import pytest
import torch

from relspace.errors import JobError
from relspace.finetune.loop import Task, train
from relspace.finetune.optimizers import learning_rate
from relspace.finetune.recipes import Optimization


def descend(settings, steps, loss=lambda weight: (weight**2).sum(), validate=None, weight_decay=0):
    """One weight, which starts at 1."""
    model = torch.nn.ParameterList([torch.ones(1)])
    groups = [{"params": list(model), "weight_decay": weight_decay}]
    check = validate and (lambda: validate(model[0].item()))
    task = Task(model, groups, repeat(None), steps, lambda _: {"loss": loss(model[0])}, lambda _: 1, check)
    return train(task, settings), model[0].item()


def test_the_rate_warms_up_and_decays():
    rates = [learning_rate(Optimization(lr=8, warmup=0.2), step, 10) for step in range(1, 11)]
    assert rates == [4, 8, 8, 7, 6, 5, 4, 3, 2, 1]
    assert learning_rate(Optimization(lr=1, warmup=500), 140, 140) == 0.28


def test_the_best_weights_are_kept():
    settings = Optimization(lr=0.25, optimizer="sgd", warmup=0, decay=False, clip=None)
    assert descend(settings, 5, validate=lambda weight: -abs(weight - 0.25)) == (2, 0.25)


def test_uncorrected_adam_follows_its_formula():
    weight, first, second = 1.0, 0.0, 0.0
    for _ in range(6):
        first, second = 0.9 * first + 0.1 * 2 * weight, 0.999 * second + 0.001 * (2 * weight) ** 2
        weight = weight * (1 - 0.01 * 0.5) - 0.01 * first / (second**0.5 + 0.1)
    others = {"warmup": 0, "decay": False, "clip": None, "epsilon": 0.1}
    assert descend(Optimization(lr=0.01, optimizer="adamw-uncorrected", **others), 6, weight_decay=0.5)[
        1
    ] == pytest.approx(weight)


def test_a_loss_or_a_last_step_that_is_not_finite_stops_the_run():
    with pytest.raises(JobError, match="loss is nan at step 1"):
        descend(Optimization(lr=1), 100, lambda weight: weight.sum() * torch.nan)
    with pytest.raises(JobError, match="weight is nan at step 1"):
        descend(Optimization(lr=1), 1, lambda weight: (weight - 1).sqrt().sum())
