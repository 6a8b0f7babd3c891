"""Clipping, AdamW and the rounding of the new weights in one operation, and its PyTorch twin."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from relspace.kernels import dispatch


class AdamWStep(NamedTuple):
    number: int
    """Counts from 1."""
    lr: float
    betas: tuple[float, float]
    eps: float
    weight_decay: float


class AdamWState(NamedTuple):
    """Flat float32 tensors of one length."""

    master: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


def adamw_step(state: AdamWState, weights: Tensor, gradient: Tensor, clip: Tensor, step: AdamWStep) -> None:
    """Follows `gradient / clip`, and writes the new master weights to `weights`. It may spoil `gradient`."""
    if dispatch.takes_kernel(weights):
        from relspace.kernels.adamw_triton import fused_adamw_step

        fused_adamw_step(state, weights, gradient, clip, step)
    else:
        adamw_step_twin(state, weights, gradient, clip, step)


@torch.no_grad()
def adamw_step_twin(
    state: AdamWState, weights: Tensor, gradient: Tensor, clip: Tensor, step: AdamWStep
) -> None:
    adamw(
        [state.master], [gradient.float()], [state.exp_avg], [state.exp_avg_sq], [],
        [state.master.new_full((), step.number - 1)], fused=True, grad_scale=clip, amsgrad=False,
        beta1=step.betas[0], beta2=step.betas[1], lr=step.lr, weight_decay=step.weight_decay, eps=step.eps,
        maximize=False,
    )  # fmt: skip
    weights.copy_(state.master)
