"""What a row measured, as JSON and as a table."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from rich import box
from rich.console import Console
from rich.table import Table

from relspace.runtime.atomic import atomic_file

OURS, OUT_OF_MEMORY = "relspace", "out of memory"


@dataclass
class Outcome:
    name: str = ""
    seconds: float | None = None
    """The median, for one piece of the row's work."""
    rounds: int | None = None
    rate: float | None = None
    start_up: float | None = None
    peak_bytes: int | None = None
    share_of_limit: float | None = None
    difference: float | None = None
    """From the reference, by the row's measure."""
    ratio: float | None = None
    """How many times as fast relspace is."""
    target: float | None = None
    notes: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass
class Check:
    what: str
    value: float
    bound: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound


@dataclass
class Report:
    name: str
    title: str = ""
    unit: str = "sentences"
    measure: str = ""
    """What a result's `difference` is."""
    tolerance: float = math.inf
    results: list[Outcome] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    """FLOP/s of a large matrix product, by data type."""
    error: str | None = None

    def add(self, result: Outcome) -> None:
        self.results.append(result)
        ours = next((each.rate for each in self.results if each.name == OURS), None)
        for each in self.results:
            if ours and each.rate and each.name != OURS:
                each.ratio = ours / each.rate

    def failures(self) -> list[str]:
        """What crashed or computed something else. A missed target, or a peer without memory, is neither."""
        found = [self.error] if self.error else []
        for each in self.results:
            if each.error and (each.error != OUT_OF_MEMORY or each.name.startswith(OURS)):
                found.append(f"{each.name}: {each.error}")
            elif each.difference is not None and not each.difference <= self.tolerance:
                found.append(f"{each.name} differs by {each.difference:.2g}, more than {self.tolerance:.2g}")
        return found

    def write(self, path: Path) -> None:
        with atomic_file(path) as partial:
            partial.write_text(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        results, checks = [Outcome(**each) for each in fields["results"]], fields["checks"]
        return cls(**fields | {"results": results, "checks": [Check(**each) for each in checks]})


def show(report: Report, console: Console) -> None:
    console.print(f"\n{report.name}: {report.title}", style="bold")
    headings = [
        "median",
        f"{report.unit}/s",
        "ratio",
        "target",
        "of limit",
        "peak MiB",
        "start-up",
        "differs",
    ]
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for each in report.results:
        table.add_row(each.name, *_cells(each))
    if report.results:
        console.print(table)
    lines = [f"{each.name}: {note}" for each in report.results for note in each.notes]
    lines += [f"differs: {report.measure}"] if report.measure else []
    lines += [f"limit in {dtype}: {flops / 1e12:.3g} TFLOP/s" for dtype, flops in report.limits.items()]
    for check in report.checks:
        wanted = f"{'at least' if check.at_least else 'at most'} {_figure(check.bound)}"
        lines.append(f"{check.what}: {_figure(check.value)}; {wanted}: {_verdict(check.met)}")
    for line in lines + [f"FAILED: {failure}" for failure in report.failures()]:
        console.print(f"  {line}", soft_wrap=True)


def _cells(result: Outcome) -> list[str]:
    if result.seconds is None:
        return [OUT_OF_MEMORY if result.error == OUT_OF_MEMORY else "failed"]
    seconds, ratio, target = result.seconds, result.ratio, result.target
    return [
        f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(1000 * seconds)} ms",
        _figure(result.rate) if result.rate else "",
        f"{ratio:.2f}x" if ratio else "",
        f"{target:g}x {_verdict(ratio >= target)}" if ratio and target else "",
        f"{result.share_of_limit:.0%}" if result.share_of_limit else "",
        f"{result.peak_bytes / 2**20:,.0f}" if result.peak_bytes else "",
        f"{result.start_up:.1f} s" if result.start_up and result.start_up > 0 else "",
        "" if result.difference is None else f"{result.difference:.1e}",
    ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
