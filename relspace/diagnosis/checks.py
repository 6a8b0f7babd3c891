"""The doctor's checks. What could crash runs in a process of its own, so that one fault hides no other."""

import importlib.util
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from relspace.kernels import dispatch
from relspace.model.encoder.verification import TOLERANCES, KernelCase, fault_among, measure_errors
from relspace.pretrain.engine import uses_bf16
from relspace.pretrain.settings import Execution
from relspace.runtime.gpus import faiss_package, installed_gpus, torch_mismatch
from relspace.runtime.isolation import IsolatedError, call_isolated

BERT_BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
MOST_SECONDS = 300
# Two steps of a whole model add up more rounding than one operation does.
STEP_TOLERANCE_FACTOR = 2
LEAST_RECALLS = {"exact": 0.99, "compressed": 0.9}
PRETRAIN_EXTRA = 'for pre-training, run `pip install ".[pretrain]"` in a clone of relspace'
TESTED_VERSIONS = "install the tested versions, with `make setup` in a clone of relspace"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["pass", "fail", "skip"]
    """skip: an optional part is not installed, or the card is too old for it."""
    detail: str
    remedy: str | None = None
    errors: dict[str, float] = field(default_factory=dict)
    """Relative to PyTorch's results in fp32."""


def on_ranks(function: str, count: int, device: str, fault: str | None = None, **keywords: Any) -> Any:
    """What the first of `count` local ranks returns from a function of `rehearsal`."""
    with tempfile.TemporaryDirectory() as folder:
        shared = {"count": count, "meeting": f"{folder}/meeting", "device": device, "fault": fault}
        calls = [{"place": shared | {"rank": rank}, **keywords} for rank in range(count)]
        return call_isolated(f"relspace.diagnosis.rehearsal:{function}", *calls, seconds=MOST_SECONDS)[0]


def _closeness(errors: dict[str, float], dtype: str) -> str:
    return f"in {dtype}, within {max(errors.values()):.2%} of PyTorch in float32"


