"""Settings and checks that the path commands share. Nothing slow is imported here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from relspace.errors import UserError, check_positive, check_seed, flag

DEFAULT_PIPELINE = "en_core_web_sm"
LIMITS = {"layers": 48, "width": 4_096, "dimension": 8_192, "max_length": 256}


@dataclass(frozen=True)
class Filters:
    """Which paths and relations the graph keeps."""

    max_length: int = 20
    """Leave out paths with more edges and words than this."""
    min_count: int = 1
    """Leave out paths that occur fewer times than this."""
    relations: tuple[str, ...] = ()
    """Keep only these relations. A pair that has none of them counts as None."""

    def __post_init__(self) -> None:
        check_positive(max_length=self.max_length, min_count=self.min_count)


@dataclass(frozen=True)
class PathSettings:
    """The path encoder and its training. The defaults are those of Chen et al. (2019)."""

    architecture: Literal["transformer", "gru"] = "transformer"
    """What reads the path."""
    layers: int | None = None
    """By default 6 for the Transformer and 1 for the GRU."""
    width: int | None = None
    """Of the token vectors and the layers. By default that of --word-vectors, or 300."""
    heads: int | None = None
    """By default the largest number up to 6 that divides the width."""
    dimension: int = 512
    """Of a path's embedding."""
    max_length: int = 20
    """A path with more edges and words loses its middle."""
    vocabulary_size: int = 100_000
    """The most frequent edges and words get a vector of their own."""
    word_vectors: Path | None = None
    """A GloVe or word2vec text file from which the words' vectors start."""
    dropout: float = 0.1
    epochs: int = 200
    """At most."""
    patience: int = 5
    """Stop after this many epochs without a lower loss on the held-out paths."""
    held_out: float = 0.05
    """The share of paths that choose the epoch. A graph of under 200 paths holds none out."""
    batch_size: int = 512
    lr: float | None = None
    """By default 1e-4 from width 300 up, and as much as 3e-3 for a narrower encoder."""
    seed: int = 42

    def __post_init__(self) -> None:
        shares = {"dropout": self.dropout, "held_out": self.held_out}
        others = {*shares, "architecture", "word_vectors", "seed"}
        check_positive(**{name: value for name, value in vars(self).items() if name not in others})
        check_seed(self.seed)
        for name, share in shares.items():
            if not 0 <= share < 1:
                raise UserError(f"{flag(name)} must be at least 0 and below 1, not {share}")
        for name, limit in LIMITS.items():
            if (getattr(self, name) or 0) > limit:
                raise UserError(f"{flag(name)} must be at most {limit:,}")
        if self.width and self.heads and self.width % self.heads:
            raise UserError(f"{flag('heads', self.heads)} does not divide the width, {self.width}")
