"""Runs an encoder over many sentences, in batches of like length."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from relspace.model.devices import download, upload
from relspace.model.encoder.int8 import Int8Encoder
from relspace.model.encoder.precision import InferenceEncoder
from relspace.model.inputs.marking import Marking, mark
from relspace.model.inputs.packing import PackedBatch
from relspace.model.inputs.tokenizing import Tokenized
from relspace.runtime.lazy import torch
from relspace.runtime.resources import compute_threads

# A CPU batch's activations should stay in cache; a GPU wants few launches.
BATCH_TOKENS = {"cpu": 2048, "cuda": 65536}
THREAD_TOKENS = 512


def batch_tokens(device: torch.device) -> int:
    if device.type == "cpu":
        return max(BATCH_TOKENS["cpu"], THREAD_TOKENS * compute_threads())
    return BATCH_TOKENS["cuda"]


def length_sorted_batches(lengths: np.ndarray, tokens: int) -> Iterator[np.ndarray]:
    order = np.argsort(lengths, kind="stable")
    batch_numbers = np.cumsum(lengths[order]) // tokens
    yield from np.split(order, np.flatnonzero(np.diff(batch_numbers)) + 1) if len(order) else ()


def relation_vectors(encoder: InferenceEncoder, sentences: Tokenized, marking: Marking) -> np.ndarray:
    """The states at the two opening markers, side by side, as float32."""
    vectors = np.empty((len(sentences), 2 * encoder.hidden_size), np.float32)
    download(queued_vectors(encoder, sentences, marking, False), vectors)()
    return vectors


def queued_vectors(
    encoder: InferenceEncoder, sentences: Tokenized, marking: Marking, hide_names: bool
) -> torch.Tensor | np.ndarray:
    """`relation_vectors`, left on the device. Does not wait for it."""

    def packed(some: Tokenized) -> PackedBatch:
        return mark(some, marking, np.full((len(some), 2), hide_names)).packed()

    if isinstance(encoder, Int8Encoder):  # it pads nothing, and divides its work itself
        return encoder.states(packed(sentences)).reshape(len(sentences), 2 * encoder.hidden_size)
    device = encoder.device
    vectors = torch.empty(len(sentences), 2 * encoder.hidden_size, device=device)
    lengths = np.minimum(sentences.lengths + 6, marking.max_length)
    with torch.no_grad():
        for chosen in length_sorted_batches(lengths, batch_tokens(device)):
            states = encoder(packed(sentences[chosen]))
            vectors[upload(chosen, device)] = states.reshape(len(chosen), -1).float()
    return vectors
