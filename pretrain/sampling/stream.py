"""A rank's batches, which Ray samplers draw ahead of it.

Ray ends its driver on the spot when its raylet dies. So the driver is a process of its own, the feeder, and
the rank outlives any failure of Ray with time to save.
"""

import multiprocessing
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from relspace.errors import JobError
from relspace.pretrain.sampling.feeder import feed
from relspace.pretrain.sampling.sampler import RankBatch

POLL_SECONDS = 0.5
SECONDS_TO_SHUT_DOWN = 15


class BatchStream:
    def __init__(self) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._feeder: Any = None
        self.failure: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._feeder:
            self._pipe.close()
            self._feeder.join(SECONDS_TO_SHUT_DOWN)
            self._feeder.kill()
            self._feeder.join()

    def connect(self, address: str | None, log_folder: Path | None = None) -> None:
        """Begins to join the cluster at `address`, or to start a private one, unless it has begun."""
        if not self._feeder:
            self._pipe, far_end = self._context.Pipe()
            self._feeder = self._context.Process(target=feed, args=(far_end, address, log_folder))
            self._feeder.start()
            far_end.close()

    @cached_property
    def address(self) -> str:
        """Waits until the cluster is up."""
        return self._receive()

    def begin(self, arguments: tuple[Any, ...], steps: range, samplers: int) -> None:
        """`arguments` are those of `Sampler`."""
        _ = self.address  # the feeder's first message, which is no batch
        with suppress(ConnectionError):  # `poll` will tell
            self._pipe.send((arguments, steps, samplers))

    def poll(self) -> RankBatch | None:
        """The next batch, or None after a short wait, so that the caller can heed a stop."""
        try:
            return self._receive() if self._pipe.poll(POLL_SECONDS) else None
        except JobError as error:
            self.failure = str(error)
            return None

    def _receive(self) -> Any:
        try:
            message = self._pipe.recv()
        except (EOFError, OSError):
            raise JobError("Ray has died on this node") from None
        if isinstance(message, Exception):
            raise message
        return message
