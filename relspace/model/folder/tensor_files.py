"""Safetensors files, mapped into memory without importing torch."""

from __future__ import annotations

import json
from collections import UserDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from relspace.runtime.lazy import torch

NUMPY_TYPES = {"F32": np.float32, "F16": np.float16, "I64": np.int64}
HEADER_START = 8


class MappedTensors(UserDict[str, Any]):
    """Holds arrays, and gives each as a tensor that shares its memory."""

    def __getitem__(self, name: str) -> torch.Tensor:
        value = self.data[name]
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    def __reduce__(self) -> tuple[type, tuple[dict[str, torch.Tensor]]]:
        return dict, (dict(self),)


def load_tensors(path: Path) -> dict[str, torch.Tensor]:
    """They outlive the file, and a change to them does not reach it."""
    file = np.memmap(path, np.uint8, "c")
    start = HEADER_START + int.from_bytes(file[:HEADER_START].tobytes(), "little")
    header = json.loads(file[HEADER_START:start].tobytes())
    header.pop("__metadata__", None)
    if not all(each["dtype"] in NUMPY_TYPES for each in header.values()):
        from safetensors.torch import load_file

        return load_file(path)
    arrays = {
        name: np.ndarray(each["shape"], NUMPY_TYPES[each["dtype"]], file, start + each["data_offsets"][0])
        for name, each in header.items()
    }
    return cast(dict[str, Any], MappedTensors(arrays))


def array_of(tensors: Mapping[str, torch.Tensor], name: str) -> np.ndarray:
    """Needs torch only for a tensor that is one already. NumPy has no bfloat16, so that is widened."""
    value = tensors.data[name] if isinstance(tensors, MappedTensors) else tensors[name]
    if isinstance(value, np.ndarray):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
