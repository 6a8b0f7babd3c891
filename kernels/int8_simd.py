"""The CPU kernels of an encoder whose products are in 8 bits. `int8.py` calls them.

Every row is computed by the same instructions wherever it stands. A tile that passes the last row repeats it.
"""

import math
import operator
from collections.abc import Callable
from typing import Annotated

from relspace.kernels import simd
from relspace.kernels.simd import (
    FLOATS,
    INTS,
    Pointer,
    Value,
    Variable,
    across,
    fma,
    loop,
    maximum,
    minimum,
    polynomial,
    spread,
)
from relspace.kernels.tiles import LANES, PANEL

Floats = Annotated[Pointer, simd.FLOAT]
Bytes = Annotated[Pointer, simd.BYTE]
Quads = Annotated[Pointer, simd.INT]
"""Bytes, read four at a time."""
Indices = Annotated[Pointer, simd.INDEX]
Index = Annotated[Value, simd.INDEX]
Float = Annotated[Value, simd.FLOAT]

TILE_ROWS, KEYS_AT_ONCE = 6, 8
# Fitted: (Phi(x) - 1/2) / x in powers of x squared, which leaves GELU within 2e-4; and 2**x near zero.
PHI_LIMIT = 4.0
PHI = [
    0.397870266,
    -0.0645544174,
    0.00876369469,
    -8.12188401e-4,
    4.77639927e-5,
    -1.58883276e-6,
    2.25883212e-8,
]
EXP2 = [0.99999919, 0.69312187, 0.24024986, 0.05591787, 0.00956061]
ROUNDER = 1.5 * 2**23
"""Added to a float, it leaves the nearest integer in the lowest bits."""


def _gelu(x: Value) -> Value:
    x = maximum(x, -PHI_LIMIT)
    inner = minimum(x, PHI_LIMIT)
    return x * fma(inner, polynomial(inner * inner, PHI), 0.5)


def _exp2(x: Value) -> Value:
    """Of what is at most zero. The floor keeps products clear of subnormal numbers, which are slow."""
    x = maximum(x, -60.0)
    rounded = x + ROUNDER
    power = (rounded.bits_as(INTS) + 127) * 2**23
    return polynomial(x - (rounded - ROUNDER), EXP2) * power.bits_as(FLOATS)


def _dot(sums: Value, codes: Value, weights: Value, wide: bool) -> Value:
    """Adds four products of an unsigned and a signed byte to each lane, exactly."""
    bits = 512 if wide else 256
    lanes, parts = bits // 32, []
    for start in range(0, LANES, lanes):
        total, left, right = (each.lanes(range(start, start + lanes)) for each in (sums, codes, weights))
        parts.append(simd.intrinsic(f"x86.avx512.vpdpbusd.{bits}", total.type, total, left, right))
    return parts[0].lanes(range(LANES), parts[-1])


def quantize(
    x: Floats, centre: Floats, gain: Floats, codes: Bytes, ranges: Floats, rows: Index, width: Index
) -> None:
    """A row of `(x - centre) * gain` becomes `step * codes + low`. `ranges` gets each row's step and low."""

    def smoothed(start: Value, column: Value) -> Value:
        return (x.vector(start + column) - centre.vector(column)) * gain.vector(column)

    for row in loop(0, rows):
        start = row * width
        lows, highs = ([Variable(spread(0.0)) for _ in range(4)] for _ in range(2))
        for column in loop(0, width, 4 * LANES):
            for part in range(4):
                value = smoothed(start, column + part * LANES)
                lows[part].value = minimum(lows[part].value, value)
                highs[part].value = maximum(highs[part].value, value)
        low, high = (
            across(pick, pick(pick(a.value, b.value), pick(c.value, d.value)))
            for pick, (a, b, c, d) in ((minimum, lows), (maximum, highs))
        )
        step = maximum((high - low) / 255.0, 1e-20)
        ranges[row * 2] = step.lanes([0, LANES], low)
        scale = spread(1.0) / step
        for column in loop(0, width, LANES):
            rounded = fma(smoothed(start, column) - low, scale, ROUNDER)
            codes[start + column] = rounded.bits_as(INTS).to(simd.BYTES)


