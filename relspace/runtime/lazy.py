"""`torch`, imported at its first use. That takes most of a second, and an int8 model can do without it."""

import ctypes
import functools
import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

__all__ = ["torch", "torch_can_wait"]


class LazyTorch:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("torch"), name)


if TYPE_CHECKING:
    import torch
else:
    torch = LazyTorch()


def torch_can_wait() -> bool:
    """Whether it is not yet imported, and would certainly find no GPU."""
    return "torch" not in sys.modules and sys.platform == "linux" and not _has_gpu_driver()


@functools.cache
def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's
    return True
