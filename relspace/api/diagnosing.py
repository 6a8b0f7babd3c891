"""Checking a machine."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from relspace.runtime.result import Result


def doctor(on_progress: Callable[[dict[str, Any]], None] | None = None) -> Result:
    """Check this machine's fast path against plain PyTorch, and measure its speed. It needs no download.

    Args:
        on_progress: Is given the report so far: first with the machine alone, then after each check.

    Returns:
        `ok`; the `versions`, `driver`, `cpu` and `gpus`; the `speed` of BERT-base in sentences a second; and
        the `checks`, each with a `status` (pass, fail or skip), a `detail` and perhaps a `remedy`.

    Example:
        >>> relspace.doctor().ok
        True
    """
    from relspace.diagnosis.checks import Examination
    from relspace.diagnosis.machine import describe_machine

    tell = on_progress or (lambda _: None)
    report: dict[str, Any] = describe_machine() | {"checks": []}
    tell(report)
    examination = Examination(report)
    for finding in examination.findings():
        report["checks"].append(asdict(finding))
        tell(report)
    ok = all(check["status"] != "fail" for check in report["checks"])
    return Result({"ok": ok, **report, "speed": examination.speed})
