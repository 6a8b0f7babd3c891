"""The quickest form of an encoder that still gives its own fp32 states."""

from __future__ import annotations

import functools
import json
import logging
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import xxhash

from relspace.kernels.int8 import cpu_features
from relspace.model.devices import NARROWEST_CPU_BF16, Precision
from relspace.model.encoder import int8
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.int8 import Int8Encoder
from relspace.model.encoder.probe import Probe
from relspace.model.folder.tensor_files import array_of
from relspace.model.folder.word_table import word_table_name
from relspace.model.vectors import unit
from relspace.runtime.cache import cached
from relspace.runtime.lazy import torch
from relspace.runtime.process import seeded

if TYPE_CHECKING:
    from relspace.model.encoder.base import Encoder

Form = Literal["int8", "bf16", "fp16", "fp32"]
InferenceEncoder: TypeAlias = "Encoder | Int8Encoder"
DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
VOLTA, AMPERE = 7, 8
LEAST_COSINE = 0.998
LEAST_CENTRED_COSINE = 0.99
"""Some models' states are nearly parallel, so that a plain cosine is high whatever is lost."""

log = logging.getLogger(__name__)


def quicker_forms(config: dict[str, Any], device: torch.device, classifies: bool) -> Iterator[Form]:
    """Best first. In bf16 a row's rounding depends on its neighbours, too much so for a classifier."""
    if config.get("hidden_size", 768) < NARROWEST_CPU_BF16:  # its time goes elsewhere than into products
        return
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        if not classifies and generation >= AMPERE:
            yield "bf16"
        if generation >= VOLTA:
            yield "fp16"
    else:
        # Intel's matrix unit multiplies in bf16 faster than its vector unit does in int8.
        if not classifies and "amx-bf16" in cpu_features():
            yield "bf16"
        if (model := Architecture.from_config(config)) and int8.takes_int8(model):
            yield "int8"
        if not classifies and "avx512bf16" in cpu_features():
            yield "bf16"


def inference_encoder(
    config: dict[str, Any],
    weights: dict[str, torch.Tensor],
    probe: Probe,
    device: torch.device,
    precision: Precision = "auto",
    *,
    classifies: bool = False,
) -> tuple[InferenceEncoder, Form]:
    """With `auto`, the first of `quicker_forms` that passes the probe, or else fp32.

    The int8 weights and each verdict are cached, so that only a model's first use pays for them."""

    @functools.cache
    def identity() -> str:
        return _digest(config, weights, probe)

    @functools.cache
    def build(form: Form, place: torch.device) -> InferenceEncoder:
        if form != "int8":
            return _float_encoder(config, weights, place, getattr(torch, DTYPES[form]))
        model = Architecture.from_config(config)
        assert model
        key = "int8 weights", identity(), int8.source_version()
        quantized = cached(key, lambda: int8.quantize(model, weights, probe.fitting))
        return Int8Encoder(model, array_of(weights, word_table_name(config, weights)), quantized)

    def measure(form: Form) -> bytes:
        encoders = build(form, device), build("fp32", torch.device("cpu"))
        found, expected = (each(probe.checking).float().cpu().numpy() for each in encoders)
        return json.dumps(cosines(found, expected)).encode()

    if precision != "auto":
        return build(precision, device), precision
    for form in quicker_forms(config, device, classifies):
        key = "cosines", identity(), form, device.type, int8.source_version()
        plain, centred = json.loads(bytes(cached(key, functools.partial(measure, form))))
        if plain >= LEAST_COSINE and centred >= LEAST_CENTRED_COSINE:
            return build(form, device), form
        log.debug("not in %s: its cosine to fp32 is %.4f, and %.4f about the mean", form, plain, centred)
    return build("fp32", device), "fp32"


def _float_encoder(
    config: dict[str, Any], weights: dict[str, torch.Tensor], device: torch.device, dtype: torch.dtype
) -> Encoder:
    from relspace.model.encoder.building import build_encoder

    with seeded():  # layers draw weights before they are given theirs
        return build_encoder(config, weights).to(device, dtype).eval().requires_grad_(False)


def cosines(found: np.ndarray, expected: np.ndarray) -> list[float]:
    """The rows' mean cosine, as they are and about their mean."""
    centres = 0, expected.mean(0)
    return [float((unit(found - each) * unit(expected - each)).sum(1).mean()) for each in centres]


def _digest(config: dict[str, Any], weights: Mapping[str, torch.Tensor], probe: Probe) -> str:
    digest = xxhash.xxh3_128(json.dumps([config, [vars(each) for each in probe]], default=_listed).encode())
    for name in sorted(weights):
        digest.update(f"{name} {(array := array_of(weights, name)).shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def _listed(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else str(value)
