"""Heads: which of the encoder's states a method reads, and how it scores the labels from them."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from relspace.finetune.head_base import DROPOUT, Head
from relspace.finetune.rationale.head import RationaleHead
from relspace.finetune.recipes import HeadName
from relspace.model.inputs.marking import Marked
from relspace.model.inputs.packing import bounds_of, concatenated_ranges

COSINE_SCALE = 10.0


class LinearHead(Head):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(2 * width, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features)


class ClassMeansHead(Head):
    """Cosines to a vector a label, taken about the centre of the data."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(2 * width, outputs)
        self.register_buffer("centre", torch.zeros(2 * width))
        self.register_buffer("scale", torch.tensor(COSINE_SCALE))

    @torch.no_grad()
    def place(self, prototypes: np.ndarray, centre: np.ndarray) -> None:
        self.output.weight.copy_(F.normalize(torch.from_numpy(prototypes)))
        self.output.bias.zero_()
        self.centre.copy_(torch.from_numpy(centre))

    def forward(self, features: Tensor) -> Tensor:
        directions = F.normalize(F.normalize(features) - self.centre)
        return F.linear(self.scale * directions, F.normalize(self.output.weight), self.output.bias)


class MlpHead(Head):
    """Zhou and Chen's."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(DROPOUT))
        self.output = nn.Linear(width, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(features))


class StartTokenHead(Head):
    def rows(self, marked: Marked) -> np.ndarray:
        return marked.bounds[:-1]


class PoolerHead(StartTokenHead):
    """BERT's own sentence classifier, as in OpenNRE's `bert` models."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.pooler, self.output = nn.Linear(width, width), nn.Linear(width, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(F.dropout(self.pooler(features).tanh(), DROPOUT, self.training))


def _rbert_projection(width: int) -> nn.Module:
    return nn.Sequential(nn.Tanh(), nn.Dropout(DROPOUT), nn.Linear(width, width), nn.Dropout(DROPOUT))


class RbertSentenceHead(StartTokenHead):
    """R-BERT without its entity vectors."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.sentence, self.output = _rbert_projection(width), nn.Linear(width, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.sentence(features))


class RbertHead(Head):
    """The start token and each mention's mean. The mentions share one projection."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.sentence, self.entity = _rbert_projection(width), _rbert_projection(width)
        self.output = nn.Linear(3 * width, outputs)

    @staticmethod
    def _ranges(marked: Marked) -> tuple[np.ndarray, np.ndarray]:
        starts, ends = marked.mentions[:, ::2], marked.mentions[:, 1::2]
        lengths = np.column_stack([np.ones(len(starts), np.int64), ends - starts])
        return np.column_stack([marked.bounds[:-1], starts]).ravel(), lengths.ravel()

    def rows(self, marked: Marked) -> np.ndarray:
        return concatenated_ranges(*self._ranges(marked))

    def pool(self, states: Tensor, marked: Marked) -> Tensor:
        offsets = torch.from_numpy(bounds_of(self._ranges(marked)[1])[:-1]).to(
            states.device, non_blocking=True
        )
        means = F.embedding_bag(torch.arange(len(states), device=states.device), states, offsets, mode="mean")
        return means.view(len(marked.markers), -1)

    def forward(self, features: Tensor) -> Tensor:
        start, head, tail = features.chunk(3, dim=1)
        return self.output(torch.cat([self.sentence(start), self.entity(head), self.entity(tail)], dim=1))


HEADS: dict[HeadName, type[Head]] = {
    "class-means": ClassMeansHead,
    "linear": LinearHead,
    "mlp": MlpHead,
    "rbert": RbertHead,
    "rbert-no-ent": RbertSentenceHead,
    "pooler": PoolerHead,
    "rationale": RationaleHead,
}
