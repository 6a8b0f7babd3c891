"""Where this process stands in its job."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from relspace.errors import UserError
from relspace.runtime.ray_session import LOOPBACK


@dataclass(frozen=True)
class RankPlacement:
    rank: int
    count: int
    local_rank: int
    rendezvous_file: Path | None = None
    """Where the ranks of one machine meet without a port. Otherwise they meet at the first rank's address."""
    host: str = LOOPBACK
    """With all ranks on one machine, loopback, whatever the launcher says."""
    port: int = 0

    @classmethod
    def from_launcher(cls) -> Self | None:
        """As deepspeed or the Slurm job set it; None without a launcher."""
        if "RANK" not in os.environ:
            return None
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
        if absent := [name for name in names if name not in os.environ]:
            raise UserError(f"RANK is set, as by a launcher, but {', '.join(absent)} is not")
        rank, count, local_rank, host, port = (os.environ[name] for name in names)
        if count in ("1", os.environ.get("LOCAL_SIZE")):
            return cls(int(rank), int(count), int(local_rank), port=int(port))
        return cls(int(rank), int(count), int(local_rank), None, host, int(port))
