"""The optimizer step of ZeRO stages 1 and 2, on DeepSpeed's partitions.

DeepSpeed's own step waits for the GPU four times, and passes over each partition five times: to join its
gradients, widen them, clip them, run Adam and round the weights. This one waits for nothing and passes once.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from relspace.kernels.adamw import AdamWState, AdamWStep, adamw_step

GRADIENT_CLIP = 1.0
MOMENTS = ("exp_avg", "exp_avg_sq")


def zero_step(zero: Any, number: int) -> None:
    """Takes the place of `zero.step`, once the gradients are reduced. Steps count from 1."""
    groups = zero.optimizer.param_groups
    gradients = [[each.view(-1) for each in zero.averaged_gradients[group]] for group in range(len(groups))]
    zero._global_grad_norm = norm = _global_norm([each for pieces in gradients for each in pieces])
    clip = ((norm + 1e-6) / GRADIENT_CLIP).clamp(min=1)
    for group, (settings, pieces) in enumerate(zip(groups, gradients, strict=True)):
        master = zero.single_partition_of_fp32_groups[group]
        weights = zero.parallel_partitioned_bit16_groups[group][dist.get_rank()].detach()
        state = (master.detach(), *(zero.optimizer.state[master][moment] for moment in MOMENTS))
        step = AdamWStep(number, settings["lr"], settings["betas"], settings["eps"], settings["weight_decay"])
        start = 0
        for gradient in filter(len, pieces):
            part = slice(start, start := start + len(gradient))
            adamw_step(AdamWState(*(each[part] for each in state)), weights[part], gradient, clip, step)
        zero.averaged_gradients[group] = zero.all_grad_tensors[group] = None
        if dist.get_world_size() > 1:
            dist.all_gather_into_tensor(zero.bit16_groups_flat[group].detach(), weights)
    zero.micro_step_id = -1


def _global_norm(gradients: list[Tensor]) -> Tensor:
    norms = [torch.linalg.vector_norm(each, dtype=torch.float32) for each in gradients]
    squares = torch.stack(norms).square().sum()
    if dist.get_world_size() > 1:
        dist.all_reduce(squares)
    return squares.sqrt()
