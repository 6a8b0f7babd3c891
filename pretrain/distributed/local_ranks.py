"""The further ranks of a job that has no launcher. They end with the first rank, and it with them."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from threading import Event, Thread
from typing import Any, TextIO

from relspace.errors import JobError, UserError

# A rank that waits in a GPU collective does not notice that its peer has died.
SECONDS_TO_NOTICE = 20
SECONDS_TO_END = 5


@contextmanager
def local_ranks(
    target: Callable[..., None], arguments: list[tuple[Any, ...]], terminal: TextIO
) -> Iterator[None]:
    context, over = multiprocessing.get_context("spawn"), Event()
    children = [context.Process(target=_run_child, args=(target, each)) for each in arguments]

    def watch(child: Any) -> None:
        wait([child.sentinel])
        if not over.wait(SECONDS_TO_NOTICE) and child.exitcode:
            print(f"relspace: a rank ended with status {child.exitcode}; see the run's logs", file=terminal)
            os._exit(1)

    for child in children:
        child.start()
        Thread(target=watch, args=(child,), daemon=True).start()
    try:
        yield
    finally:
        over.set()
        for child in children:
            child.join(SECONDS_TO_END)
            child.kill()
            child.join()


def _run_child(target: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until training starts, the first rank answers Ctrl-C
    Thread(target=watch, daemon=True).start()
    try:
        target(*arguments)
    except (UserError, JobError) as error:
        print(f"relspace: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
