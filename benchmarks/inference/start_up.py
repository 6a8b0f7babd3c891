"""`relspace predict` and `search` on one sentence, from a new process, beside another checkout's.

python -m benchmarks.inference.start_up --model CLASSIFIER --index INDEX [--other CHECKOUT]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tyro

from benchmarks.launching import ROOT
from benchmarks.timing import clocked

SENTENCE = "<e1>Ada</e1> married <e2>William</e2> in 1835."


def seconds(checkout: Path, words: list[object]) -> tuple[float, float]:
    """By CPU time and by the clock."""
    command, paths = [sys.executable, "-m", "relspace", *map(str, words)], {"PYTHONPATH": str(checkout)}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall, _ = clocked(
        lambda: subprocess.run(command, cwd=checkout, env=os.environ | paths, capture_output=True, check=True)
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, wall


def main(model: Path, index: Path, other: Path | None = None, rounds: int = 5) -> None:
    checkouts = [ROOT, *([other.resolve()] if other else [])]
    with tempfile.TemporaryDirectory() as scratch:
        (data := Path(scratch) / "one.txt").write_text(SENTENCE + "\n")
        for words in (
            ["predict", "--model", model.resolve(), "--data", data],
            ["search", "--index", index.resolve(), SENTENCE],
        ):
            # The first round fills the caches.
            timed = [[seconds(checkout, words) for checkout in checkouts] for _ in range(1 + rounds)][1:]
            for checkout, own in zip(checkouts, zip(*timed, strict=True), strict=True):
                cpu, wall = map(statistics.median, zip(*own, strict=True))
                print(f"{words[0]} in {checkout.name}: {cpu:.2f} CPU seconds, {wall:.2f} by the clock")


if __name__ == "__main__":
    tyro.cli(main)
