"""Rows on pre-training: the step, a short job from start to end, the fused kernels, and the sampler."""

import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.bench import Bench, Distance, ModelName, largest_relative
from benchmarks.launching import Launch, launch
from benchmarks.peers_pretraining import PEERS, Setting, Tuned, figures_of
from benchmarks.report import OURS, Outcome
from benchmarks.timing import clocked, median_time, seconds_per_step
from relspace.kernels.contrastive import contrastive_loss
from relspace.model.encoder import packed
from relspace.model.encoder.building import build_encoder
from relspace.model.folder.source import CONFIG
from relspace.model.folder.stored import load_model, load_vocabulary
from relspace.pretrain.corpus.stored import Corpus
from relspace.pretrain.engine import ChunkModel, learning_rate, uses_bf16
from relspace.pretrain.sampling.sampler import RankBatch, Sampler, Sharding
from relspace.pretrain.sampling.stream import BatchStream
from relspace.pretrain.settings import Execution, Training
from relspace.runtime.resources import available_cpus

READY_BATCHES, CURVE_POINTS = 8, 6
MOST_DATA_WAIT, SAMPLER_TARGET = 0.02, 50_000
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.05}


@dataclass(frozen=True)
class Work:
    batch: int
    steps: int = 1
    data: str = "Wiki80"
    model: ModelName = "base"
    limit: int = 64


class Workload:
    """One piece of work, made concrete for a bench."""

    def __init__(self, bench: Bench, work: Work) -> None:
        self.bench, self.work, self.batch = bench, work, bench.sized(work.batch, 16)
        # A quick job on a GPU is still long enough to be recorded as graphs.
        steps = bench.sized(work.steps, packed.FEWEST_STEPS_FOR_GRAPHS)
        self.training = Training(steps=steps, batch_size=self.batch, max_length=work.limit)
        self.folder, self.corpus = bench.model(work.model), bench.corpus(work.data, work.model)
        width = json.loads((self.folder / CONFIG).read_bytes())["hidden_size"]
        self.dtype = torch.bfloat16 if uses_bf16(Execution(), bench.device, width) else torch.float32
        self.sampler_arguments = (self.corpus, load_vocabulary(self.folder), self.training, {}, Sharding())
        self.sampler = Sampler(*self.sampler_arguments)
        self.shares = [self.sampler.batch(step) for step in range(bench.sized(READY_BATCHES, 2))]
        self.sizes = [(len(each.chunks[0].packed.ids), len(each.chunks[0].targets)) for each in self.shares]
        tokens, masked = np.mean(self.sizes, 0)
        self.flops = 3 * bench.forward_flops(work.model, tokens, masked)
        self.title = (
            f"{self.batch:,} sentences a step, {bench.model_title(work.model)}, {work.data} "
            f"({tokens / self.batch:.1f} tokens a sentence, limit {work.limit})"
        )

    def setting(self) -> Setting:
        return Setting(self.folder, self.training, self.bench.device, self.dtype, self.bench.new_folder())

    def launch(self, *options: object, **environment: str) -> Launch:
        words = ["--data", self.corpus.folder, "--model", self.folder, "--steps", self.training.steps]
        words += ["--batch-size", self.batch, "--max-length", self.training.max_length, *options]
        done = launch(words, self.bench.new_folder(), self.bench.device, **environment)
        sizes = [(row["tokens"], row["masked_tokens"]) for row in done.metrics[: len(self.sizes)]]
        assert sizes == self.sizes[: len(sizes)], "the job trained on other batches than the peers"
        return done

    def our_model(self, dropout: float | None = None) -> ChunkModel:
        stored = load_model(self.folder)
        encoder = build_encoder(stored.config, stored.weights, masked_lm=True, dropout=dropout)
        return ChunkModel(encoder).to(self.bench.device, self.dtype).train()

    def our_loss(self, model: ChunkModel, share: RankBatch) -> Tensor:
        vectors, masked_lm_sum = model(share.chunks[0])
        labels = torch.tensor(share.labels).to(vectors.device, non_blocking=True)
        return contrastive_loss(vectors, labels) + masked_lm_sum / len(share.chunks[0].targets)


