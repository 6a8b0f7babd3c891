"""`relspace doctor`: whether this machine's fast path is right, and how fast it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

import relspace
from relspace.errors import JobError


@dataclass
class DoctorFlags:
    """Check the kernels, DeepSpeed, Ray and FAISS against plain PyTorch, and measure the speed to expect.

    It needs no download. The exit status is 1 if a check fails."""

    json: bool = False
    """Print one JSON object."""


def _machine(report: dict[str, Any]) -> Iterator[str]:
    cpu = report["cpu"]
    yield ", ".join(f"{name} {version}" for name, version in report["versions"].items() if version)
    yield f"cpu: {cpu['name']}, {cpu['cores']} cores, {cpu['memory_gib']} GiB"
    yield f"driver: {report['driver'] or 'none'}"
    for number, gpu in enumerate(report["gpus"]):
        yield f"cuda:{number}: {gpu['name']}, capability {gpu['capability']}, {gpu['memory_gib']} GiB"
    yield ""


def _check(check: dict[str, Any]) -> Iterator[str]:
    status, indent = check["status"].replace("fail", "FAIL"), " " * 17
    yield f"{status}  {check['check']:<11}{check['detail']}"
    yield from (f"{indent}{error:7.2%}  {name}" for name, error in check["errors"].items())
    if check["remedy"]:
        yield f"{indent}remedy: {check['remedy']}"


def _show(report: dict[str, Any]) -> None:
    print(*(_check(report["checks"][-1]) if report["checks"] else _machine(report)), sep="\n", flush=True)


def run(arguments: DoctorFlags) -> None:
    report = relspace.doctor(None if arguments.json else _show)
    if arguments.json:
        print(orjson.dumps(dict(report)).decode())  # which writes an error of NaN as null
    if not report.ok:
        failed = dict.fromkeys(check["check"] for check in report.checks if check["status"] == "fail")
        raise JobError(f"failed: {', '.join(failed)}")
