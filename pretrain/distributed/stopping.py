"""Notices that the job is asked to stop, so that the ranks can agree on a step and save."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Self

import psutil

from relspace.errors import JobError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Stopped(JobError):
    """The job ended early on request, having saved new steps. Only this status makes Slurm queue it again."""

    exit_status = os.EX_TEMPFAIL


class RankError(JobError):
    """A failure that the other ranks know nothing of, so this one must report it."""


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """Until training begins there is nothing to save, and a signal just ends the rank."""

    def stop(*_: object) -> None:
        raise RankError("stopped on request before training began")

    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGUSR1):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


class Launchers:
    """A signal to `deepspeed` ends that process alone; its ranks must notice by themselves."""

    def __init__(self) -> None:
        self._parent = os.getppid()
        self._inner: tuple[psutil.Process, int] | None = None
        with suppress(psutil.Error):  # a container or Slurm may hide the parent
            if "deepspeed.launcher.launch" in (parent := psutil.Process(self._parent)).cmdline():
                self._inner = parent, parent.ppid()

    def are_gone(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            if self._inner and self._inner[0].ppid() != self._inner[1]:
                return True
        return os.getppid() != self._parent


class StopRequest:
    """Holds back the stop signals while it is entered. A second Ctrl-C stops at once."""

    def __init__(self, launchers: Launchers | None) -> None:
        self._launchers = launchers
        self._received: list[int] = []

    def __enter__(self) -> Self:
        self._before = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        # Launchers repeat their signals; once asked, the clean-up must not be cut short.
        if not self._received:
            for number, handler in self._before.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in self._received:
            raise KeyboardInterrupt
        self._received.append(number)

    def is_made(self) -> bool:
        return bool(self._received or (self._launchers and self._launchers.are_gone()))
