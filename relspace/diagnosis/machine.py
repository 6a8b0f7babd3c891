"""What is installed, and on which hardware."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil
import torch

from relspace.model.devices import driver_version
from relspace.runtime.gpus import installed_gpus
from relspace.runtime.resources import available_cpus

PACKAGES = ("relspace", "torch", "triton", "transformers", "deepspeed", "ray", "faiss-cpu", "faiss-gpu")


def describe_machine() -> dict[str, Any]:
    versions: dict[str, str | None] = {"python": platform.python_version()} | dict.fromkeys(PACKAGES)
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    installed = installed_gpus()
    usable = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    return {
        "versions": versions | {"torch": str(torch.__version__), "cuda": torch.version.cuda},
        "driver": installed[0].driver if installed else driver_version(),
        "cpu": {
            "name": _processor(),
            "cores": available_cpus(),
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
        },
        "gpus": [
            {
                "name": card.name,
                "capability": f"{card.major}.{card.minor}",
                "memory_gib": round(card.total_memory / 2**30),
            }
            for card in map(torch.cuda.get_device_properties, usable)
        ],
    }


def _processor() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1]
    return platform.machine()
