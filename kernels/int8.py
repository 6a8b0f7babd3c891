"""An encoder's operations on float32 NumPy matrices, with the products in 8 bits. For x86 with VNNI.

Weights are scaled by output and activations by token, so no row's result depends on another's.
"""

import math
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from relspace.kernels.tiles import LANES, PANEL

CACHE_LINE = 64
NARROW = frozenset({"avx2", "fma", "avxvnni"})
WIDE = frozenset({"avx2", "fma", "avx512f", "avx512bw", "avx512vl", "avx512dq", "avx512vnni"})


def cpu_features() -> frozenset[str]:
    """None without llvmlite, which is installed only where it can be of use."""
    if not find_spec("llvmlite"):
        return frozenset()
    from relspace.kernels.simd import host_features

    return host_features()


def instruction_set() -> frozenset[str] | None:
    """The widest that the kernels can use on this processor."""
    return next((each for each in (WIDE, NARROW) if each <= cpu_features()), None)


def fits(width: int, inner: int, head_size: int) -> bool:
    return width % PANEL == inner % PANEL == head_size % LANES == 0


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """An empty array in which no vector straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + size].view(dtype).reshape(shape)


def linear_record(outputs: int, inputs: int) -> np.dtype:
    return np.dtype(
        [
            ("weights", np.int8, (outputs // PANEL, inputs // 4, PANEL, 4)),
            ("terms", np.float32, (3, outputs)),
            ("centre", np.float32, inputs),
            ("gain", np.float32, inputs),
        ]
    )


def quantize_linear(record: np.ndarray, weight: np.ndarray, bias: np.ndarray, sample: np.ndarray) -> None:
    """Fills a `linear_record`, for inputs like the rows of `sample`.

    A few input channels are far larger than the rest, and would use up a token's 8 bits. So each channel's
    mean moves into the bias, and half of its size, in logarithms, into the weights (SmoothQuant). No
    step is left to BLAS, whose sums differ between processors."""
    centre = sample.mean(0)
    peaks, weight_peaks = np.abs(sample - centre).max(0), np.abs(weight).max(0)
    # A channel that the sample leaves quiet may wake on other text.
    peaks, weight_peaks = (np.maximum(each, np.median(each) / 2 + 1e-12) for each in (peaks, weight_peaks))
    gain = np.sqrt(weight_peaks / peaks)
    moved = weight / gain
    scales = np.maximum(np.abs(moved).max(1), 1e-20) / 127
    codes = np.rint(moved / scales[:, None]).astype(np.int8)
    record["weights"] = codes.reshape(-1, PANEL, len(gain) // 4, 4).transpose(0, 2, 1, 3)
    record["terms"] = scales, scales * codes.sum(1, np.int32), bias + (weight * centre).sum(1)
    record["centre"], record["gain"] = centre, gain


def _check(x: np.ndarray, *shape: int) -> None:
    """The kernels would read or write past a wrong array."""
    if x.shape != shape or x.dtype != np.float32 or not x.flags.c_contiguous:
        raise ValueError(f"expected a contiguous float32 array of shape {shape}, not {x.dtype} of {x.shape}")


class Int8Linear:
    """A `linear_record` with its addresses, which NumPy is slow to tell."""

    def __init__(self, record: np.ndarray) -> None:
        self.record, self.inputs, self.outputs = record, len(record["gain"]), record["terms"].shape[1]
        self.weights, self.terms, self.centre, self.gain = (
            record[name].ctypes.data for name in ("weights", "terms", "centre", "gain")
        )


class Int8Operations(threading.local):
    """A result lasts until its thread calls the same method again, so that the same memory stays in cache."""

    def __init__(self, library: Callable[..., None]) -> None:
        """`library` is a `simd.Library` of the machine code of `int8_simd`."""
        self._run, self._buffers = library, dict[str, tuple[np.ndarray, int]]()

    def _room(self, name: str, rows: int, width: int) -> tuple[np.ndarray, int]:
        """A float32 matrix and its address."""
        if name not in self._buffers or len(self._buffers[name][0]) < rows * width:
            self._buffers[name] = (buffer := aligned((rows * width,))), buffer.ctypes.data
        buffer, address = self._buffers[name]
        return buffer[: rows * width].reshape(rows, width), address

    def linear(self, x: np.ndarray, layer: Int8Linear, *, gelu: bool = False) -> np.ndarray:
        """`x` may be the last result: it is all in 8 bits before anything is written."""
        _check(x, rows := len(x), layer.inputs)
        quads, product = layer.inputs // 4, "product_gelu" if gelu else "product"
        codes, ranges = self._room("codes", rows, quads)[1], self._room("ranges", rows, 2)[1]
        out, address = self._room("linear", rows, layer.outputs)
        self._run("quantize", x, layer.centre, layer.gain, codes, ranges, rows, layer.inputs)
        self._run(product, codes, ranges, layer.weights, layer.terms, address, rows, quads, layer.outputs)
        return out

    def add_norm(self, x: np.ndarray, other: np.ndarray, norm: np.ndarray, epsilon: float) -> np.ndarray:
        """The LayerNorm of `x + other`, written over `x`. `norm` is the scales above the shifts."""
        for each, rows in ((x, len(x)), (other, len(x)), (norm, 2)):
            _check(each, rows, x.shape[1])
        self._run("add_norm", x, other, norm, *x.shape, float(epsilon))
        return x

    def attend(self, qkv: np.ndarray, bounds: np.ndarray, heads: int) -> np.ndarray:
        """Self-attention within each sentence. A row is a token's queries, keys and values."""
        size, bounds = qkv.shape[1] // (3 * heads), np.ascontiguousarray(bounds, np.int64)
        _check(qkv, bounds[-1], 3 * heads * size)
        out, address = self._room("attend", len(qkv), heads * size)
        scratch = self._room("scores", size + len(qkv), LANES)[1]
        self._run("attend", qkv, bounds, address, scratch, len(bounds) - 1, heads, size)
        return out
