"""No kernel is trusted on a GPU until it has matched its twin there.

The comparison runs in a process of its own, since a faulty kernel can crash it or spoil its CUDA state.
Its result is remembered for the card, the driver, the libraries' versions and the kernels' source.
"""

import functools
import hashlib
import json
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import torch

from relspace.kernels import dispatch
from relspace.model.devices import driver_version
from relspace.model.encoder.architecture import Architecture
from relspace.runtime.atomic import atomic_file
from relspace.runtime.isolation import IsolatedError, call_isolated
from relspace.runtime.resources import cache_folder

COMPARISON = "relspace.model.encoder.comparison:compare"
MOST_SECONDS = 600
TOLERANCES = {"float32": 2e-3, "float16": 0.02, "bfloat16": 0.06}
SOURCES = (Path(dispatch.__file__).parent, Path(__file__).parent)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KernelCase:
    """All that decides which kernels are compiled."""

    device: str
    hidden: int
    heads: int
    intermediate: int
    parameter_dtype: str
    compute_dtype: str
    training: bool

    @classmethod
    def of(
        cls,
        model: Architecture,
        device: torch.device,
        dtypes: tuple[torch.dtype, torch.dtype],
        training: bool,
    ) -> "KernelCase":
        parameters, compute = (str(each).removeprefix("torch.") for each in dtypes)
        return cls(str(device), model.hidden, model.heads, model.intermediate, parameters, compute, training)


@functools.cache
def verify(case: KernelCase) -> None:
    """Switches this process to the twins, and says so, if the kernels fail."""
    if fault := kernel_fault(case):
        log.warning("this GPU runs without the fast kernels: %s", fault)
        dispatch.switch_off(fault)


def kernel_fault(case: KernelCase) -> str | None:
    """What is wrong with the kernels, if anything. A crash, whose cause may pass, is not remembered."""
    for covering in (case, replace(case, training=True)):
        with suppress(OSError, ValueError, KeyError):
            fault = json.loads(_record_of(covering).read_bytes())["fault"]
            if fault is None or covering == case:
                return fault
    try:
        return fault_among(measure_errors(case), case)
    except IsolatedError as error:
        return f"their check {error}"


def measure_errors(case: KernelCase) -> dict[str, float]:
    """Each operation's relative error, measured afresh. A GPU's verdict replaces the remembered one."""
    (errors,) = call_isolated(COMPARISON, asdict(case), seconds=MOST_SECONDS)
    if case.device != "cpu":
        with suppress(OSError), atomic_file(_record_of(case)) as record:  # the home folder may be read-only
            record.write_text(json.dumps({"fault": fault_among(errors, case)}))
    return errors


def fault_among(errors: dict[str, float], case: KernelCase) -> str | None:
    for name, error in errors.items():
        if not error <= TOLERANCES[case.compute_dtype]:
            return f"{name} differs from PyTorch's result by {error:.1%}"
    return None


def _record_of(case: KernelCase) -> Path:
    card = replace(case, device=torch.cuda.get_device_name(case.device))
    key = hashlib.sha256(repr((card, driver_version(), torch.__version__, version("triton"))).encode())
    for path in sorted(path for folder in SOURCES for path in folder.glob("*.py")):
        key.update(path.read_bytes())
    return cache_folder() / "kernel-checks" / f"{key.hexdigest()[:32]}.json"
