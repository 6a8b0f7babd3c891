"""Which of the encoder's operations run as Triton kernels, and which as their PyTorch twins."""

import functools
import importlib.util
import os
import shutil
import warnings

import torch


@functools.cache
def has_kernels(device: torch.device) -> bool:
    """Triton supports NVIDIA's GPUs from Ampere on."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < 8:
        return False
    if importlib.util.find_spec("triton") is None:
        return False
    if os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"):
        return True
    # torch brings Triton along, also into images that have no compiler.
    warnings.warn("Triton needs gcc or clang, so relspace runs without its fast kernels", stacklevel=1)
    return False


def takes_kernel(tensor: torch.Tensor) -> bool:
    """Under `torch.compile` the twin runs, so that the compiler can make a kernel of its own."""
    return not torch.compiler.is_compiling() and has_kernels(tensor.device)
