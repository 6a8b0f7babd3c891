"""Batches of instances to vectors, in order: in this process, or on Ray workers."""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any

import numpy as np
import torch

from relspace.data.instance import Instance
from relspace.errors import JobError
from relspace.model.devices import choose_device
from relspace.model.folder.stored import StoredModel
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit
from relspace.runtime.resources import available_cpus

# A batch is also what a kill can lose.
BATCH_ROWS = {"cpu": 1024, "cuda": 8192}
# One GPU finishes this many batches in the time that Ray takes to start.
BATCHES_BEFORE_RAY = 32
CPUS_PER_CLUSTER_WORKER = 4


@dataclass(frozen=True)
class Placement:
    """Where the sentences are encoded."""

    device: str | None = None
    workers: int | None = None
    ray_address: str | None = None


class Encoding:
    """The work of one process."""

    def __init__(self, model: StoredModel, device: str | None, threads: int = 0, gpu: str = "") -> None:
        if gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        if threads:
            torch.set_num_threads(threads)
        self._model = RelationModel(model, device)

    def encode(self, instances: list[Instance]) -> np.ndarray:
        mirrored = self._model.marking.mirrored
        vectors = _by_unordered_pair(self._model, instances) if mirrored else self._model.encode(instances)
        return torch.from_numpy(unit(vectors)).half().numpy()


def _by_unordered_pair(model: RelationModel, instances: list[Instance]) -> np.ndarray:
    """A mirrored model's vector for a reversed pair needs no second pass."""
    spans = [((each.head.start, each.head.end), (each.tail.start, each.tail.end)) for each in instances]
    firsts: dict[object, int] = {}
    sources = [firsts.setdefault((each.text, *sorted(spans[at])), at) for at, each in enumerate(instances)]
    encoded = model.encode([instances[at] for at in firsts.values()])
    vectors = encoded[np.searchsorted(list(firsts.values()), sources)]
    is_reversed = np.array([spans[source] != own for source, own in zip(sources, spans, strict=True)], bool)
    vectors[is_reversed] = swapped(vectors[is_reversed])
    return vectors


def encode_batches(
    model: StoredModel, batches: Iterable[list[Instance]], placement: Placement
) -> Iterator[np.ndarray]:
    """Unit vectors, as halves."""
    batches = iter(batches)
    if not placement.ray_address and (placement.workers or 1) == 1:
        spread = placement.workers is None and _local_gpus(placement)[1:] and importlib.util.find_spec("ray")
        here = Encoding(model, placement.device)
        yield from map(here.encode, islice(batches, BATCHES_BEFORE_RAY if spread else None))
        del here
    if (first := next(batches, None)) is not None:
        yield from _encode_on_ray(model, chain([first], batches), placement)


def _local_gpus(placement: Placement) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    device, count = choose_device(placement.device), torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else [str(number) for number in range(count)]
    return [] if device.type != "cuda" else names if device.index is None else [names[device.index]]


def _encode_on_ray(
    model: StoredModel, batches: Iterator[list[Instance]], placement: Placement
) -> Iterator[np.ndarray]:
    from relspace.runtime.ray_session import ray_session, results_in_order

    with ray_session(placement.ray_address):
        import ray

        workers = _start_workers(ray.put(model), placement)
        requests = (worker.encode.remote(batch) for worker, batch in zip(cycle(workers), batches))
        try:
            yield from results_in_order(requests, 2 * len(workers))
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise JobError(f"a Ray worker failed: {cause}; the same command resumes") from None


def _start_workers(model: Any, placement: Placement) -> list[Any]:
    import ray

    actor = ray.remote(max_restarts=3, max_task_retries=3)(Encoding)
    if not placement.ray_address:
        gpus = _local_gpus(placement) or [""]
        count = placement.workers or len(gpus)
        device, threads = "cuda" if gpus[0] else "cpu", max(1, available_cpus() // count)
        return [
            actor.options(num_cpus=0).remote(model, device, threads, gpu)
            for gpu in islice(cycle(gpus), count)
        ]
    resources = ray.cluster_resources()
    if (gpu_count := int(resources.get("GPU", 0))) and placement.device != "cpu":
        count = min(placement.workers or gpu_count, gpu_count)
        return [actor.options(num_gpus=1, num_cpus=0).remote(model, "cuda") for _ in range(count)]
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    threads = max(1, min(CPUS_PER_CLUSTER_WORKER, max(nodes), sum(nodes) // (placement.workers or 1)))
    room = max(1, sum(cpus // threads for cpus in nodes))
    count = min(placement.workers or room, room)
    return [actor.options(num_cpus=threads).remote(model, "cpu", threads) for _ in range(count)]
