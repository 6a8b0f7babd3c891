"""`torch`, imported at its first use. That takes most of a second, and an int8 model can do without it."""

import ctypes
import functools
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

__all__ = ["load_torch_threads", "torch", "torch_can_wait"]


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


def load_torch_threads() -> None:
    """Loads torch's OpenMP, so that a library that is imported next shares its pool of threads."""
    spec = importlib.util.find_spec("torch") if torch_can_wait() else None
    if bundled := spec and spec.origin and next(Path(spec.origin).parent.glob("lib/libgomp*"), None):
        ctypes.CDLL(str(bundled), ctypes.RTLD_GLOBAL)
    else:
        importlib.import_module("torch")


@functools.cache
def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's
    return True
