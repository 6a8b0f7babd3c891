"""Where and in what precision a model runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from relspace.errors import UserError

Precision = Literal["auto", "bf16", "fp32"]
# A 128-wide model spends its time outside matrix products, and fine-tunes more slowly in bf16 on a CPU.
NARROWEST_CPU_BF16 = 256


def choose_device(name: str | None = None) -> torch.device:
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


def download(tensor: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Queues the copy to the host. The function waits for it, but not for work that was queued later."""
    if tensor.is_cpu:
        return lambda: tensor
    host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor, non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> torch.Tensor:
        copied.synchronize()
        return host

    return wait


def inference_dtype(precision: Precision, device: torch.device, width: int) -> torch.dtype:
    if precision != "auto":
        return {"bf16": torch.bfloat16, "fp32": torch.float32}[precision]
    if device.type == "cuda":
        quicker = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        quicker = width >= NARROWEST_CPU_BF16 and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if quicker else torch.float32
