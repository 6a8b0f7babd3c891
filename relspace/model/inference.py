"""Runs an encoder over many sentences, in batches of like length."""

from collections.abc import Iterator

import numpy as np
import torch

from relspace.model.encoder import Encoder
from relspace.model.marking import Marking, mark
from relspace.model.tokenizing import Tokenized

# A CPU batch's activations should stay in cache; a GPU wants few launches.
BATCH_TOKENS = {"cpu": 2048, "cuda": 65536}


def length_sorted_batches(lengths: np.ndarray, tokens: int) -> Iterator[np.ndarray]:
    order = np.argsort(lengths, kind="stable")
    batch_numbers = np.cumsum(lengths[order]) // tokens
    yield from np.split(order, np.flatnonzero(np.diff(batch_numbers)) + 1) if len(order) else ()


@torch.no_grad()
def relation_vectors(
    encoder: Encoder, sentences: Tokenized, marking: Marking, blanks: np.ndarray | None = None
) -> np.ndarray:
    """The states at the two opening markers, side by side, as float32."""
    device = next(encoder.parameters()).device
    vectors = torch.empty(len(sentences), 2 * encoder.hidden_size, device=device)
    lengths = np.minimum(sentences.lengths + 6, marking.max_length)
    for chosen in length_sorted_batches(lengths, BATCH_TOKENS.get(device.type, BATCH_TOKENS["cuda"])):
        marked = mark(sentences[chosen], marking, None if blanks is None else blanks[chosen])
        places = torch.from_numpy(chosen).to(device, non_blocking=True)
        vectors[places] = encoder(marked.packed()).reshape(len(chosen), -1).float()
    return vectors.cpu().numpy()