def _product(wide: bool, gelu: bool) -> Callable[..., None]:
    vectors = PANEL // LANES if wide else 1  # what the registers hold

    def product(
        codes: Quads,
        ranges: Floats,
        weights: Quads,
        terms: Floats,
        out: Floats,
        rows: Index,
        quads: Index,
        width: Index,
    ) -> None:
        """`terms` holds the outputs' scales, then their weights' sums, then their biases."""
        for first in loop(0, width, vectors * LANES):
            panel_start = first / PANEL * PANEL
            panel = weights + panel_start * quads + (first - panel_start)
            for top in loop(0, rows, TILE_ROWS):
                tile = [minimum(top + row, rows - 1) for row in range(TILE_ROWS)]
                sums = [[Variable(spread(0, INTS)) for _ in range(vectors)] for _ in tile]
                # The first four tiles each fetch a quarter of the next panel.
                ahead = weights + (panel_start + PANEL) * quads + minimum(top / TILE_ROWS, 3) * quads * LANES
                for quad in loop(0, quads):
                    ahead.prefetch(quad * LANES)
                    columns = [panel.vector(quad * PANEL + part * LANES) for part in range(vectors)]
                    for row, totals in zip(tile, sums, strict=True):
                        four = spread((codes + row * quads)[quad], INTS)
                        for total, column in zip(totals, columns, strict=True):
                            total.value = _dot(total.value, four, column, wide)
                for row, totals in zip(tile, sums, strict=True):
                    step, low = ranges[row * 2], ranges[row * 2 + 1]
                    for part, total in enumerate(totals):
                        at = first + part * LANES
                        scale, weight_sum, bias = (terms.vector(width * each + at) for each in range(3))
                        result = fma(total.value.to(FLOATS) * step, scale, fma(weight_sum, low, bias))
                        out[row * width + at] = _gelu(result) if gelu else result

    return product


def add_norm(x: Floats, other: Floats, norm: Floats, rows: Index, width: Index, epsilon: Float) -> None:
    """`x` becomes the LayerNorm of `x + other`. `norm` holds the scales, then the shifts."""
    count = width.to(simd.FLOAT)
    for row in loop(0, rows):
        own, total, squares = x + row * width, Variable(spread(0.0)), Variable(spread(0.0))
        for column in loop(0, width, LANES):
            own[column] = value = own.vector(column) + other.vector(row * width + column)
            total.value += value
        mean = across(operator.add, total.value) / count
        for column in loop(0, width, LANES):
            value = own.vector(column) - mean
            squares.value = fma(value, value, squares.value)
        factor = spread(1.0) / simd.sqrt(across(operator.add, squares.value) / count + epsilon)
        for column in loop(0, width, LANES):
            value = (own.vector(column) - mean) * factor
            own[column] = fma(value, norm.vector(column), norm.vector(width + column))


def attend(
    qkv: Floats, bounds: Indices, out: Floats, scratch: Floats, sentences: Index, heads: Index, size: Index
) -> None:
    """A lane is a query, so the softmax needs no mask. `scratch` holds a vector a feature and a key."""
    width = heads * size
    stride, queries, scores = width * 3, scratch, scratch + size * LANES
    factor = spread(math.log2(math.e)) / simd.sqrt(spread(size.to(simd.FLOAT)))
    for sentence in loop(0, sentences):
        start, length = bounds[sentence], bounds[sentence + 1] - bounds[sentence]
        for head in loop(0, heads):
            q = qkv + start * stride + head * size
            k, v, result = q + width, q + width * 2, out + start * width + head * size
            for top in loop(0, length, LANES):
                tile = [minimum(top + lane, length - 1) for lane in range(LANES)]
                for feature in loop(0, size, LANES):
                    block = simd.transposed([q.vector(row * stride + feature) for row in tile])
                    for offset, vector in enumerate(block):
                        queries[(feature + offset) * LANES] = vector * factor
                highest = Variable(spread(-math.inf))
                for first in loop(0, length, KEYS_AT_ONCE):
                    keys = [minimum(first + each, length - 1) for each in range(KEYS_AT_ONCE)]
                    sums = [Variable(spread(0.0)) for _ in keys]
                    for feature in loop(0, size):
                        query = queries.vector(feature * LANES)
                        for key, score in zip(keys, sums, strict=True):
                            score.value = fma(query, (k + key * stride)[feature], score.value)
                    for key, score in zip(keys, sums, strict=True):
                        scores[key * LANES] = score.value
                        highest.value = maximum(highest.value, score.value)
                total = Variable(spread(0.0))
                for key in loop(0, length):
                    scores[key * LANES] = weight = _exp2(scores.vector(key * LANES) - highest.value)
                    total.value += weight
                shares = spread(1.0) / total.value
                for feature in loop(0, size, LANES):
                    sums = [Variable(spread(0.0)) for _ in tile]
                    for key in loop(0, length):
                        value = v.vector(key * stride + feature)
                        for part in (q, k, v):  # of the next head
                            part.prefetch(key * stride + feature + size)
                        for lane, mixed in enumerate(sums):
                            mixed.value = fma(value, (scores + key * LANES)[lane], mixed.value)
                    for lane, (row, mixed) in enumerate(zip(tile, sums, strict=True)):
                        result[row * width + feature] = mixed.value * shares.lanes([lane] * LANES)


def machine_code(features: frozenset[str]) -> bytes:
    products = {
        "product": _product("avx512f" in features, False),
        "product_gelu": _product("avx512f" in features, True),
    }
    return simd.machine_code(
        {"quantize": quantize, "add_norm": add_norm, "attend": attend, **products}, features
    )