def step(bench: Bench, work: Work, targets: dict[str, float | None], smaller: Work | None = None) -> None:
    """`targets` names the peers. relspace should be no slower a sentence than at the `smaller` work."""
    job = Workload(bench, work)
    distance = Distance(
        "relative, in the first batch's loss or gradient norm without dropout", largest_relative
    )
    bench.describe(f"pre-training, {job.title}", distance, TOLERANCE[job.dtype])
    result = bench.enter(OURS, partial(launched_step, job), job.batch)
    bench.rate_against_limit(result, job.flops, job.dtype)
    if smaller:
        other = Workload(bench, smaller)
        bench.enter(f"{OURS} at {other.batch:,}", lambda: (steady(other.launch()), None), other.batch, 1)
    for name, target in targets.items():
        result = bench.enter(name, partial(peer_step, job, PEERS[name]), job.batch, target)
        bench.rate_against_limit(result, job.flops, job.dtype)


def steady(done: Launch) -> Outcome:
    """By the clock outside, since the job's own figure leaves out its reporting."""
    own = statistics.median(row["sentences_per_second"] for row in done.metrics)
    median, mean, rounds = seconds_per_step([(0, 0), *done.marks])
    note = (
        f"{done.plan}; {own:,.0f}/s by its own log; the mean step, stalls included, takes "
        f"{1000 * mean:.1f} ms, and the whole job {done.seconds:.1f} s"
    )
    return Outcome("", median, rounds, start_up=done.marks[0][0], peak_bytes=done.peak_bytes, notes=[note])


