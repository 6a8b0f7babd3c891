"""A pre-training job's processes, from the checks of its input to its end."""

import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from relspace.errors import JobError, UserError
from relspace.pretrain.corpus.selection import Selection
from relspace.pretrain.distributed.local_ranks import local_ranks
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.stopping import Launchers, RankError, stopping_at_once
from relspace.pretrain.inputs import JobInputs, gather_inputs
from relspace.pretrain.run_folder import CORPUS, LOGS, MODEL, claimed, describe_run, ray_logs, record_or_match
from relspace.pretrain.sampling.stream import BatchStream
from relspace.pretrain.settings import PretrainingJob
from relspace.runtime.atomic import PARTIAL
from relspace.runtime.gpus import torch_mismatch
from relspace.runtime.ray_session import check_cluster, require_pretraining_extra
from relspace.runtime.redirection import redirect_output


def run_job(job: PretrainingJob) -> None:
    """Be the rank that a launcher asks for. Without a launcher, be the first and start the others."""
    if os.environ.get("DS_ACCELERATOR") == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the launcher overwrites an empty one
    place = RankPlacement.from_launcher()
    if place and place.rank:
        _follow(job, place)
    else:
        _lead(job, place)


def _lead(job: PretrainingJob, place: RankPlacement | None) -> None:
    require_pretraining_extra("deepspeed", "ray")
    if place and job.execution.ranks not in (None, place.count):
        raise UserError(f"--ranks is {job.execution.ranks}, but the launcher started {place.count}")
    job.check_ranks(place.count if place else job.execution.ranks or 1)
    check_cluster(job.execution.ray_address)
    launchers = Launchers() if place else None
    selection = Selection(job.data, job.corpus, job.read)
    with ExitStack() as stack:
        stack.enter_context(claimed(job.out))
        stack.enter_context(stopping_at_once())
        record_or_match(job.out, describe_run(job, selection.inputs))
        terminal = stack.enter_context(redirect_output(job.out / LOGS / "rank-0.log"))
        inputs = None if (job.out / MODEL).exists() else gather_inputs(job, selection, terminal)
        stream = stack.enter_context(BatchStream())
        if inputs:
            stream.connect(job.execution.ray_address, ray_logs(job.out, 0))  # Ray starts while torch loads
            _check_gpus(terminal)
        if place is None and inputs:
            place = _place_alone(job, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            others = [(job, replace(place, rank=rank, local_rank=rank)) for rank in range(1, place.count)]
            stack.enter_context(local_ranks(_follow, others, terminal))
        if place:
            _train(job, place, inputs, stream, launchers, terminal)
    print(f"{'finished' if inputs else 'this run is already finished'}: the model is in {job.out / MODEL}")


def _check_gpus(terminal: TextIO) -> None:
    """The CPU's build of torch may be meant. A CUDA build that cannot use the GPUs is not."""
    import torch

    if mismatch := torch_mismatch():
        if torch.version.cuda:
            raise UserError(f"{'; '.join(mismatch)}, or set DS_ACCELERATOR=cpu to train on the CPU")
        print(f"running on the CPU: {'; '.join(mismatch)}", file=terminal)


def _place_alone(job: PretrainingJob, scratch: Path) -> RankPlacement:
    import torch

    count = job.execution.ranks or torch.cuda.device_count() or 1
    if 0 < torch.cuda.device_count() < count:
        raise UserError(f"--ranks is {count}, but this machine has {torch.cuda.device_count()} GPUs")
    job.check_ranks(count)
    return RankPlacement(0, count, 0, scratch / "meeting")


def _follow(job: PretrainingJob, place: RankPlacement) -> None:
    """Each node's first rank speaks for the node."""
    launchers = Launchers()
    try:
        with stopping_at_once(), redirect_output(Path(os.devnull)) as terminal, BatchStream() as stream:
            if place.local_rank == 0:
                _check_gpus(terminal)
            _train(job, place, None, stream, launchers, terminal)
    except JobError as error:
        if place.local_rank == 0 or isinstance(error, RankError):
            raise


def _train(
    job: PretrainingJob,
    place: RankPlacement,
    inputs: JobInputs | None,
    stream: BatchStream,
    launchers: Launchers | None,
    terminal: TextIO,
) -> None:
    import torch
    import torch.distributed as dist

    from relspace.pretrain.distributed.ranks import Ranks
    from relspace.pretrain.training import train

    try:
        ranks = Ranks.join(place, lambda: any(job.out.glob(f"{PARTIAL}*-{CORPUS}")))
        if len(set(ranks.gather(job.training))) > 1:
            raise UserError("the ranks were started with different settings")
        if inputs := ranks.gather(inputs)[0]:
            with redirect_output(job.out / LOGS / f"rank-{place.rank}.log"):
                train(job, inputs, ranks, stream, launchers, terminal)
    except torch.OutOfMemoryError:
        raise RankError(f"rank {place.rank} ran out of GPU memory; give a smaller --chunk-size") from None
    except RuntimeError as error:
        if not (isinstance(error, dist.DistError) or "gloo/transport" in str(error)):
            raise
        print(error, file=sys.stderr)
        raise JobError(
            f"rank {place.rank} lost contact with the others (see {job.out / LOGS}); "
            "run the same command to continue from the last checkpoint"
        ) from None
    dist.destroy_process_group()
