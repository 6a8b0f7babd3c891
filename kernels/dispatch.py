"""Which of the encoder's operations run as Triton kernels, and which as their PyTorch twins."""

import functools
import importlib.util

import torch


@functools.cache
def has_kernels(device: torch.device) -> bool:
    """Triton supports NVIDIA's GPUs from Ampere on."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device)[0] >= 8
        and importlib.util.find_spec("triton") is not None
    )


def takes_kernel(tensor: torch.Tensor) -> bool:
    """Under `torch.compile` the twin runs, so that the compiler can make a kernel of its own."""
    return not torch.compiler.is_compiling() and has_kernels(tensor.device)
