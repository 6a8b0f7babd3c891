"""The optimisers, and their rates at each step."""

from typing import Any

import torch

from relspace.finetune.recipes import Optimization
from relspace.model.schedule import bias_corrections, share_of_peak


class RowAdagrad(torch.optim.Optimizer):
    """Adagrad with one accumulator a row. A step costs what its rows cost, however long the table."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"eps": 1e-20})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in (each for each in group["params"] if each.grad is not None):
                # A row that a batch uses twice counts as two gradients, which saves sorting them.
                rows, gradients = table.grad._indices()[0], table.grad._values()
                if not (state := self.state[table]):
                    state["squares"] = table.new_full((len(table),), group["eps"])
                squares = torch.linalg.vector_norm(gradients, dim=1).square_() / table.shape[1]
                rates = state["squares"].index_add_(0, rows, squares)[rows].rsqrt_().mul_(-group["lr"])
                table.index_add_(0, rows, gradients * rates[:, None])


def learning_rate(settings: Optimization, step: int, steps: int) -> float:
    warmup = int(settings.warmup * steps if settings.warmup < 1 else settings.warmup)
    return settings.lr * share_of_peak(step, steps, warmup, settings.decay)


def build_optimizers(groups: list[dict[str, Any]], settings: Optimization) -> list[torch.optim.Optimizer]:
    groups = [group | {"full_decay": group["weight_decay"]} for group in groups if group["params"]]
    dense, sparse = ([each for each in groups if each.get("sparse", False) == kind] for kind in (False, True))
    return ([_optimizer(dense, settings)] if dense else []) + ([RowAdagrad(sparse)] if sparse else [])


def _optimizer(groups: list[dict[str, Any]], settings: Optimization) -> torch.optim.Optimizer:
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, fused=True)
    return torch.optim.AdamW(groups, betas=settings.betas, eps=settings.epsilon, fused=True)


def set_rates(optimizer: torch.optim.Optimizer, settings: Optimization, step: int, steps: int) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate(settings, step, steps) * group.get("lr_scale", 1)
        if settings.optimizer == "adamw-uncorrected" and not group.get("sparse"):
            # Settings that cancel AdamW's bias correction exactly.
            first, second = bias_corrections(step, settings.betas)
            group["lr"] *= first / second
            group["eps"], group["weight_decay"] = (
                settings.epsilon / second,
                group["full_decay"] * second / first,
            )
