"""DistMult, E and their sum, and the three ways to give a dependency path the vectors of a relation."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relspace.glore.completion.data import Multimap
from relspace.glore.completion.settings import ScorerName
from relspace.kernels.linear import linear
from relspace.kernels.products import round_up

ROLES: dict[ScorerName, tuple[str, ...]] = {
    "distmult": ("product",),
    "e": ("subject", "object"),
    "e+distmult": ("product", "subject", "object"),
}
STARTING_SPREAD = 0.01
TOKEN_WIDTH, FILTERS = 50, 100


def starting_relation(scorer: ScorerName, dimension: int) -> Tensor:
    """DistMult starts as a plain dot product, so that from the first step a mention suggests a fact."""
    return torch.cat([torch.full((dimension,), float(role == "product")) for role in ROLES[scorer]])


def query_vectors(scorer: ScorerName, given: Tensor, relations: Tensor, wanted: Sequence[str]) -> Tensor:
    """Vectors whose dot product with an entity scores it as the wanted "subject" or "object".

    `given` holds the other entity, as (wanted, rows, dimension). E's term for that entity is the same
    for every candidate, so it is left out.
    """
    vectors = dict(zip(ROLES[scorer], relations.chunk(len(ROLES[scorer]), dim=1), strict=True))
    if scorer == "distmult":
        return given * vectors["product"]
    preference = torch.stack([vectors[role] for role in wanted])
    return preference if scorer == "e" else torch.addcmul(preference, given, vectors["product"])


def _padded(rows: np.ndarray, multiple: int) -> np.ndarray:
    """With repeats at the end, because oneDNN compiles a product for each new shape."""
    return np.resize(rows, (round_up(len(rows), multiple), *rows.shape[1:]))


class SparseTable(nn.Module):
    """A free vector a row, with sparse gradients."""

    def __init__(self, rows: int, start: Tensor, spread: float = STARTING_SPREAD) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(rows, len(start)).mul_(spread).add_(start))

    def forward(self, numbers: np.ndarray) -> Tensor:
        return functional.embedding(
            torch.from_numpy(numbers).to(self.weight.device), self.weight, sparse=True
        )


class Projected(nn.Module):
    """W features + b."""

    def __init__(self, features: int, start: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(len(start), features) * STARTING_SPREAD)
        self.bias = nn.Parameter(start.clone())

    def features(self, numbers: np.ndarray) -> Tensor:
        raise NotImplementedError

    def forward(self, numbers: np.ndarray) -> Tensor:
        features = self.features(_padded(numbers, 32))
        return linear(features, self.weight, self.bias)[: len(numbers)]


class Pretrained(Projected):
    embeddings: Tensor

    def __init__(self, embeddings: np.ndarray, start: Tensor) -> None:
        super().__init__(embeddings.shape[1], start)
        self.register_buffer("embeddings", torch.from_numpy(embeddings))

    def features(self, numbers: np.ndarray) -> Tensor:
        return self.embeddings.index_select(0, torch.from_numpy(numbers).to(self.embeddings.device)).float()


class Convolved(Projected):
    """A width-3 convolution over a path's tokens, tanh and max-pooling. Paths are packed, not padded."""

    def __init__(self, tokenised: Sequence[Sequence[str]], start: Tensor) -> None:
        super().__init__(FILTERS, start)
        numbers: dict[str, int] = {}
        tokens = np.fromiter(
            (numbers.setdefault(t, len(numbers)) for t in chain.from_iterable(tokenised)), np.int64
        )
        self._tokens_of = Multimap(np.repeat(np.arange(len(tokenised)), [*map(len, tokenised)]), tokens)
        self.tokens = SparseTable(len(numbers), torch.zeros(TOKEN_WIDTH), spread=0.1)
        self.filters = nn.Linear(3 * TOKEN_WIDTH, FILTERS)

    def features(self, numbers: np.ndarray) -> Tensor:
        owners, tokens = self._tokens_of.find(numbers)
        vectors = functional.pad(self.tokens(tokens), (0, 0, 0, 1))
        # A window that passes its path's end reads the row of zeros.
        places, beside = np.arange(len(owners))[:, None] + (-1, 0, 1), np.pad(owners, 1, constant_values=-1)
        places[beside[places + 1] != owners[:, None]] = len(owners)
        windows = vectors.index_select(0, torch.from_numpy(_padded(places, 256).ravel()).to(vectors.device))
        filtered = linear(windows.view(-1, 3 * TOKEN_WIDTH), self.filters.weight, self.filters.bias)
        starts = torch.from_numpy(np.flatnonzero(beside[:-2] != owners)).to(vectors.device)
        rows = torch.arange(len(owners), device=vectors.device)
        return functional.embedding_bag(rows, filtered, starts, mode="max").tanh()
