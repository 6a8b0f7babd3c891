"""How soon the command line answers."""

import subprocess
import sys
from functools import partial

import torch

from benchmarks.bench import Bench
from benchmarks.launching import ROOT
from benchmarks.report import Outcome
from benchmarks.timing import median_time
from relspace.apps.cli import COMMANDS

MOST_SECONDS = 0.5
MISTAKES = {
    "an unknown flag": ["pretrain", "--no-such-flag"],
    "a missing file": ["finetune", "--model", "model", "--train", "no-such-file", "--out", "no-such-folder"],
}


def _measure(words: list[str], status: int, rounds: int) -> tuple[Outcome, None]:
    def run() -> None:
        done = subprocess.run([sys.executable, "-m", "relspace", *words], capture_output=True, cwd=ROOT)
        assert done.returncode == status, done.stderr.decode()

    timing = median_time(run, torch.device("cpu"), 0, lambda: None, rounds)
    return Outcome(seconds=timing.seconds, rounds=timing.rounds, peak_bytes=0), None


def answers(bench: Bench) -> None:
    bench.describe("help and mistakes in the arguments, each in a new process")
    bench.report.unit = "runs"
    commands = list(COMMANDS)[: bench.sized(len(COMMANDS), 1)]
    cases = {"--help": (["--help"], 0)} | {f"{name} --help": ([name, "--help"], 0) for name in commands}
    for name, (words, status) in (cases | {name: (words, 2) for name, words in MISTAKES.items()}).items():
        bench.enter(name, partial(_measure, words, status, bench.sized(3, 1)), 1)
    bench.check(
        "seconds for the slowest", max(each.seconds or 0 for each in bench.report.results), MOST_SECONDS
    )