class Examination:
    """Later checks run as a job would after the earlier ones: without the kernels, if those failed."""

    def __init__(self, machine: dict[str, Any]) -> None:
        self._machine = machine
        self._mismatch = torch_mismatch()
        self._gpus = [] if self._mismatch else [gpu["name"] for gpu in machine["gpus"]]
        self._device = "cuda" if self._gpus else "cpu"
        self._fault: str | None = None
        self._trains = False
        self.speed: dict[str, Any] = dict.fromkeys(("encoding", "pretraining", "pretraining_batch_size"))

    def findings(self) -> Iterator[Finding]:
        if self._mismatch:
            yield Finding("device", "fail", *self._mismatch)
        else:
            where = (
                f"{len(self._gpus)} x {self._gpus[0]}" if self._gpus else "the CPU; there is no GPU to see"
            )
            yield Finding("device", "pass", f"torch computes on {where}")
        # One card of each kind.
        for number in sorted({self._gpus.index(name) for name in self._gpus}):
            yield self._kernels(torch.device("cuda", number))
        if not self._gpus:
            yield self._kernels(torch.device("cpu"))
        yield self._guarded("deepspeed", self._deepspeed, PRETRAIN_EXTRA)
        yield self._guarded("ray", self._ray, PRETRAIN_EXTRA)
        install_faiss = f"for search, run `pip install {faiss_package(installed_gpus())}`"
        yield self._guarded("faiss", self._faiss, install_faiss)
        yield self._guarded("speed", self._speed)

    def _guarded(self, name: str, check: Callable[[], Finding], install: str | None = None) -> Finding:
        if install and importlib.util.find_spec(name) is None:
            return Finding(name, "skip", "not installed", install)
        try:
            return check()
        except IsolatedError as error:
            return Finding(name, "fail", f"the check {error}", _remedy_for(str(error)))

    def _kernels(self, device: torch.device) -> Finding:
        if device.type == "cuda" and not dispatch.has_triton_support(device):
            detail = f"Triton does not support the {self._gpus[device.index]}, so PyTorch's operations run"
            return Finding("kernels", "skip", detail)
        if device.type == "cuda" and (missing := dispatch.missing_tool()):
            cause, _, remedy = missing.partition("; ")
            return Finding("kernels", "fail", cause, remedy)
        hidden, heads, intermediate = BERT_BASE.values()
        dtype = "bfloat16" if uses_bf16(Execution(), device, hidden) else "float32"
        case = KernelCase(str(device), hidden, heads, intermediate, dtype, dtype, True)
        try:
            fault = fault_among(errors := measure_errors(case), case)
        except IsolatedError as error:
            errors, fault = {}, f"their check {error}"
        if fault:
            self._fault = fault
            meanwhile = "; until then, jobs run on PyTorch's operations" * (device.type == "cuda")
            return Finding("kernels", "fail", fault, _remedy_for(fault) + meanwhile, errors)
        what = (
            f"Triton's kernels and the graphed encoder on {device}" if self._gpus else "the CPU's operations"
        )
        return Finding("kernels", "pass", f"{what}, {_closeness(errors, dtype)}", None, errors)

    def _deepspeed(self) -> Finding:
        count = len(self._gpus) or 2
        found = on_ranks("compare", count, self._device, self._fault, sizes=BERT_BASE)
        errors, dtype = found["errors"], found["dtype"]
        for name, error in errors.items():
            if not error <= STEP_TOLERANCE_FACTOR * TOLERANCES[dtype]:
                detail = f"{name} differs from PyTorch's by {error:.1%}"
                return Finding("deepspeed", "fail", detail, TESTED_VERSIONS, errors)
        self._trains = True
        detail = f"two steps on {count} x {self._device}, {_closeness(errors, dtype)}"
        return Finding("deepspeed", "pass", detail, None, errors)

    def _ray(self) -> Finding:
        call_isolated("relspace.diagnosis.libraries:ray_task", {}, seconds=MOST_SECONDS)
        return Finding("ray", "pass", "a private cluster ran a task")

    def _faiss(self) -> Finding:
        wanted = faiss_package(installed_gpus())
        reinstall = f"run `pip uninstall -y faiss-cpu faiss-gpu && pip install {wanted}`"
        if all(self._machine["versions"][package] for package in ("faiss-cpu", "faiss-gpu")):
            return Finding("faiss", "fail", "faiss-cpu and faiss-gpu overwrite each other's files", reinstall)
        (found,) = call_isolated(
            "relspace.diagnosis.libraries:search", {"device": self._device}, seconds=MOST_SECONDS
        )
        detail = (
            f"exact search on the {'GPU' if found['on_gpu'] else 'CPU'} finds {found['exact']:.0%} "
            f"of PyTorch's neighbours, and compressed search {found['compressed']:.0%}"
        )
        if any(found[kind] < least for kind, least in LEAST_RECALLS.items()):
            return Finding("faiss", "fail", detail, reinstall)
        could_gain = self._gpus and not self._machine["versions"][wanted] and not found["on_gpu"]
        return Finding("faiss", "pass", detail, f"to search on the GPU, {reinstall}" if could_gain else None)

    def _speed(self) -> Finding:
        keywords: dict[str, Any] = {"device": self._device, "sizes": BERT_BASE, "fault": self._fault}
        (found,) = call_isolated(
            "relspace.diagnosis.rehearsal:encoding_speed", keywords, seconds=MOST_SECONDS
        )
        self.speed["encoding"] = round(rate := found["sentences_per_second"], 1)
        detail = f"BERT-base encodes {rate:,.0f} sentences/s in {found['form']}"
        if self._trains:
            found = on_ranks("training_speed", len(self._gpus) or 1, **keywords)
            rate, size = found["sentences_per_second"], found["batch_size"]
            self.speed |= {"pretraining": round(rate, 1), "pretraining_batch_size": size}
            detail += f", and pre-trains on {rate:,.0f}/s in steps of {size:,}"
        return Finding("speed", "pass", f"{detail} (32 tokens each, already tokenised)")


def _remedy_for(failure: str) -> str:
    remedies = {
        "libcuda": "set TRITON_LIBCUDA_PATH to the folder of the driver's libcuda.so.1",
        "out of memory": "free the GPU's memory; `nvidia-smi` shows what holds it",
        "status -9": "free some memory: the system ended the process",
        "NCCL": "give a container `--shm-size 1g` or more; if that is not it, try NCCL_P2P_DISABLE=1",
    }
    return next((remedy for sign, remedy in remedies.items() if sign in failure), TESTED_VERSIONS)
