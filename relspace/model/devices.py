"""Where and in what precision a model runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal, cast

import numpy as np

from relspace.errors import UserError
from relspace.runtime.gpus import torch_mismatch, warn_of
from relspace.runtime.lazy import torch, torch_can_wait

Precision = Literal["auto", "bf16", "fp32"]
# A 128-wide model spends its time outside matrix products, and fine-tunes more slowly in bf16 on a CPU.
NARROWEST_CPU_BF16 = 256


class CpuName(str):
    """Stands in for `torch.device("cpu")` where torch is not imported. torch reads it as a name."""

    type = "cpu"


CPU = cast("torch.device", CpuName("cpu"))


def choose_device(name: str | None = None) -> torch.device:
    if name in (None, "cpu") and torch_can_wait():
        return CPU
    if name != "cpu" and (mismatch := torch_mismatch()):
        if name and name.startswith("cuda"):
            raise UserError("; ".join(mismatch))
        warn_of(mismatch)
        name = name or "cpu"
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError
    except RuntimeError:
        raise UserError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"device {name} was asked for, but torch sees {torch.cuda.device_count()} GPUs")
    return device


def driver_version() -> str | None:
    """NVIDIA's, if it is loaded."""
    path = Path("/sys/module/nvidia/version")
    return path.read_text().strip() if path.exists() else None


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that it waits for nothing that the GPU has yet to do."""
    host = torch.tensor(array)
    return (host.pin_memory() if device.type == "cuda" else host).to(device, non_blocking=True)


def download(values: torch.Tensor | np.ndarray, out: np.ndarray) -> Callable[[], object]:
    """Starts the copy to `out`. The function completes it, and waits for no later work of the GPU."""
    if isinstance(values, np.ndarray) or values.is_cpu:
        return lambda: np.copyto(out, values)
    host = torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values, non_blocking=True)
    copied = torch.cuda.current_stream(values.device).record_event()

    def finish() -> None:
        copied.synchronize()
        torch.from_numpy(out).copy_(host)

    return finish


def inference_dtype(precision: Precision, device: torch.device, width: int) -> torch.dtype:
    if precision != "auto":
        return {"bf16": torch.bfloat16, "fp32": torch.float32}[precision]
    if device.type == "cuda":
        quicker = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        quicker = width >= NARROWEST_CPU_BF16 and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if quicker else torch.float32
