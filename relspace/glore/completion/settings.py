"""The settings of knowledge-base completion. Quick to import."""

import math
from dataclasses import dataclass
from typing import Literal

from relspace.errors import UserError, check_positive, check_seed, flag

ScorerName = Literal["distmult", "e", "e+distmult"]
PathsName = Literal["none", "free", "conv", "pretrained"]

LIMITS = {"dimension": 4096, "negatives": 16_384, "batch_size": 65_536, "epochs": 1_000_000}


@dataclass(frozen=True)
class CompletionSettings:
    """The model and its training."""

    scorer: ScorerName = "e+distmult"
    """How a triple is scored."""
    paths: PathsName | None = None
    """A path's vector: free, a convolution over its tokens, or a projection of its pre-trained embedding.
    By default pretrained if there is text, else none."""
    dimension: int = 200
    """The length of an entity's vector."""
    negatives: int = 200
    """Entities drawn at each step as wrong answers."""
    text_weight: float = 0.25
    """A textual triple's share in the loss, beside 1 for a fact."""
    l2: float = 0.001
    """The penalty on the squared lengths of a triple's two entity vectors."""
    lr: float = 0.06
    """Adagrad's rate for the vectors."""
    batch_size: int = 512
    """Triples a step."""
    epochs: int = 50
    """The most passes over the facts and the text."""
    patience: int = 3
    """Stop after this many checks in a row below the best dev MRR."""
    seed: int = 42
    """For the starting weights, the batches and the negatives."""

    def __post_init__(self) -> None:
        check_positive(**{name: getattr(self, name) for name in (*LIMITS, "text_weight", "lr", "patience")})
        check_seed(self.seed)
        if not 0 <= self.l2 < math.inf:
            raise UserError(f"{flag('l2')} must be 0 or more, not {self.l2}")
        for name, limit in LIMITS.items():
            if getattr(self, name) > limit:
                raise UserError(f"{flag(name)} can be {limit:,} at most")


@dataclass(frozen=True)
class HeldOutShares:
    """How facts are held out where --dev or --test is not given."""

    dev_share: float = 0.1
    """The share of the facts that chooses when to stop, up to 20,000. With 0, all epochs run."""
    test_share: float = 0.1
    """The share of the facts that is scored, up to 20,000."""
    split_seed: int = 42
    """Draws the held-out facts."""

    def __post_init__(self) -> None:
        if not (self.dev_share >= 0 and self.test_share >= 0 and self.dev_share + self.test_share < 1):
            names = f"{flag('dev_share')} and {flag('test_share')}"
            raise UserError(f"{names} are shares such as 0.1, and together below 1")
        if self.split_seed < 0:
            raise UserError(f"{flag('split_seed')} must be 0 or more")
