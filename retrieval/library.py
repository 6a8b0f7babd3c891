"""FAISS, which comes in two packages, of which the user installs one."""

from __future__ import annotations

import importlib
from typing import Any

from relspace.errors import UserError
from relspace.runtime.lazy import load_torch_threads, torch

load_torch_threads()
try:
    # Its type stubs lack most of it.
    faiss: Any = importlib.import_module("faiss")
except ModuleNotFoundError:
    raise UserError("search needs FAISS: run `pip install faiss-cpu`, or `faiss-gpu` with a GPU") from None

__all__ = ["faiss", "has_gpu"]

# faiss-gpu's wheels have no code for later ones.
NEWEST_CARD = (9, 0)


def has_gpu(device: torch.device) -> bool:
    is_seen = device.type == "cuda" and faiss.get_num_gpus() > 0
    return is_seen and torch.cuda.get_device_capability(device) <= NEWEST_CARD
