"""The processes of one job, and what they tell each other."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor

from relspace.errors import JobError, UserError
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.rendezvous import TIMEOUT, rendezvous
from relspace.runtime.resources import available_cpus

Result = TypeVar("Result")


@dataclass(frozen=True)
class Ranks:
    rank: int
    count: int
    local_rank: int
    device: torch.device
    control: Any
    """A group on the CPU, whose messages do not wait for the GPU."""

    @classmethod
    def join(cls, place: RankPlacement, is_preparing: Callable[[], bool] = lambda: False) -> Self:
        device = _device(place.local_rank)
        store = rendezvous(place, is_preparing)
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(
            backend, store=store, rank=place.rank, world_size=place.count, timeout=TIMEOUT
        )
        control = dist.new_group(backend="gloo", timeout=TIMEOUT)
        return cls(place.rank, place.count, place.local_rank, device, control)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: Result) -> list[Result]:
        values: list[Any] = [None] * self.count
        dist.all_gather_object(values, value, self.control)
        return values

    def from_each(self, work: Callable[[], Result]) -> list[Result]:
        """Every rank's result. If one rank fails, all raise its error."""
        outcome: Any
        try:
            outcome = work()
        except (UserError, JobError) as error:
            outcome = error
        except OSError as error:
            outcome = JobError(str(error))
        outcomes = self.gather(outcome)
        for each in outcomes:
            if isinstance(each, Exception):
                raise each
        return outcomes

    def from_main(self, work: Callable[[], Result]) -> Result:
        """Only the first rank works; all get its result."""
        return cast(Result, self.from_each(lambda: work() if self.is_main else None)[0])

    def totals(self, *counts: int) -> list[int]:
        if self.count == 1:
            return list(counts)
        summed = torch.tensor(counts, dtype=torch.int64)
        dist.all_reduce(summed, group=self.control)
        return summed.tolist()

    def share_cpus(self) -> int:
        """Gives torch this rank's share of its node's CPUs, unless the user has chosen. Returns the share."""
        leaders = self.gather(self.rank - self.local_rank)
        cpus = max(1, available_cpus() // leaders.count(self.rank - self.local_rank))
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(cpus)
        return cpus

    def gather_rows(self, own: Tensor, bounds: list[int]) -> Tensor:
        """Every rank's rows, in order. Shares may differ in size."""
        if self.count == 1:
            return own
        sizes = [end - start for start, end in pairwise(bounds)]
        padded = own.new_empty(self.count * max(sizes), own.shape[1])
        dist.all_gather_into_tensor(padded, _pad(own, max(sizes)))
        return torch.cat([part[:size] for part, size in zip(padded.chunk(self.count), sizes, strict=True)])

    def sum_own_rows(self, rows: Tensor, bounds: list[int]) -> Tensor:
        """This rank's rows of the sum of all ranks' `rows`: the gradient of `gather_rows`."""
        if self.count == 1:
            return rows
        parts = rows.tensor_split(bounds[1:-1])
        most = max(map(len, parts))
        own = rows.new_empty(most, rows.shape[1])
        dist.reduce_scatter_tensor(own, torch.cat([_pad(part, most) for part in parts]))
        return own[: len(parts[self.rank])]


def _pad(rows: Tensor, count: int) -> Tensor:
    return torch.nn.functional.pad(rows, (0, 0, 0, count - len(rows))).contiguous()


def _device(local_rank: int) -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if local_rank >= torch.cuda.device_count():
        raise UserError(f"this machine has {torch.cuda.device_count()} GPUs, fewer than its ranks")
    torch.cuda.set_device(local_rank)
    return torch.device("cuda", local_rank)
