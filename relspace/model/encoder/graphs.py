"""Training steps replayed as CUDA graphs: one for the forward pass, and one for each block's backward pass.

A block's gradients reach autograd as soon as its graph is launched, so a training engine can reduce them
while the earlier blocks run.
"""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from relspace.model.encoder.fixed_shapes import Capacity, token_bucket
from relspace.model.encoder.flat_weights import cut
from relspace.model.encoder.layers import Block
from relspace.model.encoder.tensors import Inputs, KernelArrays

MOST_BUCKETS = 24

Work = Callable[[], None]


class Weights(NamedTuple):
    words: Tensor
    matrices: list[Tensor]
    """One flat tensor a block, and likewise the vectors."""
    vectors: list[Tensor]


@contextmanager
def _no_collection() -> Iterator[None]:
    """Collecting an earlier encoder would destroy its graphs, and that breaks a capture under way."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class CudaRecorder:
    """Records graphs that share one pool of memory, so only one sequence of them may be under way."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.pool = torch.cuda.graph_pool_handle()

    def warm_up(self, work: Work) -> None:
        """Compiles kernels and gives cuBLAS its workspace on the stream, which a capture must not do."""
        torch.cuda.synchronize(self.device)
        with torch.random.fork_rng([self.device]), torch.cuda.stream(self.stream):
            work()
        torch.cuda.synchronize(self.device)

    def record(self, work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as NCCL's watchdog, must stay free to call CUDA.
        capture = torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local")
        with _no_collection(), capture:
            work()
        return graph.replay


@dataclass
class _Bucket:
    buffer: Tensor
    forward: Work
    backward: list[Work]


class _Recordings:
    """The graphs for batches up to one capacity, and the tensors that they all read and write.

    These tensors lie outside the graphs' pool, so a further bucket takes next to no memory.
    """

    def __init__(self, blocks: list[Block], weights: Weights, dtype: torch.dtype, capacity: Capacity) -> None:
        self.blocks, self.dtype, self.capacity = blocks, dtype, capacity
        self.weights = Weights(
            weights.words.detach(),
            [m.detach() for m in weights.matrices],
            [v.detach() for v in weights.vectors],
        )
        self.gradients = Weights(
            torch.empty_like(weights.words),
            [torch.empty_like(matrices, dtype=dtype) for matrices in weights.matrices],
            [torch.empty_like(vectors) for vectors in weights.vectors],
        )
        self.states = weights.words.new_empty(capacity.rows, blocks[0].model.hidden, dtype=dtype)
        self.d_states = torch.zeros_like(self.states)
        self.recorder = CudaRecorder(weights.words.device)
        self.buckets: dict[int, _Bucket] = {}

    def load(self, arrays: KernelArrays) -> _Bucket:
        """The bucket for a batch, with the batch in its buffer."""
        tokens = token_bucket(len(arrays.ids))
        if not self.buckets:
            # The largest goes first: smaller ones then fit in the memory that it leaves in the pool.
            self._record(self.capacity.fill(arrays, self.capacity.tokens))
        if tokens not in self.buckets and len(self.buckets) >= MOST_BUCKETS:
            tokens = min(size for size in self.buckets if size > tokens)
        filled = self.capacity.fill(arrays, tokens)
        if tokens not in self.buckets:
            self._record(filled)
        bucket = self.buckets[tokens]
        filled.write(bucket.buffer)
        return bucket

    def _record(self, arrays: KernelArrays) -> None:
        buffer = arrays.write(arrays.empty_buffer(self.states.device))
        inputs = arrays.views(buffer)
        tape: list[tuple[list[Tensor], Tensor]] = []
        incoming = [self.d_states]

        def forward() -> None:
            x = self.weights.words
            for number in range(len(self.blocks)):
                leaves, x = self._run_block(number, x, inputs)
                tape.append((leaves, x))
            self.states.copy_(x.detach())

        def backward(number: int) -> None:
            leaves, out = tape.pop()
            d_x, d_vectors, *d_matrices = torch.autograd.grad(out, leaves, incoming.pop())
            torch.cat([gradient.flatten() for gradient in d_matrices], out=self.gradients.matrices[number])
            self.gradients.vectors[number].copy_(d_vectors)
            if number:
                incoming.append(d_x)
            else:
                self.gradients.words.copy_(d_x)

        def warm_up() -> None:
            # Block by block, so that it needs a fraction of the memory that the pool already holds.
            x = self.weights.words
            for number in range(len(self.blocks)):
                leaves, x = self._run_block(number, x, inputs)
                torch.autograd.grad(x, leaves, torch.zeros_like(x))

        with torch.enable_grad():
            self.recorder.warm_up(warm_up)
            self.buckets[len(arrays.ids)] = _Bucket(
                buffer,
                self.recorder.record(forward),
                [self.recorder.record(partial(backward, n)) for n in reversed(range(len(self.blocks)))][::-1],
            )

    def _run_block(self, number: int, x: Tensor, inputs: Inputs) -> tuple[list[Tensor], Tensor]:
        """On leaves of its own, so that no gradient or hook of the real parameters is touched."""
        block = self.blocks[number]
        matrices = cut(self.weights.matrices[number].to(self.dtype), block.matrix_slots)
        leaves = [tensor.detach().requires_grad_() for tensor in (x, self.weights.vectors[number], *matrices)]
        return leaves, block(leaves[0], leaves[2:], leaves[1], inputs)


@dataclass
class _Pass:
    """A forward pass whose activations are in the pool. It lives as long as its autograd graph."""

    recordings: _Recordings | None
    backward: list[Work]
    rows: int


class _BlockReplay(torch.autograd.Function):
    """Stands for one block in autograd. Blocks are chained by empty tensors; the last gives the states."""

    @staticmethod
    def forward(ctx: Any, run: _Pass, number: int, link: Tensor, matrices: Tensor, vectors: Tensor) -> Tensor:
        assert run.recordings is not None
        ctx.run, ctx.number, ctx.last = run, number, number == len(run.backward) - 1
        return (
            run.recordings.states[: run.rows].to(matrices.dtype, copy=True) if ctx.last else link.new_empty(0)
        )

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        run, number = ctx.run, ctx.number
        if len(run.backward) != number + 1:
            raise RuntimeError("the accelerated encoder allows one backward pass for each forward pass")
        if ctx.last:
            run.recordings.d_states[: run.rows].copy_(d_out)
            run.recordings.d_states[run.rows :].zero_()
        run.backward.pop()()
        words, matrices, vectors = run.recordings.gradients
        if not number:
            run.recordings = None  # a loss that outlives the step must not keep the graphs alive
        d_link = words.new_empty(0) if number else words.clone()
        return None, None, d_link, matrices[number].to(words.dtype, copy=True), vectors[number].clone()


class GraphRunner:
    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.recordings: _Recordings | None = None
        self.recorded_for: object = None
        self.latest: Callable[[], _Pass | None] = lambda: None

    @property
    def busy(self) -> bool:
        """Whether a backward pass may still come, whose activations a replay would overwrite."""
        run = self.latest()
        return run is not None and bool(run.backward)

    def __call__(self, arrays: KernelArrays, weights: Weights, dtype: torch.dtype) -> Tensor:
        recordings = self._recordings_for(arrays, weights, dtype)
        bucket = recordings.load(arrays)
        bucket.forward()
        run = _Pass(recordings, list(bucket.backward), len(arrays.rows))
        self.latest = weakref.ref(run)
        x = weights.words
        for number, (matrices, vectors) in enumerate(zip(weights.matrices, weights.vectors, strict=True)):
            x = _BlockReplay.apply(run, number, x, matrices, vectors)
        return x

    def _recordings_for(self, arrays: KernelArrays, weights: Weights, dtype: torch.dtype) -> _Recordings:
        addresses = [tensor.data_ptr() for tensor in (weights.words, *weights.matrices, *weights.vectors)]
        before = self.recordings.capacity if self.recordings else Capacity()
        capacity = before.grown_for(arrays)
        if self.recordings is None or capacity != before or self.recorded_for != (addresses, dtype):
            if self.recordings and weights.words.is_cuda:
                torch.cuda.synchronize(weights.words.device)  # the old graphs may still be running
            self.recordings = None  # frees the old pool before the new one fills
            self.recordings = _Recordings(self.blocks, weights, dtype, capacity)
            self.recorded_for = addresses, dtype
        return self.recordings
