"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from datetime import timedelta
from typing import Self, TextIO

import rich.progress
from rich.console import Console

SECONDS_BETWEEN_LINES = 10.0


class Progress:
    """Counts to `total`, if it is known. With `rate_unit`, also shows that unit's rate."""

    def __init__(
        self,
        title: str,
        total: int | None = None,
        *,
        done: int = 0,
        rate_unit: str = "sentences",
        stream: TextIO | None = None,
    ) -> None:
        self._title, self._total, self._rate_unit = title, total, rate_unit
        self._stream = stream or sys.stderr
        self._first = self._done = done
        self._units = 0
        self._figures: dict[str, float] = {}
        self._started = self._printed = time.monotonic()
        self._bar = rich.progress.Progress(
            title,
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=Console(file=self._stream),
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=total, completed=done)

    def __enter__(self) -> Self:
        if self._stream.isatty():
            self._bar.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._stream.isatty():
            self._bar.stop()
        elif error_type is None and (self._figures or self._printed > self._started):
            self._print()

    def advance(self, count: int = 1, *, units: int | None = None, **figures: float) -> None:
        """Add `count` to the position and `units` (by default `count`) to the rate."""
        self._done += count
        self._units += count if units is None else units
        self._figures.update(figures)
        if self._stream.isatty():
            self._bar.update(self._task, completed=self._done, description=self._status())
        elif time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self._print()

    def _print(self) -> None:
        self._printed = time.monotonic()
        print(f"{self._title} {self._status()}", file=self._stream, flush=True)

    def _status(self) -> str:
        elapsed = time.monotonic() - self._started
        parts = [f"{self._done:,}/{self._total:,}" if self._total else f"{self._done:,}"]
        parts += [f"{name} {value:.3f}" for name, value in self._figures.items()]
        parts.append(f"{self._units / elapsed:,.0f} {self._rate_unit}/s")
        if self._total and self._done > self._first:
            left = elapsed * (self._total - self._done) / (self._done - self._first)
            parts.append(f"{timedelta(seconds=round(left))} left")
        return "  ".join(parts)
