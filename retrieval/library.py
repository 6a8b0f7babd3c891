"""FAISS, which comes in two packages, of which the user installs one."""

import importlib
from typing import Any

import torch

from relspace.errors import UserError

try:
    # After torch, so that both run on one pool of OpenMP threads. Its type stubs lack most of it.
    faiss: Any = importlib.import_module("faiss")
except ModuleNotFoundError:
    raise UserError("search needs FAISS: run `pip install faiss-cpu`, or `faiss-gpu` with a GPU") from None

__all__ = ["faiss", "has_gpu"]


def has_gpu(device: torch.device) -> bool:
    return device.type == "cuda" and faiss.get_num_gpus() > 0
