"""Which of the encoder's operations run as Triton kernels, and which as their PyTorch twins."""

import functools
import importlib.util
import logging
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import torch

log = logging.getLogger(__name__)
_faults: list[str] = []


def has_kernels(device: torch.device) -> bool:
    return device.type == "cuda" and fallback_cause(device) is None


def takes_kernel(tensor: torch.Tensor) -> bool:
    """Under `torch.compile` the twin runs, so that the compiler can make a kernel of its own."""
    return not torch.compiler.is_compiling() and has_kernels(tensor.device)


def fallback_cause(device: torch.device) -> str | None:
    """Why this GPU runs the twins, if it does."""
    return _faults[0] if _faults else _unmet_need(device)


def switch_off(cause: str) -> None:
    """For the rest of the process."""
    _faults.append(cause)


def has_triton_support(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device)[0] >= 8


@functools.cache
def _unmet_need(device: torch.device) -> str | None:
    if not has_triton_support(device):
        return "Triton supports NVIDIA's GPUs from Ampere on"
    if missing := missing_tool():
        log.warning("this GPU runs without the fast kernels: %s", missing)
    return missing


def missing_tool() -> str | None:
    """torch brings Triton along, also into images where it cannot build its launcher."""
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed; run `pip install triton`"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs gcc or clang; run `apt-get install gcc`, or the like"
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").is_file():
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-dev"
        return f"Triton needs Python.h; run `apt-get install {package}`, or the like"
    return None
