"""Runs rows, each in a process of its own, so that a crash or a hang costs only that row."""

import json
import multiprocessing
import platform
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from importlib.metadata import distributions
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Literal

import orjson
import psutil
import torch
import tyro
from rich.console import Console

from benchmarks.bench import TRACEBACK_FRAMES, Bench
from benchmarks.report import Report, show
from relspace.runtime.redirection import redirect_output
from relspace.runtime.resources import available_cpus

Rows = dict[str, Callable[[Bench], None]]
LIBRARIES = {"torch", "triton", "transformers", "deepspeed", "ray"}
FEWEST_SECONDS_FOR_A_ROW, SECONDS_TO_EXIT = 20, 10


@dataclass
class Options:
    """Time relspace and its peers side by side. Exits with 1 if a row crashes or two results disagree."""

    device: Literal["cpu", "cuda"]
    only: tuple[str, ...] = ()
    """Rows to run, in this order, by name or by a pattern such as 'pretrain-*'."""
    list: bool = False
    """Print the rows' names."""
    model: str = "google-bert/bert-base-uncased"
    """A hub name or a folder. A folder with only a config and a tokenizer gets random weights."""
    roberta: str = "FacebookAI/roberta-base"
    """Likewise, for the RoBERTa rows."""
    small: str = "google/bert_uncased_L-2_H-128_A-2"
    """Likewise, for the CPU's training rows."""
    minutes: float = 120
    """Stop by then, and report what has been measured."""
    row_minutes: float = 6
    """Give up on a row after this long."""
    quick: bool = False
    """Tiny sizes, to see that the rows run. The figures mean nothing."""
    json: bool = False
    """Print the results as JSON, and the tables on standard error."""


def main(rows: Rows, device: Literal["cpu", "cuda"], words: Sequence[str] | None = None) -> int:
    options = tyro.cli(Options, default=Options(device), args=words, config=(tyro.conf.FlagCreatePairsOff,))
    deadline = time.monotonic() + 60 * options.minutes
    names = chosen(rows, options.only)
    if options.list:
        print("\n".join(names))
        return 0
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no GPU; `--device cpu --quick` tries these rows without one")
    console = Console(stderr=options.json, width=130, markup=False, highlight=False)
    console.print(hardware := describe_hardware(options.device), soft_wrap=True)
    models = {"base": options.model, "roberta": options.roberta, "small": options.small}
    place = torch.device("cuda", 0) if options.device == "cuda" else torch.device("cpu")
    reports = []
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        for name in names:
            bench = Bench(place, models, Path(scratch), options.quick, Report(name))
            started = time.monotonic()
            reports.append(run_apart(rows[name], bench, min(60 * options.row_minutes, deadline - started)))
            show(reports[-1], console)
            console.print(f"  the row took {time.monotonic() - started:.0f} s")
    if options.json:
        print(orjson.dumps({"hardware": hardware, "rows": [asdict(each) for each in reports]}).decode())
    return int(any(report.failures() for report in reports))


def chosen(rows: Rows, patterns: Sequence[str]) -> list[str]:
    names: list[str] = []
    for pattern in patterns or ["*"]:
        if not (matches := [name for name in rows if fnmatchcase(name, pattern)]):
            sys.exit(f"no row matches {pattern!r}; the rows are {', '.join(rows)}")
        names += matches
    return list(dict.fromkeys(names))


def describe_hardware(device: str) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())
    parts = [torch.cuda.get_device_name(0)] if device == "cuda" else []
    parts.append(f"{available_cpus()} cores of {cpu}, {torch.get_num_threads()} threads")
    versions = {f"{each.name} {each.version}" for each in distributions() if each.name in LIBRARIES}
    return "; ".join([*parts, ", ".join(sorted(versions))])


def run_apart(row: Callable[[Bench], None], bench: Bench, seconds: float) -> Report:
    if seconds < FEWEST_SECONDS_FOR_A_ROW:
        return replace(bench.report, error="not started: the time was up")
    bench.report.write(bench.report_path)
    log = bench.report_path.with_suffix(".log")
    log.touch()
    context = multiprocessing.get_context("spawn")
    news, far_end = context.Pipe()
    process = context.Process(target=_run_logged, args=(row, bench, log, far_end))
    process.start()
    try:
        ready = wait([news, process.sentinel], seconds)
        process.join(SECONDS_TO_EXIT if ready else 0)
    finally:
        if process.is_alive():
            kill_family(process.pid)
            process.join()
    report = Report.from_json(json.loads(bench.report_path.read_bytes()))
    if not news.poll():
        ending = f"ended with status {process.exitcode}" if ready else f"stopped after {seconds:.0f} s"
        report.error = "\n".join([ending, *log.read_text(errors="replace").splitlines()[-10:]])
    return report


def run_here(row: Callable[[Bench], None], bench: Bench) -> Report:
    try:
        row(bench)
    except Exception:
        bench.report.error = traceback.format_exc(-TRACEBACK_FRAMES)
    bench.report.write(bench.report_path)
    return bench.report


def _run_logged(row: Callable[[Bench], None], bench: Bench, log: Path, parent: Connection) -> None:
    with redirect_output(log):
        run_here(row, bench)
    parent.send("finished")


def kill_family(pid: int | None) -> None:
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.Error):
                process.kill()