def launched_step(job: Workload) -> tuple[Outcome, Callable[[], np.ndarray]]:
    done = job.launch()
    waits = [row["data_wait"] for row in done.metrics[len(done.metrics) // 3 :]]
    job.bench.check("share of the step spent waiting for data", np.mean(waits), MOST_DATA_WAIT)
    return steady(done), partial(our_figures, job)


def our_figures(job: Workload) -> np.ndarray:
    model = job.our_model(dropout=0)
    model.encoder.accelerate()
    return figures_of(job.our_loss(model, job.shares[0]), list(model.parameters()))


def peer_step(job: Workload, kind: type[Tuned]) -> tuple[Outcome, np.ndarray]:
    """Its batches are ready on the device, so it pays nothing for sampling."""
    torch.compiler.reset()
    loading, peer = clocked(lambda: kind(job.setting()), job.bench.device)
    batches = peer.batches(job.shares)
    figures = peer.loss_and_gradient_norm(batches[0])
    starting, take_step = clocked(lambda: peer.start(batches[0]), job.bench.device)
    timing = median_time(
        lambda: [take_step(each) for each in batches][-1], job.bench.device, job.bench.budget
    )
    assert timing.value.isfinite(), "its loss is not finite"
    start_up = loading + starting + max(0, timing.start_up - timing.seconds)
    return Outcome(seconds=timing.seconds / len(batches), rounds=timing.rounds, start_up=start_up), figures


def short_job(bench: Bench, work: Work) -> None:
    job = Workload(bench, work)
    distance = Distance(f"relative, in the mean loss of any of {CURVE_POINTS} stretches", largest_relative)
    title = f"a whole job of {job.training.steps} steps, from a new process to the saved model, {job.title}"
    bench.describe(title, distance, 0.15 if bench.quick else 0.03)
    sentences, cache = job.training.steps * job.batch, str(bench.new_folder())

    def ours(*options: str) -> tuple[Outcome, np.ndarray]:
        done = job.launch(*options, TRITON_CACHE_DIR=cache)
        result = Outcome(seconds=done.seconds, start_up=done.marks[0][0], peak_bytes=done.peak_bytes)
        return result, loss_curve([row["loss"] for row in done.metrics])

    def theirs() -> tuple[Outcome, np.ndarray]:
        started = time.perf_counter()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            losses = process.submit(_peer_job, job.setting(), job.corpus).result()
        return Outcome(seconds=time.perf_counter() - started, peak_bytes=0), loss_curve(losses)

    bench.enter(OURS, ours, sentences)
    if bench.device.type == "cuda" or bench.quick:
        bench.enter(f"{OURS}, kernels already compiled", ours, sentences)
        bench.enter(f"{OURS} --eager, likewise", partial(ours, "--eager"), sentences)
    bench.enter("tuned", theirs, sentences, 1)


def loss_curve(losses: Sequence[float]) -> np.ndarray:
    return np.array([stretch.mean() for stretch in np.array_split(losses, CURVE_POINTS)])


def _peer_job(setting: Setting, corpus: Corpus) -> list[float]:
    peer, training, losses = Tuned(setting), setting.training, []
    sampler = Sampler(corpus, load_vocabulary(setting.folder), training, {}, Sharding())
    take_step = peer.start({})
    for number in range(training.steps):
        peer.optimizer.param_groups[0]["lr"] = learning_rate(training, number + 1)
        losses.append(take_step(peer.batches([sampler.batch(number)])[0]))
    peer.model.save_pretrained(setting.scratch)
    return torch.stack(losses).tolist()


def fused_encoder(bench: Bench, work: Work) -> None:
    job = Workload(bench, work)
    distance = Distance("relative, in the loss, each with its own dropout", largest_relative)
    bench.describe(f"forward and backward in graphs, without the optimizer, {job.title}", distance, 0.05)

    def measure(fused: bool) -> tuple[Outcome, np.ndarray]:
        model, packed.FUSED_KERNELS = job.our_model(), fused
        model.encoder.accelerate()

        def passes() -> Tensor:
            for _ in job.shares:  # always the first, since the compiler starts again for each size
                (loss := job.our_loss(model, job.shares[0])).backward()
                model.zero_grad()
            return loss.detach()

        seconds, rounds, start_up, loss = median_time(passes, bench.device, bench.budget)
        return Outcome("", seconds / len(job.shares), rounds, start_up=start_up), np.array([loss.item()])

    for name, fused in ((OURS, True), ("torch.compile of the twins", False)):
        result = bench.enter(name, partial(measure, fused), job.batch, None if fused else 1)
        bench.rate_against_limit(result, job.flops, job.dtype)


def sampler(bench: Bench, work: Work) -> None:
    job = Workload(bench, work)
    distance = Distance("share of the first batch's tokens", lambda ids, reference: np.mean(ids != reference))
    bench.describe(f"drawing, blanking, marking and masking, {job.title}", distance)
    batches = bench.sized(64, 4)

    def measure(draw: Callable[[], RankBatch]) -> tuple[Outcome, np.ndarray]:
        first = draw().chunks[0].packed.ids.copy()
        timing = median_time(lambda: all(draw() for _ in range(batches)), bench.device, bench.budget)
        return Outcome(seconds=timing.seconds / batches, rounds=timing.rounds, peak_bytes=0), first

    def on_ray(workers: int) -> tuple[Outcome, np.ndarray]:
        with BatchStream() as stream:
            stream.connect(None)
            stream.begin(job.sampler_arguments, range(10**9), workers)

            def draw() -> RankBatch:
                while (share := stream.poll()) is None:
                    assert not stream.failure, stream.failure
                return share

            return measure(draw)

    draws = map(job.sampler.batch, range(10**9))
    bench.enter("in this process", partial(measure, draws.__next__), job.batch)
    counts = [count for count in (1, 2, 4) if count <= max(2, available_cpus() // 2)]
    rates = [bench.enter(f"Ray workers: {n}", partial(on_ray, n), job.batch).rate for n in counts]
    if all(rates):
        bench.check("sentences a second from one worker", rates[0], SAMPLER_TARGET, at_least=True)
        bench.check(f"{counts[-1]} workers against one", rates[-1] / rates[0], 1, at_least=True)
