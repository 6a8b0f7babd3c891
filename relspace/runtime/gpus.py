"""The machine's NVIDIA GPUs as their driver sees them, and the build of torch that suits them.

It needs only the standard library, since `make setup` asks before anything is installed.
"""

import functools
import logging
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

TORCH_INDEXES = "https://download.pytorch.org/whl"
# The first driver of each major CUDA version. It also runs that version's later minor ones.
FIRST_DRIVERS = {12: 525, 13: 580}
OLDEST_CARD_OF_CUDA_13 = (7, 5)
NEWEST_CARD_OF_CU126 = (9, 0)
SECONDS_TO_ANSWER = 60


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    driver: str

    @property
    def driver_branch(self) -> int:
        return int(self.driver.partition(".")[0])


def installed_gpus() -> list[Gpu]:
    """Empty without a working driver. A very old one does not tell the capability, which is then 0.0."""
    cards = [line.rsplit(", ", 1) for line in _query("name,driver_version")]
    capabilities = (_query("compute_cap") if cards else []) or ["0.0"] * len(cards)
    return [
        Gpu(name, divmod(int(each.replace(".", "")), 10), driver)
        for (name, driver), each in zip(cards, capabilities, strict=True)
    ]


def _query(fields: str) -> list[str]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=SECONDS_TO_ANSWER)
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.splitlines()


def torch_build(gpus: list[Gpu]) -> str | None:
    """The name of the index of torch that runs on all of them, or None if the driver is too old for any."""
    if not gpus:
        return "cpu"
    driver, capabilities = gpus[0].driver_branch, [gpu.capability for gpu in gpus]
    if driver >= FIRST_DRIVERS[13] and min(capabilities) >= OLDEST_CARD_OF_CUDA_13:
        return "cu130"
    return "cu126" if driver >= FIRST_DRIVERS[12] and max(capabilities) <= NEWEST_CARD_OF_CU126 else None


def faiss_package(gpus: list[Gpu]) -> str:
    return "faiss-gpu" if gpus and platform.machine() == "x86_64" else "faiss-cpu"


def driver_remedy(gpus: list[Gpu]) -> str:
    return f"update NVIDIA's driver from {gpus[0].driver} to {FIRST_DRIVERS[13]} or newer"


@functools.cache
def torch_mismatch() -> tuple[str, str] | None:
    """Why the installed torch cannot compute on this machine's GPUs, if it cannot, and the remedy."""
    import torch

    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or torch.version.hip:
        return None
    name, cuda, cause = f"torch {torch.__version__}", torch.version.cuda, None
    with suppress(RuntimeError):  # DeepSpeed's launcher makes torch call a GPU available without opening it
        if torch.cuda.is_available():
            built = [int(each) for each in re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))]
            if torch.cuda.get_device_capability() >= divmod(min(built, default=0), 10):
                return None
            cause = f"{name} has no code for the {torch.cuda.get_device_name()}"
    if not (gpus := installed_gpus()):
        return None
    if not cuda:
        cause = f"{name} is built without CUDA, so it cannot use the {gpus[0].name}"
    elif gpus[0].driver_branch < (needed := FIRST_DRIVERS.get(int(cuda.partition(".")[0]), 0)):
        cause = f"{name} needs driver {needed} or newer, and this machine has {gpus[0].driver}"
    if not cause:
        return f"{name} cannot open the {gpus[0].name}", "check that CUDA_VISIBLE_DEVICES names it"
    if not (build := torch_build(gpus)):
        return cause, driver_remedy(gpus)
    pinned = f"torch=={torch.__version__.partition('+')[0]}+{build}"
    return cause, f"run `pip install {pinned} --index-url {TORCH_INDEXES}/{build}`"


@functools.cache
def warn_of(mismatch: tuple[str, str]) -> None:
    """Once a process."""
    logging.getLogger(__name__).warning("running on the CPU: %s; %s", *mismatch)


if __name__ == "__main__":
    if suited := torch_build(cards := installed_gpus()):
        print(suited)
    else:
        print(f"for the {cards[0].name}, {driver_remedy(cards)}", file=sys.stderr)
