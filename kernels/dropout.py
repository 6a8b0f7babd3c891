"""Dropout whose mask is a function of a seed, and its PyTorch twin."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relspace.kernels import dispatch

LEVELS = 2**16
"""Each element draws 16 random bits."""
INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Dropout(NamedTuple):
    rate: float
    seed: Tensor
    """One int64 on the data's device. Kernels read it as they run, so a CUDA graph can get new masks."""


def threshold_of(rate: float) -> int:
    """An element is dropped if its draw is below this."""
    return min(round(rate * LEVELS), LEVELS - 1)


def dropout(x: Tensor, noise: Dropout) -> Tensor:
    """Dropout on a matrix."""
    if noise.rate and dispatch.takes_kernel(x):
        from relspace.kernels.dropout_triton import SeededDropout

        return SeededDropout.apply(x, *noise)
    return dropout_twin(x, noise)


def dropout_twin(x: Tensor, noise: Dropout, stream: int = 0) -> Tensor:
    """Each `stream` has a mask of its own. Off the CPU, and when compiled, torch's generator draws it."""
    if not noise.rate:
        return x
    if not x.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(x, noise.rate)
    # Several times faster than torch's own CPU dropout, which draws one number at a time.
    draws = np.random.SFC64([int(noise.seed), stream]).random_raw(-(-x.numel() // 4)).view(np.uint16)
    # By their bits, since NumPy has no bfloat16.
    scale = x.new_full((), 1 / (1 - noise.rate)).view(INTEGERS[x.element_size()]).numpy()
    factors = (draws[: x.numel()] >= threshold_of(noise.rate)) * scale
    return x * torch.from_numpy(factors).view(x.dtype).view(x.shape)
