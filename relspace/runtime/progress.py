"""Progress: a bar on a terminal and in a notebook, and lines in the log elsewhere."""

import logging
import sys
import time
from datetime import timedelta
from functools import cache
from typing import Any, Self, TextIO

SECONDS_BETWEEN_LINES, SECONDS_BEFORE_BAR = 10.0, 0.5

log = logging.getLogger(__name__)


@cache
def bar_type() -> type:
    from tqdm.auto import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0})  # tqdm's monitor is a thread that never ends


class Progress:
    """Counts to `total`, if it is known, and shows the rate of `rate_unit`.

    Given a `stream`, the lines go there. A log level above WARNING hides the bar."""

    def __init__(
        self,
        title: str,
        total: int | None = None,
        *,
        done: int = 0,
        rate_unit: str = "sentences",
        stream: TextIO | None = None,
    ) -> None:
        self._title, self._total, self._rate_unit, self._stream = title, total, rate_unit, stream
        self._first = self._done = done
        self._units = 0
        self._figures: dict[str, float] = {}
        self._started = self._printed = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        watched = (self._stream or sys.stderr).isatty() or ("ipykernel" in sys.modules and not self._stream)
        if watched and log.isEnabledFor(logging.WARNING):
            self._bar = bar_type()(
                total=self._total,
                initial=self._done,
                file=self._stream,
                bar_format=self._title + (" {bar} {desc}" if self._total else " {desc}"),
                dynamic_ncols=True,
                miniters=0,
                delay=SECONDS_BEFORE_BAR,
            )
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif error_type is None and (self._figures or self._printed > self._started):
            self._print()

    def advance(self, count: int = 1, *, units: int | None = None, **figures: float) -> None:
        """Add `count` to the position and `units` (by default `count`) to the rate."""
        self._done += count
        self._units += count if units is None else units
        self._figures.update(figures)
        if self._bar is not None:
            self._bar.set_description_str(self._status(), refresh=False)
            self._bar.update(count)
        elif time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self._print()

    def _print(self) -> None:
        self._printed, line = time.monotonic(), f"{self._title} {self._status()}"
        print(line, file=self._stream, flush=True) if self._stream else log.info(line)

    def _status(self) -> str:
        elapsed = time.monotonic() - self._started
        parts = [f"{self._done:,}/{self._total:,}" if self._total else f"{self._done:,}"]
        parts += [f"{name} {value:.3f}" for name, value in self._figures.items()]
        parts.append(f"{self._units / elapsed:,.0f} {self._rate_unit}/s")
        if self._total and self._done > self._first:
            left = elapsed * (self._total - self._done) / (self._done - self._first)
            parts.append(f"{timedelta(seconds=round(left))} left")
        return "  ".join(parts)
