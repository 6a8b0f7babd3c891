"""Runs an encoder over many sentences, in batches of like length."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from relspace.data.instance import Instance
from relspace.model.encoder.precision import InferenceEncoder
from relspace.model.inputs.marking import Marking, mark
from relspace.model.inputs.tokenizing import SentenceTokenizer, Tokenized
from relspace.runtime.resources import compute_threads

# A CPU batch's activations should stay in cache; a GPU wants few launches.
BATCH_TOKENS = {"cpu": 2048, "cuda": 65536}
THREAD_TOKENS = 512
GPU_PART_SENTENCES = 4096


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
    return _queued_vectors(encoder, sentences, marking, False).cpu().numpy()


def text_vectors(
    encoder: InferenceEncoder,
    tokenizer: SentenceTokenizer,
    instances: Sequence[Instance],
    marking: Marking,
    hide_names: bool,
) -> Tensor:
    """`relation_vectors`, left on the device. A GPU encodes each part while the next is tokenised."""
    size = len(instances) if encoder.device.type == "cpu" else GPU_PART_SENTENCES
    parts = [
        _queued_vectors(encoder, tokenizer(instances[start : start + size]), marking, hide_names)
        for start in range(0, len(instances), size)
    ]
    return torch.cat(parts) if len(parts) > 1 else parts[0]


@torch.no_grad()
def _queued_vectors(
    encoder: InferenceEncoder, sentences: Tokenized, marking: Marking, hide_names: bool
) -> Tensor:
    """Does not wait for the device."""
    device = encoder.device
    vectors = torch.empty(len(sentences), 2 * encoder.hidden_size, device=device)
    lengths = np.minimum(sentences.lengths + 6, marking.max_length)
    for chosen in length_sorted_batches(lengths, batch_tokens(device)):
        marked = mark(sentences[chosen], marking, np.full((len(chosen), 2), hide_names))
        places = torch.from_numpy(chosen).to(device, non_blocking=True)
        vectors[places] = encoder(marked.packed()).reshape(len(chosen), -1).float()
    return vectors
