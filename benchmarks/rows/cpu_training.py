"""Rows on pre-training on one thread of a CPU, by CPU time."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.bench import Bench, Distance, largest_relative
from benchmarks.peers_pretraining import PEERS, Tuned
from benchmarks.report import OURS, Outcome
from benchmarks.rows.pretraining import CURVE_POINTS, Work, Workload, loss_curve
from benchmarks.timing import LARGE_PRODUCT, cpu_clocked
from relspace.kernels.products import linear
from relspace.model.devices import Precision
from relspace.model.encoder.building import build_encoder
from relspace.model.folder.stored import load_model
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.engine import Engine, learning_rate
from relspace.pretrain.objective import Objective
from relspace.pretrain.sampling.sampler import RankBatch
from relspace.pretrain.settings import Execution


def step(bench: Bench, work: Work, targets: dict[str, float | None], least_share: float) -> None:
    """The engine's step without Ray, in turns with the peers' and the limit's, so that load hits all alike.

    They share a process, so the peers too gain from the memory that the engine makes it keep.
    """
    torch.set_num_threads(1)
    job = Workload(bench, work)
    distance = Distance("relative, in the mean loss, each with its own dropout", largest_relative)
    bench.describe(f"pre-training by CPU time on one thread, {job.title}", distance, 0.05)
    steps = {OURS: _engine_steps(job, "auto")} | {name: _peer_steps(job, PEERS[name]) for name in targets}
    matrix = torch.randn(size := LARGE_PRODUCT["cpu"], size).to(job.dtype)
    rounds, shares = [], []
    for number in range(job.training.steps):
        share = job.sampler.batch(number)
        rounds.append([cpu_clocked(partial(take, number, share)) for take in steps.values()])
        flops = 3 * bench.forward_flops(
            work.model, len(share.chunks[0].packed.ids), len(share.chunks[0].targets)
        )
        product = min(cpu_clocked(lambda: linear(matrix, matrix))[0] for _ in range(8))
        shares.append(flops / np.array(rounds[-1])[:, 0] / (2 * size**3 / product))
    for name, figures, share in zip(steps, np.swapaxes(rounds, 0, 1), np.median(shares[1:], 0), strict=True):
        seconds, losses = figures.T
        outcome = Outcome(
            "", float(np.median(seconds[1:])), len(seconds) - 1, share_of_limit=float(share), peak_bytes=0
        )
        bench.enter(name, partial(tuple, (outcome, losses.mean(keepdims=True))), job.batch, targets.get(name))
    bench.check("share of the limit", np.median(shares[1:], 0)[0], least_share, at_least=True)


def precisions(bench: Bench, work: Work) -> None:
    """The same batches and dropout masks, so only the rounding differs."""
    torch.set_num_threads(1)
    job = Workload(bench, work)
    distance = Distance(f"relative, in the mean loss of any of {CURVE_POINTS} stretches", largest_relative)
    bench.describe(f"{job.training.steps} steps by CPU time on one thread, {job.title}", distance, 0.03)

    def train(precision: Precision) -> tuple[Outcome, np.ndarray]:
        take, numbers = _engine_steps(job, precision), range(job.training.steps)
        seconds, losses = cpu_clocked(lambda: [take(number, job.sampler.batch(number)) for number in numbers])
        note = f"losses {', '.join(f'{each:.3f}' for each in loss_curve(losses))}"
        return Outcome(seconds=seconds / len(numbers), notes=[note]), loss_curve(losses)

    bench.enter(OURS, partial(train, "bf16"), job.batch)
    bench.enter("in fp32", partial(train, "fp32"), job.batch)


def _engine_steps(job: Workload, precision: Precision) -> Callable[[int, RankBatch], float]:
    if not torch.distributed.is_initialized():
        Ranks.join(RankPlacement(0, 1, 0, job.bench.new_folder() / "meeting"))
    ranks, stored = Ranks(0, 1, 0, job.bench.device, None), load_model(job.folder)
    encoder = build_encoder(stored.config, stored.weights, masked_lm=True)
    engine = Engine(encoder, job.training, Execution(precision=precision), ranks, 1)
    objective = Objective(engine, job.training, ranks)

    def take(number: int, share: RankBatch) -> float:
        losses = objective.accumulate(share, len(share.chunks[0].targets))
        engine.step(learning_rate(job.training, number + 1))
        return losses.sum().item()

    return take


def _peer_steps(job: Workload, kind: type[Tuned]) -> Callable[[int, RankBatch], float]:
    take_step = (peer := kind(job.setting())).start({})

    def take(number: int, share: RankBatch) -> float:
        peer.optimizer.param_groups[0]["lr"] = learning_rate(job.training, number + 1)
        return take_step(peer.batches([share])[0]).item()

    return take
